# The probe must load in the guest, which has only the distribution's libraries.
add_executable(linux-probe
  cm_calls.c cm_exchanges.c events.c ids.c modify.c names.c objects.c posting.c probe.c queues.c
  requests.c traffic.c windows.c)
target_link_libraries(linux-probe PRIVATE PkgConfig::HARNESS_RDMA)

foreach(driver IN ITEMS rxe siw)
  add_test(NAME linux/${driver} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
    ${SOFTHCA_BIN_DIR}/softhca $<TARGET_FILE:linux-probe> ${driver})
  set_tests_properties(linux/${driver} PROPERTIES LABELS linux TIMEOUT 600)
endforeach()
