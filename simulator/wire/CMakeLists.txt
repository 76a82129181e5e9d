# Only ISA-L's header is needed here: crc.c loads the library.
pkg_check_modules(ISAL REQUIRED libisal)
target_include_directories(softhca-core PRIVATE ${ISAL_INCLUDE_DIRS})
target_link_libraries(softhca-core PUBLIC ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(softhca-core PRIVATE ${sources})
