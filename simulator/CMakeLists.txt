# Everything below the libc wrappers and the command. Each layer adds its own sources.
add_library(softhca-core STATIC)
target_link_libraries(softhca-core PUBLIC Threads::Threads)

add_subdirectory(diag)
add_subdirectory(fabric)
add_subdirectory(memory)
add_subdirectory(transport)
add_subdirectory(hca)
