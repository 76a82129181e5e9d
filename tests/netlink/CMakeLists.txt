add_executable(netlink-requests requests.c)
target_link_libraries(netlink-requests PRIVATE PkgConfig::CMOCKA PkgConfig::HARNESS_RDMA)
foreach(provider own stock)
  add_test(NAME netlink/requests/${provider} COMMAND softhca run --private --hca mthca,mlx4
    --provider ${provider} -- $<TARGET_FILE:netlink-requests> ${provider})
  list(APPEND tests netlink/requests/${provider})
endforeach()

# A sanitized simulator cannot be mixed with other tools.
if(NOT SANITIZE)
  add_test(NAME netlink/rdma COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rdma.sh)
  list(APPEND tests netlink/rdma)
endif()

set_tests_properties(${tests} PROPERTIES LABELS netlink TIMEOUT 300
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
