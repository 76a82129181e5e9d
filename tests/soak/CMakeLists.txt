add_executable(soak-worker worker.c)
target_link_libraries(soak-worker PRIVATE harness)

# A few seconds, to keep the script working. `./build.sh soak` is the real run.
softhca_add_matrix_test(soak/brief
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/soak.sh ${PROJECT_BINARY_DIR} 3
  ONLY "^mlx4/kick$" LABELS soak PROPERTIES PROCESSORS 2)
