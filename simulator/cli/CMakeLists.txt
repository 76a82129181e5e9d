pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.13)

add_executable(softhca doctor.c env.c environment.c fault.c main.c run.c status.c table.c watch.c
  cluster/cluster.c cluster/launchers.c cluster/ssh.c supervision/keeper.c supervision/supervise.c
  tally/findings.c tally/tally_file.c tally/traffic.c)
set_target_properties(softhca PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHCA_BIN_DIR})
target_link_libraries(softhca PRIVATE softhca-core PkgConfig::JANSSON)
add_dependencies(softhca softhca-preload softhca-probe)

file(RELATIVE_PATH libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(softhca PRIVATE LIBDIR_FROM_BINDIR="${libdir}")

add_executable(softhca-probe probe.c)
set_target_properties(softhca-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SOFTHCA_LIB_DIR})
target_link_libraries(softhca-probe PRIVATE ibverbs ${CMAKE_DL_LIBS})

install(TARGETS softhca DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT simulator)
install(TARGETS softhca-probe DESTINATION ${CMAKE_INSTALL_LIBDIR}/softhca COMPONENT simulator)
