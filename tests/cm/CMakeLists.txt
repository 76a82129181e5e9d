add_library(cm-party STATIC party.c)
target_link_libraries(cm-party PUBLIC harness)

# The CM does not depend on the bus, and tells adapters apart only by their kind of link.
set(each_link "^(mlx4|mlx4-roce|cxgb3)/kick$")
softhca_add_suite(cm addresses ONLY ${each_link})
softhca_add_suite(cm channel ONLY "^mlx4/kick$")
softhca_add_suite(cm commands ONLY ${each_link})
softhca_add_suite(cm connect ONLY ${each_link})
softhca_add_suite(cm datagram ONLY "^(mlx4|mlx4-roce)/kick$")
softhca_add_suite(cm death ONLY "^(mlx4|cxgb3)/kick$")
softhca_add_suite(cm grace ONLY "^(mlx4|cxgb3)/kick$")
softhca_add_suite(cm iwarp ONLY "^cxgb3/")
softhca_add_suite(cm scale ONLY "^(mlx4|cxgb3)/kick$")
foreach(topic addresses channel connect datagram death grace iwarp scale)
  target_link_libraries(cm-${topic} PRIVATE cm-party)
endforeach()

# The polling ends of these programs each need a CPU.
function(add_program_test name only)
  softhca_add_matrix_test(cm/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
    ONLY ${only} LABELS cm ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    PROPERTIES PROCESSORS 2)
endfunction()

add_program_test(tools "^(mlx4|mlx4-roce|mthca|cxgb3)/kick$")
