function(add_man_page page component)
  string(REGEX MATCH "[0-9]$" section ${page})
  configure_file(${page} ${page} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}
    DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${component})
endfunction()

add_man_page(softhca-providers.7 providers)
if(WITH_SIMULATOR)
  add_man_page(softhca.1 simulator)
  add_man_page(libsofthca.3 devel)
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR}
  COMPONENT simulator FILES_MATCHING PATTERN *.md)
