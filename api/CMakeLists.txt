add_library(softhca-api SHARED softhca.c)
set_target_properties(softhca-api PROPERTIES OUTPUT_NAME softhca VERSION ${PROJECT_VERSION}
  SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_options(softhca-api PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/softhca.map)
target_include_directories(softhca-api INTERFACE ${PROJECT_BINARY_DIR}/include)

# The build tree has its own header and pkg-config file, so that tests can use it in place.
configure_file(softhca.h ${PROJECT_BINARY_DIR}/include/softhca.h COPYONLY)
set(pc_libdir ${PROJECT_BINARY_DIR}/lib)
set(pc_includedir ${PROJECT_BINARY_DIR}/include)
configure_file(softhca.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/softhca.pc @ONLY)

# Outside /usr the installed file finds the others from its own place, whatever prefix it gets.
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  set(pc_libdir ${CMAKE_INSTALL_FULL_LIBDIR})
  set(pc_includedir ${CMAKE_INSTALL_FULL_INCLUDEDIR})
else()
  file(RELATIVE_PATH includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(pc_libdir "\${pcfiledir}/..")
  set(pc_includedir "\${libdir}/${includedir}")
endif()
configure_file(softhca.pc.in softhca.pc @ONLY)

install(TARGETS softhca-api LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  COMPONENT simulator NAMELINK_COMPONENT devel)
install(FILES softhca.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT devel)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/softhca.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT devel)
