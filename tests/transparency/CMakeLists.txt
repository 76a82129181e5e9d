add_executable(transparency-program background.c descriptors.c memory.c program.c traffic.c)
target_link_libraries(transparency-program PRIVATE endpoint)

function(add_transparency_test name label first_seed last_seed)
  add_test(NAME transparency/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.sh
    ${SOFTHCA_BIN_DIR}/softhca $<TARGET_FILE:transparency-program> ${first_seed} ${last_seed}
    ${ARGN})
  set_tests_properties(transparency/${name} PROPERTIES LABELS "${label}" TIMEOUT 1800)
endfunction()

add_transparency_test(default transparency 1 4)
add_transparency_test(share transparency 5 7 --dma share)
add_transparency_test(check transparency 8 8 --check)

add_transparency_test(many/default "transparency;long" 1000 1299)
add_transparency_test(many/share "transparency;long" 2000 2199 --dma share)
add_transparency_test(many/check "transparency;long" 3000 3049 --check)
add_transparency_test(many/mthca "transparency;long" 4000 4049 --hca mthca)
add_transparency_test(many/stock "transparency;long" 5000 5049 --provider stock)
