foreach(topic calls walks)
  add_executable(listings-${topic} ${topic}.c)
  target_link_libraries(listings-${topic} PRIVATE PkgConfig::CMOCKA ${CMAKE_DL_LIBS})
  add_test(NAME listings/${topic}
    COMMAND softhca run --private --hca mlx4,mlx4-roce -- $<TARGET_FILE:listings-${topic}>)
  list(APPEND tests listings/${topic})
endforeach()

# A sanitized simulator cannot be mixed with other tools.
if(NOT SANITIZE)
  foreach(topic tools machines)
    add_test(NAME listings/${topic} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
    list(APPEND tests listings/${topic})
  endforeach()
endif()

set_tests_properties(${tests} PROPERTIES LABELS listings TIMEOUT 300 SKIP_RETURN_CODE 77
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
