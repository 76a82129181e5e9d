pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each directory with a CMakeLists.txt is a group of tests. All but doorbell/ need the simulator.
add_subdirectory(doorbell)
if(WITH_SIMULATOR)
  add_subdirectory(support)
  file(GLOB groups CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  list(TRANSFORM groups REPLACE "/.*" "")
  list(REMOVE_ITEM groups doorbell support)
  foreach(group IN LISTS groups)
    add_subdirectory(${group})
  endforeach()
endif()
