install(FILES softhca DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  COMPONENT simulator)
