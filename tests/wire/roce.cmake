set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(wire-roce_format roce_format.c)
target_link_libraries(wire-roce_format PRIVATE PkgConfig::CMOCKA softhca-core)
add_wire_test(format mlx4-roce COMMAND wire-roce_format)

add_executable(wire-roce_peer roce_peer.c)
target_link_libraries(wire-roce_peer PRIVATE harness softhca-core)
# A path must lead to an address that somebody has, and one scenario needs a third.
add_wire_test(peer mlx4-roce
  COMMAND env WIRE_MACHINES=3 ${here}/suite.sh 0 $<TARGET_FILE:wire-roce_peer>)
add_wire_test(port mlx4-roce COMMAND ${here}/roce_port.sh)

add_wire_test(tools-2 mlx4-roce COMMAND ${here}/roce_tools.sh 2)
add_wire_test(tools-2 mlx5-roce COMMAND ${here}/roce_tools.sh 2 LABELS long)
foreach(loss 0 2)
  add_wire_test(everything-${loss} mlx4-roce
    COMMAND ${here}/roce_tools.sh ${loss} everything LABELS long)
endforeach()

# The verbs and CM suites between two machines, as wire/SUITE-LOSS/mlx4-roce.
set(routine cm-connect-2 verbs-atomics-2 verbs-channels-0 verbs-multicast-0 verbs-opcodes-2
  verbs-paths-0 verbs-xrc-0)
set(left_out
  cm-addresses-.     # the addresses of simulated hosts
  cm-iwarp-.
  verbs-counters-2   # a packet that is sent twice counts twice
  verbs-migration-.  # only InfiniBand has it
  verbs-wrap_cq-.)   # 2^24 round trips
list(JOIN left_out "|" left_out)
file(GLOB sources RELATIVE ${here}/.. ../cm/*.c ../verbs/*.c)
list(TRANSFORM sources REPLACE "(.*)/(.*)\\.c" "\\1-\\2" OUTPUT_VARIABLE suites)
foreach(suite IN LISTS suites)
  foreach(loss 0 2)
    if(NOT TARGET ${suite} OR ${suite}-${loss} MATCHES "^(${left_out})$")
      continue()
    endif()
    set(labels long)
    if(${suite}-${loss} IN_LIST routine)
      set(labels "")
    endif()
    add_wire_test(${suite}-${loss} mlx4-roce
      COMMAND ${here}/suite.sh ${loss} $<TARGET_FILE:${suite}> LABELS ${labels})
    add_wire_test(${suite}-${loss} mlx5-roce
      COMMAND env SOFTHCA_PROVIDER=stock ${here}/suite.sh ${loss} $<TARGET_FILE:${suite}> LABELS long)
  endforeach()
endforeach()
# For the reason that ../cm/CMakeLists.txt gives.
set_property(TEST wire/cm-scale-0/mlx5-roce wire/cm-scale-2/mlx5-roce
  APPEND PROPERTY ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
