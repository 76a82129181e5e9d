# Built with everything else so that they keep compiling, and run by bench.py.
add_executable(bench-limits limits.c)
add_executable(bench-verbs verbs.c)
target_link_libraries(bench-verbs PRIVATE PkgConfig::HARNESS_RDMA)
add_library(bench-idle-thread MODULE idle_thread.c)
set_target_properties(bench-idle-thread PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
