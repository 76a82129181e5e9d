pkg_get_variable(ibverbs_libdir libibverbs libdir)
set(environment SOURCE_DIR=${PROJECT_SOURCE_DIR} BUILD_DIR=${PROJECT_BINARY_DIR}
  LIBDIR=${CMAKE_INSTALL_LIBDIR} SYSCONFDIR=${CMAKE_INSTALL_SYSCONFDIR}
  IBVERBS_LIBDIR=${ibverbs_libdir} CMAKE=${CMAKE_COMMAND})

foreach(name IN ITEMS completion driver_files manual prefixes unknown_release)
  add_test(NAME install/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(install/${name} PROPERTIES
    LABELS install ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()
