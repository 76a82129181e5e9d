# DMA is the same below every model and bus, so most vary only the way it is done.
add_library(memory-owner STATIC owner.c)
target_link_libraries(memory-owner PUBLIC harness)

foreach(topic children flags fork_init io kinds overlap races remapping resizing shortage)
  add_executable(memory-${topic} ${topic}.c)
  target_link_libraries(memory-${topic} PRIVATE memory-owner)
  foreach(dma copy share)
    softhca_add_matrix_test(memory/${topic}/${dma} COMMAND memory-${topic} ONLY "^mlx4/kick$"
      LABELS memory ENVIRONMENT SOFTHCA_DMA=${dma} HARNESS_LAYOUTS=hosts)
  endforeach()
endforeach()

# What a container takes away. `./build.sh long` runs all the verbs and CM tests in the same way.
add_executable(deny-copy-calls deny_copy_calls.c)
set(small_shm ${CMAKE_CURRENT_SOURCE_DIR}/small_shm.sh)

function(add_memory_test name)
  softhca_add_matrix_test(memory/${name} ONLY "^mlx4/kick$" ${ARGN})
endfunction()

add_memory_test(resizing/check COMMAND memory-resizing
  LABELS memory ENVIRONMENT SOFTHCA_CHECK=1 HARNESS_LAYOUTS=hosts)

foreach(suite memory-kinds memory-races memory-remapping verbs-atomics verbs-opcodes)
  add_memory_test(denied/${suite} COMMAND deny-copy-calls $<TARGET_FILE:${suite}>
    LABELS memory ENVIRONMENT SOFTHCA_DMA=copy HARNESS_LAYOUTS=hosts)
endforeach()

foreach(topic guarded shareable)
  add_executable(memory-${topic} ${topic}.c)
  target_link_libraries(memory-${topic} PRIVATE memory-owner)
endforeach()
add_memory_test(guarded COMMAND memory-guarded
  LABELS memory ENVIRONMENT SOFTHCA_DMA=copy HARNESS_LAYOUTS=hosts)
add_memory_test(shareable COMMAND deny-copy-calls $<TARGET_FILE:memory-shareable>
  LABELS memory ENVIRONMENT SOFTHCA_DMA=copy HARNESS_LAYOUTS=hosts)

# What only a ConnectX-5 has.
foreach(topic on_demand device_memory records)
  softhca_add_suite(memory ${topic} ONLY "^mlx5/")
  softhca_add_matrix_test(memory/denied/${topic} ONLY "^mlx5-roce/" LABELS memory long
    COMMAND deny-copy-calls $<TARGET_FILE:memory-${topic}>)
endforeach()
target_link_libraries(memory-device_memory PRIVATE softhca-api)

# Linux before 6.11.
add_executable(deny-maps-query deny_maps_query.c)
foreach(topic kinds resizing)
  add_memory_test(no-query/${topic} COMMAND deny-maps-query $<TARGET_FILE:memory-${topic}>
    LABELS memory ENVIRONMENT SOFTHCA_DMA=share HARNESS_LAYOUTS=hosts)
endforeach()

# A ctest inside another needs a directory of its own for its logs.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/again/CTestTestfile.cmake
  "subdirs(\"${PROJECT_BINARY_DIR}/tests\")\n")
add_test(NAME memory/container COMMAND ${small_shm} 64m $<TARGET_FILE:deny-copy-calls>
  ${CMAKE_CTEST_COMMAND} --output-on-failure
  --test-dir ${CMAKE_CURRENT_BINARY_DIR}/again --parallel 2 -L "^(verbs|cm|tools)$" -LE long)
set_tests_properties(memory/container PROPERTIES
  LABELS long SKIP_RETURN_CODE 77 PROCESSORS 2 TIMEOUT 1800)

add_executable(memory-full-shm full_shm.c)
target_link_libraries(memory-full-shm PRIVATE harness)
add_memory_test(full-shm COMMAND ${small_shm} 8m $<TARGET_FILE:memory-full-shm> LABELS memory)
add_memory_test(every-shm-size LABELS memory COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/every_shm_size.sh
  ${SOFTHCA_BIN_DIR}/softhca $<TARGET_FILE:preload-program>)
