softhca_add_suite(cluster ports ONLY "^mlx4/kick")

foreach(name ports hosts ending)
  add_test(NAME cluster/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(cluster/${name} PROPERTIES
    LABELS cluster TIMEOUT 300 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
endforeach()

add_test(NAME cluster/ending-16 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/ending.sh 16)
set_tests_properties(cluster/ending-16 PROPERTIES
  LABELS "cluster;long" TIMEOUT 600 ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
