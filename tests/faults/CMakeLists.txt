add_library(faults-common STATIC common.c ../cm/cm_end.c)
target_link_libraries(faults-common PUBLIC harness softhca-api)
link_libraries(faults-common)

# Faults act below the bus, and most between hosts, so a few configurations in one layout will do.
function(add_fault_suite topic only layouts)
  add_executable(faults-${topic} ${topic}.c)
  softhca_add_matrix_test(faults/${topic} COMMAND faults-${topic} ONLY "^(${only})$|^mlx5"
    LABELS faults ENVIRONMENT "HARNESS_LAYOUTS=${layouts}" ${ARGN})
endfunction()

add_fault_suite(loss "mlx4/kick|mthca/stock|cxgb3/kick" hosts)
add_fault_suite(kinds "mlx4/kick|cxgb3/kick" hosts)
add_fault_suite(counters "mlx4/kick" hosts)
add_fault_suite(timing "mlx4/kick|cxgb3/kick" threads)
add_fault_suite(grace "mlx4/kick" hosts)
add_fault_suite(links "mlx4/kick|mlx4-roce/trap|cxgb3/kick" processes SOFTHCA_PORTS=2)
add_fault_suite(adapter "mlx4/kick|mlx4/stock|mthca-tavor/kick|cxgb3/kick" processes)
add_fault_suite(completions "mlx4/kick|cxgb3/kick" hosts)
target_link_libraries(faults-completions PRIVATE verbs-common)
add_fault_suite(cm "mlx4/kick|mlx4-roce/kick|cxgb3/kick" processes)
softhca_add_matrix_test(faults/cm_patience COMMAND faults-cm_patience ONLY "^(mlx4|cxgb3)/kick$"
  LABELS faults long ENVIRONMENT HARNESS_PATIENCE=10)
add_executable(faults-cm_patience cm_patience.c ../stopped/control.c)

if(SANITIZE)
  set(api_options -fsanitize=${SANITIZE})
endif()
add_test(NAME faults/api
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/api.sh ${PROJECT_BINARY_DIR} ${api_options})
add_test(NAME faults/command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
set_tests_properties(faults/api faults/command PROPERTIES
  LABELS faults TIMEOUT 300 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
softhca_add_matrix_test(faults/tools COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh
  ONLY "^mlx4/kick$|^mlx5/" LABELS faults ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)

# api.sh builds it. This gives the linters its command line.
enable_language(CXX)
add_library(faults-api OBJECT EXCLUDE_FROM_ALL api.cpp)
