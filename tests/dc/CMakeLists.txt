# The DC transport, which programs reach through libmlx5. tests/wire/dc.cmake has it on a wire.
pkg_check_modules(MLX5 REQUIRED IMPORTED_TARGET libmlx5)

softhca_add_suite(dc transport ONLY "^mlx5")
target_link_libraries(dc-transport PRIVATE PkgConfig::MLX5 softhca-api)
softhca_add_matrix_test(dc/records ONLY "^mlx5/" LABELS dc
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/records.sh $<TARGET_FILE:dc-transport>
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
