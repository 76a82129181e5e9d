softhca_add_suite(stopped clients SOURCES control.c ONLY "^(mlx4|cxgb3)/kick$")
softhca_add_suite(stopped windows ONLY "^mlx4/kick$")

# Without process_vm_writev() every copy needs the help of the memory's owner.
softhca_add_matrix_test(stopped/denied COMMAND deny-copy-calls $<TARGET_FILE:stopped-clients>
  ONLY "^mlx4/kick$" LABELS stopped ENVIRONMENT HARNESS_LAYOUTS=hosts COPY_CALLS_ARE_DENIED=1)

# Single steps never get through a load-exclusive loop, and take too long under a sanitizer.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT SANITIZE)
  add_executable(stopped-killed killed.c)
  target_link_libraries(stopped-killed PRIVATE endpoint)
  softhca_add_matrix_test(stopped/killed
    COMMAND ${PROJECT_SOURCE_DIR}/tests/process/case.sh - $<TARGET_FILE:stopped-killed>
    ONLY "^mlx4/kick$" LABELS stopped ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
endif()
