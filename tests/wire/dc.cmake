if(TARGET dc-transport)
  add_wire_test(dc mlx5-roce COMMAND env SOFTHCA_PROVIDER=stock
    ${CMAKE_CURRENT_SOURCE_DIR}/suite.sh 0 $<TARGET_FILE:dc-transport> stays_within_the_fabric*)
endif()
