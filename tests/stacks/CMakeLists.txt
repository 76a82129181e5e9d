# Other people's software, unchanged. The users of the RDMA CM are in ../cm.
enable_language(CXX)
find_package(MPI REQUIRED COMPONENTS C)

set(run ${SOFTHCA_BIN_DIR}/softhca run --private --)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# add_stack_test(NAME ONLY_REGEX COMMAND...) runs alone, since most of these programs spin.
function(add_stack_test name only)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS")
  softhca_add_matrix_test(stacks/${name} COMMAND ${arg_UNPARSED_ARGUMENTS} ONLY "${only}"
    LABELS stacks ${arg_LABELS} ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    PROPERTIES PROCESSORS 2)
endfunction()

add_executable(mpi-check mpi_check.c)
target_link_libraries(mpi-check PRIVATE MPI::MPI_C)
add_stack_test(mpi-openib "^mlx4/(kick|stock)|^mthca/kick"
  ${here}/mpi.sh $<TARGET_FILE:mpi-check> openib)
add_stack_test(mpi-ucx "^mlx4/(kick|stock)|^mlx4-roce/kick"
  ${here}/mpi.sh $<TARGET_FILE:mpi-check> ucx)

add_stack_test(ucx "^mlx4/kick" ${here}/programs.sh ucx)
add_stack_test(xsrq "^mlx4/(kick|stock)|^mlx4-roce/kick" ${here}/programs.sh xsrq)
add_stack_test(qperf "^mlx4/kick" ${here}/programs.sh qperf)

add_executable(late-loader late_loader.c)
target_link_libraries(late-loader PRIVATE ${CMAKE_DL_LIBS})
add_stack_test(dlopen "^(mlx4|mthca)/" ${run} $<TARGET_FILE:late-loader>)

add_executable(static-objects static_objects.cpp)
target_link_libraries(static-objects PRIVATE PkgConfig::HARNESS_RDMA Threads::Threads)
# The project's warnings include two that only C has.
get_target_property(options static-objects COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wmissing-prototypes -Wstrict-prototypes)
set_target_properties(static-objects PROPERTIES COMPILE_OPTIONS "${options}" CXX_STANDARD 17)
add_stack_test(c++ "^(mlx4|mthca)/" ${run} $<TARGET_FILE:static-objects>)

# Debian installs pyverbs for its own Python only.
set(pyverbs ${run} /usr/bin/python3 -B ${here}/rdma_core_suite.py)
add_stack_test(pyverbs "^(mlx4-roce|cxgb3)/kick" ${pyverbs})
add_stack_test(pyverbs "^(mlx4|mthca|mthca-tavor)/kick" ${pyverbs} LABELS long)
