# Only the headers of these are needed: the libraries are loaded when they are wanted.
pkg_check_modules(ISAL REQUIRED libisal)
pkg_check_modules(LIBDW REQUIRED libdw)

# Everything below the libc wrappers and the command.
add_library(softhca-core STATIC)
target_include_directories(softhca-core PRIVATE ${ISAL_INCLUDE_DIRS} ${LIBDW_INCLUDE_DIRS})
target_link_libraries(softhca-core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
foreach(folder runtime fabric observe faults memory wire transport hca bus kernel)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  target_sources(softhca-core PRIVATE ${sources})
endforeach()

add_subdirectory(preload)
add_subdirectory(cli)
add_subdirectory(../api ${PROJECT_BINARY_DIR}/api)
