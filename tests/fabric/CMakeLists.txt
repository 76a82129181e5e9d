add_executable(fabric-joining joining.c)
target_link_libraries(fabric-joining PRIVATE softhca-core)
add_test(NAME fabric/joining COMMAND fabric-joining)

add_executable(fabric-footprint footprint.c)
target_link_libraries(fabric-footprint PRIVATE loopback)
add_executable(fabric-misdirected misdirected.c)
target_link_libraries(fabric-misdirected PRIVATE loopback)
add_executable(fabric-idler ../cli/idler.c)
target_link_libraries(fabric-idler PRIVATE loopback)
add_executable(fabric-stopped stopped.c)
target_link_libraries(fabric-stopped PRIVATE loopback softhca-api)

set(run ${SOFTHCA_BIN_DIR}/softhca run --private --quiet)
add_test(NAME fabric/footprint COMMAND ${run} -- $<TARGET_FILE:fabric-footprint>)
add_test(NAME fabric/stopped COMMAND ${run} --hca mlx4-roce -- $<TARGET_FILE:fabric-stopped>)
add_test(NAME fabric/namespaces
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/namespaces.sh $<TARGET_FILE:fabric-idler>)
add_test(NAME fabric/refusals COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/refusals.sh)
add_test(NAME fabric/users COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/users.sh
  $<TARGET_FILE:fabric-misdirected> $<TARGET_FILE:fabric-idler>)
set_tests_properties(fabric/joining fabric/footprint fabric/stopped fabric/namespaces fabric/users
  fabric/refusals PROPERTIES LABELS fabric TIMEOUT 300 SKIP_RETURN_CODE 77
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
