# Built with everything else so that they keep compiling, and run by bench.py.
add_executable(bench-limits limits.c)
add_executable(bench-verbs verbs.c)
target_link_libraries(bench-verbs PRIVATE PkgConfig::HARNESS_RDMA)
