add_test(NAME trace/timeline COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/timeline.py Trace)
add_test(NAME trace/watch COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/timeline.py Watch)
set_tests_properties(trace/timeline trace/watch PROPERTIES
  LABELS trace TIMEOUT 600 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
