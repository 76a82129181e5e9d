set(here ${CMAKE_CURRENT_SOURCE_DIR})

if(TARGET cm-common)
  add_executable(wire-iwarp_peer iwarp_peer.c iwarp_frames.c)
  target_link_libraries(wire-iwarp_peer PRIVATE cm-common)
  add_wire_test(peer cxgb3 COMMAND ${here}/suite.sh 0 $<TARGET_FILE:wire-iwarp_peer>)
endif()

add_wire_test(tools-2 cxgb3 COMMAND ${here}/iwarp_tools.sh 2)
foreach(loss 0 2)
  add_wire_test(everything-${loss} cxgb3
    COMMAND ${here}/iwarp_tools.sh ${loss} everything LABELS long)
endforeach()

# The suites in which cxgb3 has two ends, as wire/SUITE-LOSS/cxgb3.
set(routine cm-connect-0 cm-death-0 cm-iwarp-0 verbs-channels-0 verbs-opcodes-0 verbs-ordering-0
  verbs-protection-0)
foreach(suite cm-connect cm-death cm-iwarp cm-scale verbs-channels verbs-cq verbs-flush
    verbs-inline verbs-lengths verbs-lifetime verbs-opcodes verbs-ordering verbs-protection
    verbs-queues verbs-readonly verbs-regions verbs-rnr verbs-threads verbs-wrap)
  foreach(loss 0 2)
    set(labels long)
    if(${suite}-${loss} IN_LIST routine)
      set(labels "")
    endif()
    if(TARGET ${suite})
      add_wire_test(${suite}-${loss} cxgb3
        COMMAND ${here}/suite.sh ${loss} $<TARGET_FILE:${suite}> LABELS ${labels})
    endif()
  endforeach()
endforeach()
