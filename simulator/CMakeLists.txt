# Only the headers of these are needed: the libraries are loaded when they are wanted.
pkg_check_modules(ISAL REQUIRED libisal)
pkg_check_modules(LIBDW REQUIRED libdw)

# One library for each layer below the libc wrappers, from the bottom up: observe/check is
# softhca-check. Each links the one below it.
set(above ${LAYERS})
set(below Threads::Threads ${CMAKE_DL_LIBS})
list(POP_BACK above layer)
while(NOT layer STREQUAL "preload")
  get_filename_component(name ${layer} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.c)
  add_library(softhca-${name} STATIC ${sources})
  target_link_libraries(softhca-${name} PUBLIC ${below})
  forbid_includes(softhca-${name} ${above})
  forbid_upward_calls(softhca-${name} ${below})
  list(APPEND checks softhca-${name}-alone)
  set(below softhca-${name})
  list(POP_BACK above layer)
endwhile()
target_include_directories(softhca-wire PRIVATE ${ISAL_INCLUDE_DIRS})
target_include_directories(softhca-report PRIVATE ${LIBDW_INCLUDE_DIRS})

# All of them, for the wrappers, the command and tests.
add_library(softhca-core INTERFACE)
target_link_libraries(softhca-core INTERFACE ${below})

add_subdirectory(preload)
add_subdirectory(cli)
add_subdirectory(../api ${PROJECT_BINARY_DIR}/api)

forbid_includes(softhca-wrappers cli)
forbid_upward_calls(softhca-wrappers softhca-core)
forbid_includes(softhca-api ${LAYERS})
add_dependencies(softhca ${checks} softhca-wrappers-alone)
