# Only libdw's headers are needed here: stack.c loads the library.
pkg_check_modules(LIBDW REQUIRED libdw)
target_include_directories(softhca-core PRIVATE ${LIBDW_INCLUDE_DIRS})

file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(softhca-core PRIVATE ${sources})
