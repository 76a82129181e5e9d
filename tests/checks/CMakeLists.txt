find_package(Python3 REQUIRED COMPONENTS Interpreter)

# The tests look for these files and functions in backtraces.
set(sources connections.c events.c loans.c luck.c memory.c peers.c races.c requests.c rig.c)
list(APPEND sources lifetimes.c parameters.c privileges.c queries.c)
add_executable(checks-programs ${sources})
target_compile_options(checks-programs PRIVATE -g -fno-optimize-sibling-calls)
target_link_libraries(checks-programs PRIVATE PkgConfig::HARNESS_RDMA Threads::Threads)
add_dependencies(checks-programs softhca)

set(run ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${SOFTHCA_BIN_DIR}/softhca
  $<TARGET_FILE:checks-programs>)
softhca_add_matrix_test(checks/rules COMMAND ${run} Rules
  ONLY "^mlx4/(kick|stock)|^mlx5" LABELS checks)
softhca_add_matrix_test(checks/rules COMMAND ${run} Rules
  ONLY "^mlx4/trap|^mthca" LABELS checks long)
softhca_add_matrix_test(checks/loops COMMAND ${run} Loops ONLY "^(mlx4|mthca)/kick"
  LABELS checks long PROPERTIES PROCESSORS 2)
softhca_add_matrix_test(checks/strict COMMAND ${run} Strict ONLY "^mlx4/kick" LABELS checks)
softhca_add_matrix_test(checks/strict-seeds COMMAND ${run} Strict ONLY "^mlx4/kick"
  LABELS checks long ENVIRONMENT CHECKS_SEEDS=100 PROPERTIES TIMEOUT 3600)
softhca_add_matrix_test(checks/strict COMMAND ${run} Strict ONLY "^mlx4/(trap|stock)|^mthca|^mlx5"
  LABELS checks long ENVIRONMENT CHECKS_SEEDS=3)

# A sanitized simulator cannot be mixed with other tools.
if(SANITIZE MATCHES "address")
  softhca_add_matrix_test(checks/asan COMMAND ${run} Tools ONLY "^mlx4/kick" LABELS checks)
elseif(NOT SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CROSSCOMPILING)
  add_executable(checks-programs-asan ${sources})
  target_compile_options(checks-programs-asan PRIVATE -g -O0 -fsanitize=address)
  target_link_options(checks-programs-asan PRIVATE -fsanitize=address)
  target_link_libraries(checks-programs-asan PRIVATE PkgConfig::HARNESS_RDMA Threads::Threads)
  list(SUBLIST run 0 4 runner)
  softhca_add_matrix_test(checks/asan COMMAND ${runner} $<TARGET_FILE:checks-programs-asan> Tools
    ONLY "^mlx4/kick" LABELS checks)
endif()
if(WITH_VALGRIND AND NOT SANITIZE)
  softhca_add_matrix_test(checks/memcheck COMMAND ${run} Tools ONLY "^(mlx4|mthca)/kick"
    LABELS checks valgrind long ENVIRONMENT "CHECKS_TOOL=valgrind -q --error-exitcode=99")
endif()
softhca_add_matrix_test(checks/reporting COMMAND ${run} Reporting Manual
  ONLY "^mlx4/kick" LABELS checks)
softhca_add_matrix_test(checks/unsampled COMMAND ${SOFTHCA_BIN_DIR}/softhca run --private --check --
  $<TARGET_FILE:checks-programs> gone-after-burst wrong ONLY "^mlx4/kick" LABELS checks
  PROPERTIES PASS_REGULAR_EXPRESSION "to suppress: unreachable-peer function post_request")

enable_language(CXX)
add_executable(checks-names names.cpp)
# The project's warnings include two that only C has.
set_target_properties(checks-names PROPERTIES COMPILE_OPTIONS "-g;-fno-optimize-sibling-calls")
target_link_libraries(checks-names PRIVATE PkgConfig::HARNESS_RDMA)
add_executable(checks-mover mover.c)
target_link_libraries(checks-mover PRIVATE PkgConfig::HARNESS_RDMA)
softhca_add_matrix_test(checks/gate COMMAND ${Python3_EXECUTABLE} -B
  ${CMAKE_CURRENT_SOURCE_DIR}/gate.py ${SOFTHCA_BIN_DIR}/softhca $<TARGET_FILE:checks-programs>
  $<TARGET_FILE:checks-names> $<TARGET_FILE:checks-mover> ONLY "^mlx4/kick" LABELS checks)

# add_clean_test(NAME ROUTINE_REGEX LONG_REGEX SCRIPT ARG...) runs another group's script.
function(add_clean_test name routine long script)
  set(test checks/clean/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/clean.sh
    ${PROJECT_SOURCE_DIR}/tests/${script} ${ARGN}
    ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca PROPERTIES PROCESSORS 2)
  softhca_add_matrix_test(${test} ONLY "${routine}" LABELS checks)
  softhca_add_matrix_test(${test} ONLY "${long}" LABELS checks long)
endfunction()

add_clean_test(pingpong "^mlx4/kick" "^mlx4/stock|^mlx4-roce/kick|^mthca.*/(kick|stock)|^mlx5"
  tools/pingpong.sh)
add_clean_test(perftest "^$" "/kick|^mlx[45]/stock" tools/perftest.sh tools)
add_clean_test(perftest-options "^$" "^mlx4/kick" tools/perftest.sh options)
add_clean_test(cm-tools "^$" "^(mlx4|mlx4-roce|mthca|cxgb3)/kick|^mlx5/" cm/tools.sh)
add_clean_test(ucx "^$" "^mlx[45]/(kick|stock)" stacks/programs.sh ucx)
add_clean_test(xsrq "^$" "^mlx4/kick" stacks/programs.sh xsrq)
foreach(name libfabric qperf fio dapl rstream rcopy)
  add_clean_test(${name} "^$" "^(mlx4|cxgb3)/kick|^mlx5/" stacks/programs.sh ${name})
endforeach()
if(NOT TEST_GROUPS OR "stacks" IN_LIST TEST_GROUPS)
  add_clean_test(mpi-openib "^$" "^mlx4/(kick|stock)|^mthca/kick"
    stacks/mpi.sh $<TARGET_FILE:mpi-check> 3 openib)
  add_clean_test(mpi-ucx "^mlx4/kick" "^mlx[45]/stock|^mlx4-roce/kick"
    stacks/mpi.sh $<TARGET_FILE:mpi-check> 3 ucx)
  add_clean_test(mpi-ofi "^$" "^mlx4/kick" stacks/mpi.sh $<TARGET_FILE:mpi-check> 3 ofi)
endif()
