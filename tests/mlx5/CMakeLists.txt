# What only a ConnectX-5 has: mlx5dv, and programs that write WQEs and read CQEs themselves.
pkg_check_modules(MLX5 REQUIRED IMPORTED_TARGET libmlx5)

add_library(mlx5-common STATIC bare.c)
target_link_libraries(mlx5-common PUBLIC harness PkgConfig::MLX5)

foreach(topic cqes device wqes)
  softhca_add_suite(mlx5 ${topic} ONLY "^mlx5")
  target_link_libraries(mlx5-${topic} PRIVATE mlx5-common)
endforeach()
target_link_libraries(mlx5-device PRIVATE softhca-api)

softhca_add_matrix_test(mlx5/beside COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/beside.sh
  ONLY "^mlx5" LABELS mlx5 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)

# A sanitized simulator cannot be mixed with other tools.
if(NOT SANITIZE)
  softhca_add_suite(mlx5 resources ONLY "^mlx5/")
  target_link_libraries(mlx5-resources PRIVATE PkgConfig::MLX5)
endif()
