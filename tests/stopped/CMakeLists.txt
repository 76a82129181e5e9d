softhca_add_suite(stopped clients SOURCES control.c ONLY "^(mlx4|cxgb3)/kick$")
softhca_add_suite(stopped windows ONLY "^mlx4/kick$")

# Without process_vm_writev() every copy needs the help of the memory's owner.
softhca_add_matrix_test(stopped/denied COMMAND deny-copy-calls $<TARGET_FILE:stopped-clients>
  ONLY "^mlx4/kick$" LABELS stopped ENVIRONMENT HARNESS_LAYOUTS=hosts COPY_CALLS_ARE_DENIED=1)
