# Objects first, so that a test can link them with a spy of its own.
add_library(softhca-wrappers OBJECT
  descriptors.c faults.c hosts.c loader.c lookup.c memory.c network.c next.c open.c providers.c
  redirect.c scratch.c sleep.c stat.c steps.c
  threads/atfork.c threads/signals.c threads/timers.c
  listing/hierarchy.c listing/match.c listing/streams.c listing/walkers.c)
target_link_libraries(softhca-wrappers PUBLIC softhca-core ${CMAKE_DL_LIBS})

# The wrappers define the functions that fortified headers would inline, and they must pass on the
# null pointers that those headers declare impossible.
target_compile_options(softhca-wrappers PRIVATE -U_FORTIFY_SOURCE -Wp,-U_FORTIFY_SOURCE
  -fno-delete-null-pointer-checks -fno-builtin -ftls-model=initial-exec
  $<IF:$<C_COMPILER_ID:GNU>,-Wno-nonnull-compare,-Wno-pointer-bool-conversion>)
set_source_files_properties(loader.c threads/atfork.c PROPERTIES COMPILE_OPTIONS
  "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-stack-protector")

# Lazy binding would run the dynamic linker, with its large frame, inside signal handlers.
target_link_options(softhca-wrappers INTERFACE LINKER:-z,now
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(softhca-preload MODULE)
target_link_libraries(softhca-preload PRIVATE softhca-wrappers)
set_target_properties(softhca-preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOFTHCA_LIB_DIR})
install(TARGETS softhca-preload DESTINATION ${CMAKE_INSTALL_LIBDIR}/softhca COMPONENT simulator)

configure_file(valgrind.supp ${SOFTHCA_LIB_DIR}/valgrind.supp COPYONLY)
install(FILES valgrind.supp DESTINATION ${CMAKE_INSTALL_LIBDIR}/softhca COMPONENT simulator)

configure_file(../observe/report/default.supp ${SOFTHCA_LIB_DIR}/default.supp COPYONLY)
install(FILES ../observe/report/default.supp DESTINATION ${CMAKE_INSTALL_LIBDIR}/softhca
  COMPONENT simulator)
