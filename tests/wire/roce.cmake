set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(wire-roce_peer roce_peer.c)
target_link_libraries(wire-roce_peer PRIVATE harness softhca-core)
add_wire_test(peer mlx4-roce COMMAND ${here}/suite.sh 0 $<TARGET_FILE:wire-roce_peer>)
add_wire_test(port mlx4-roce COMMAND ${here}/roce_port.sh)
