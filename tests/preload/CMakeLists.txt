add_library(loopback STATIC loopback.c)
target_link_libraries(loopback PUBLIC PkgConfig::HARNESS_RDMA)

add_executable(preload-wrappers wrappers.c)
target_link_libraries(preload-wrappers PRIVATE loopback PkgConfig::CMOCKA ${CMAKE_DL_LIBS})
set(run softhca run --private --hca mlx4 --)
add_test(NAME preload/wrappers COMMAND ${run} $<TARGET_FILE:preload-wrappers>)
set(tests preload/wrappers)

# instrumented.sh builds its own copies. This one is for the compiler's warnings and for lint.
add_executable(preload-program program.c)
target_link_libraries(preload-program PRIVATE loopback Threads::Threads)

# A sanitized simulator cannot be mixed with other tools, and its runtime takes over dlopen().
if(NOT SANITIZE)
  add_library(preload-plugin MODULE loopback.c)
  set_target_properties(preload-plugin PROPERTIES C_VISIBILITY_PRESET default)
  target_link_libraries(preload-plugin PRIVATE PkgConfig::HARNESS_RDMA)
  add_executable(preload-loading loading.c)
  target_link_libraries(preload-loading PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(preload-loading PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(preload-loading PROPERTIES BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR})
  foreach(library libibverbs.so.1 libpreload-plugin.so)
    foreach(binding plain deep)
      add_test(NAME preload/dlopen/${library}/${binding}
        COMMAND ${run} $<TARGET_FILE:preload-loading> ${library} ${binding})
      list(APPEND tests preload/dlopen/${library}/${binding})
    endforeach()
  endforeach()

  add_test(NAME preload/bystanders COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bystanders.sh)
  list(APPEND tests preload/bystanders)
  foreach(tool gcc clang valgrind)
    add_test(NAME preload/instrumented/${tool}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/instrumented.sh ${tool})
    list(APPEND tests preload/instrumented/${tool})
  endforeach()
endif()

set_tests_properties(${tests} PROPERTIES LABELS preload TIMEOUT 600 SKIP_RETURN_CODE 77
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
