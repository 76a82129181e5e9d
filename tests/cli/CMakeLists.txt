add_executable(cli-idler idler.c)
target_link_libraries(cli-idler PRIVATE loopback)

add_executable(cli-supervision supervision.c)
target_compile_definitions(cli-supervision PRIVATE SOFTHCA_COMMAND="${SOFTHCA_BIN_DIR}/softhca")
target_link_libraries(cli-supervision PRIVATE PkgConfig::CMOCKA)

add_test(NAME cli/usage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/usage.sh)
add_test(NAME cli/environment COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/environment.sh)
add_test(NAME cli/inspection
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/inspection.sh $<TARGET_FILE:cli-idler>)
add_test(NAME cli/released
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/released.sh $<TARGET_FILE:cli-idler> $<TARGET_FILE:softhca-api>)
add_test(NAME cli/supervision COMMAND cli-supervision)
set_tests_properties(cli/usage cli/environment cli/inspection cli/released cli/supervision PROPERTIES
  LABELS cli TIMEOUT 300 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
