function(add_tool_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "ONLY" "LABELS;PROPERTIES")
  softhca_add_matrix_test(tools/${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${arg_UNPARSED_ARGUMENTS}
    ONLY "${arg_ONLY}" LABELS tools ${arg_LABELS}
    ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    PROPERTIES ${arg_PROPERTIES})
endfunction()

# Both ends spin. If they had to share a CPU, each exchange would take a time slice.
set(spinning PROPERTIES PROCESSORS 2)
# iWARP cannot connect without the RDMA CM.
set(without_cm ONLY "^(mlx|mthca)")

add_tool_test(devices devices.sh)
add_tool_test(pingpong pingpong.sh ${without_cm} ${spinning})
add_tool_test(killed killed.sh ${without_cm})
add_tool_test(perftest perftest.sh tools ${spinning})
add_tool_test(perftest-options perftest.sh options ONLY "^mlx4/(kick|stock)|^mlx5" ${spinning})
add_tool_test(perftest-everything perftest.sh everything LABELS long ${spinning} TIMEOUT 1200)
add_tool_test(pingpong-mlx5 mlx5.sh pingpong ONLY "^mlx5" ${spinning})
add_tool_test(perftest-mlx5 mlx5.sh perftest ONLY "^mlx5" ${spinning})
add_tool_test(events events.sh 1 lat
  ONLY "^(mlx4|mthca-tavor)/kick" ${spinning})
add_tool_test(events-repeated events.sh 20 lat bw LABELS long ${spinning} TIMEOUT 1200)
