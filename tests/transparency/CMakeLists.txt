add_executable(transparency-program background.c descriptors.c memory.c program.c traffic.c)
target_link_libraries(transparency-program PRIVATE endpoint)
