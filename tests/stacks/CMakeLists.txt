# Other people's software, unchanged.
enable_language(CXX)
find_package(MPI REQUIRED COMPONENTS C)

set(run ${SOFTHCA_BIN_DIR}/softhca run --private --)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# add_stack_test(NAME ROUTINE_REGEX WORKING_REGEX COMMAND...) adds the configurations that work, of
# which those not routine are labelled long. It runs alone, since most of these programs spin.
function(add_stack_test name routine working)
  foreach(configuration IN LISTS SOFTHCA_MATRIX)
    set(labels stacks)
    if(NOT configuration MATCHES "${routine}")
      list(APPEND labels long)
    endif()
    if(configuration MATCHES "${working}")
      softhca_add_matrix_test(stacks/${name} COMMAND ${ARGN} ONLY "^${configuration}$"
        LABELS ${labels} ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
        PROPERTIES PROCESSORS 2)
    endif()
  endforeach()
endfunction()

set(any "kick|stock")
set(infiniband "^(mlx4|mthca.*)/(${any})")
set(not_iwarp "^m.*/(${any})")

add_executable(mpi-check mpi_check.c)
target_link_libraries(mpi-check PRIVATE MPI::MPI_C)
set(mpi ${here}/mpi.sh $<TARGET_FILE:mpi-check>)
add_stack_test(mpi-openib "^mlx4/(${any})|^mthca/kick" ${infiniband} ${mpi} 4 openib)
add_stack_test(mpi-ucx "^mlx4/kick|^mlx5/" ${not_iwarp} ${mpi} 3 ucx)
add_stack_test(mpi-ofi "^mlx4/kick" "^mlx.*/(${any})" ${mpi} 3 ofi)
add_stack_test(mpi-ucx-16 "^$" "^mlx4/kick|^mlx5/" ${mpi} 16 ucx)
add_stack_test(mpi-ofi-16 "^$" "^mlx4/kick" ${mpi} 16 ofi)

# Here UCX writes the WQEs itself.
foreach(transport rc ud dc)
  add_stack_test(ucx-${transport}_mlx5 . "^mlx5" ${here}/ucx_mlx5.sh ${transport})
  add_stack_test(ucx-${transport}_mlx5-lossy . "^mlx5" ${here}/ucx_mlx5.sh ${transport} 1)
endforeach()
add_stack_test(ucx-checked "^$" "^mlx5/" ${here}/ucx_checked.sh)
foreach(transport rc_x dc_x)
  add_stack_test(mpi-${transport} . "^mlx5" ${mpi} 3 ${transport})
  add_stack_test(mpi-${transport}-lossy . "^mlx5" ${mpi} 3 ${transport} 1)
endforeach()

function(add_program name routine working)
  add_stack_test(${name} ${routine} ${working} ${here}/programs.sh ${name})
endfunction()

add_program(ucx "^mlx4/kick" ${not_iwarp})
add_program(xsrq "^mlx4" "^mlx.*/(${any})")
add_program(qperf "^mlx4/kick" ${any})
add_program(fio "^mlx4/kick" ${any})
foreach(name rstream rcopy libfabric dapl)
  add_program(${name} "^(mlx4|cxgb3)/kick" ${any})
endforeach()

add_executable(late-loader late_loader.c)
target_link_libraries(late-loader PRIVATE ${CMAKE_DL_LIBS})
add_stack_test(dlopen . "^(mlx4|mthca)/" ${run} $<TARGET_FILE:late-loader>)

add_executable(static-objects static_objects.cpp)
target_link_libraries(static-objects PRIVATE PkgConfig::HARNESS_RDMA Threads::Threads)
# The project's warnings include two that only C has.
get_target_property(options static-objects COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wmissing-prototypes -Wstrict-prototypes)
set_target_properties(static-objects PROPERTIES COMPILE_OPTIONS "${options}" CXX_STANDARD 17)
add_stack_test(c++ . "^(mlx4|mthca)/" ${run} $<TARGET_FILE:static-objects>)

# Debian installs pyverbs for its own Python only.
set(pyverbs ${run} /usr/bin/python3 -B ${here}/rdma_core_suite.py)
add_stack_test(pyverbs "^(mlx4-roce|mthca|cxgb3)/kick" "kick|^mlx5" ${pyverbs})
