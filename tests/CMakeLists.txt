pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(doorbell)
if(WITH_SIMULATOR)
  add_subdirectory(verbs)
  add_subdirectory(tools)
endif()
