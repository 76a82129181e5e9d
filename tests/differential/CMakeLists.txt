add_executable(differential-requests requests.c plan.c)
target_link_libraries(differential-requests PRIVATE harness)
