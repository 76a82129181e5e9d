# Each fault acts on each wire as on the local link, or is refused there.
set(suite ${CMAKE_CURRENT_SOURCE_DIR}/suite.sh 0)
foreach(model mlx4-roce cxgb3)
  foreach(topic completions kinds)
    add_wire_test(faults-${topic} ${model} COMMAND ${suite} $<TARGET_FILE:faults-${topic}>)
  endforeach()
  add_wire_test(faults-cm ${model}
    COMMAND ${suite} $<TARGET_FILE:faults-cm> first_request_is_rejected*)
endforeach()
add_wire_test(faults-counters mlx4-roce COMMAND ${suite} $<TARGET_FILE:faults-counters>)
