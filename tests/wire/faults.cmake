# The faults that act on each wire as on the local link.
foreach(model mlx4-roce cxgb3)
  add_wire_test(faults-completions ${model}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite.sh 0 $<TARGET_FILE:faults-completions>)
endforeach()
