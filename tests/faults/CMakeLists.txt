add_library(faults-common STATIC common.c ../cm/party.c)
target_link_libraries(faults-common PUBLIC harness softhca-api)
link_libraries(faults-common)

# Faults act below the bus, so each adapter runs once, and the stock providers where they can differ.
set(each_link "^(mlx4|mlx4-roce|cxgb3)/kick$")
softhca_add_suite(faults loss ONLY "^(mlx4/kick|mthca/stock|cxgb3/kick)$")
softhca_add_suite(faults timing ONLY "^(mlx4/kick|mthca-tavor/kick|cxgb3/kick)$")
softhca_add_suite(faults links ONLY "${each_link}|^mlx4/stock$")
softhca_add_suite(faults adapter ONLY "/kick$|^mlx4/stock$")
softhca_add_suite(faults cm ONLY ${each_link})
softhca_add_matrix_test(faults/cm_patience COMMAND faults-cm_patience ONLY "^(mlx4|cxgb3)/kick$"
  LABELS faults long ENVIRONMENT HARNESS_PATIENCE=10)
add_executable(faults-cm_patience cm_patience.c)

if(SANITIZE)
  set(api_options -fsanitize=${SANITIZE})
endif()
add_test(NAME faults/api
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/api.sh ${PROJECT_BINARY_DIR} ${api_options})
add_test(NAME faults/command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
set_tests_properties(faults/api faults/command PROPERTIES
  LABELS faults TIMEOUT 300 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
softhca_add_matrix_test(faults/tools COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh
  ONLY "^mlx4/kick$" LABELS faults ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
