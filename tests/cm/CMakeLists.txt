add_library(cm-common STATIC cm_end.c)
target_link_libraries(cm-common PUBLIC harness)

# The CM does not depend on the bus, and tells adapters apart only by their kind of link.
set(each_link "^(mlx4|mlx4-roce|cxgb3)/kick$|^mlx5")
# It is about hosts with two ports, and equips some with adapters that have no stock provider.
softhca_add_suite(cm addresses ONLY ${each_link} ENVIRONMENT SOFTHCA_PORTS=2 SOFTHCA_PROVIDER=own)
softhca_add_suite(cm channel ONLY "^mlx4/kick$|^mlx5")
softhca_add_suite(cm commands ONLY ${each_link})
softhca_add_suite(cm connect ONLY ${each_link})
softhca_add_suite(cm datagram ONLY "^(mlx4|mlx4-roce)/kick$|^mlx5")
softhca_add_suite(cm death ONLY "^(mlx4|cxgb3)/kick$|^mlx5")
softhca_add_suite(cm grace ONLY "^(mlx4|cxgb3)/kick$|^mlx5")
softhca_add_suite(cm iwarp ONLY "^cxgb3/")
softhca_add_suite(cm process ONLY "^(mlx4|cxgb3)/kick$|^mlx5")
softhca_add_suite(cm stopped ONLY "^mlx4/kick$|^mlx5")
# glibc counts the blocks in a thread's cache as in use, and libmlx5's aligned rings slowly fill it.
softhca_add_suite(cm scale ONLY "^(mlx4|cxgb3)/kick$|^mlx5"
  ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
foreach(topic addresses channel connect datagram death grace iwarp process scale stopped)
  target_link_libraries(cm-${topic} PRIVATE cm-common)
endforeach()

# The polling ends of these programs each need a CPU.
function(add_program_test name only)
  softhca_add_matrix_test(cm/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
    ONLY ${only} LABELS cm ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    PROPERTIES PROCESSORS 2)
endfunction()

add_program_test(tools "^(mlx4|mlx4-roce|mthca|cxgb3)/kick$|^mlx5")

# These are no suites of the harness, so their names keep them from being run as such over a wire.
add_executable(cm_mad mad.c)
target_link_libraries(cm_mad PRIVATE PkgConfig::CMOCKA softhca-core)
add_test(NAME cm/mad COMMAND cm_mad)
set_tests_properties(cm/mad PROPERTIES LABELS cm)

add_executable(cm_successive successive.c)
target_link_libraries(cm_successive PRIVATE PkgConfig::HARNESS_RDMA)
function(add_successive_test way count only)
  softhca_add_matrix_test(cm/successive-${way}-${count}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/successive.sh $<TARGET_FILE:cm_successive> ${way} ${count}
    ONLY ${only} LABELS cm ${ARGN} ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    PROPERTIES TIMEOUT 1800)
endfunction()

add_successive_test(wire 30 "^(mlx4-roce|cxgb3)/kick$" wire)
add_successive_test(wire 1000 "^(mlx4-roce|cxgb3)/kick$" wire long)
add_successive_test(fabric 20000 "^mlx4/kick$" long)
