# A sanitizer has a footprint of its own, far larger than these bounds.
if(SANITIZE)
  return()
endif()

foreach(program all_to_all clients locked queues)
  string(REPLACE _ - name ${program})
  add_executable(footprint-${name} ${program}.c usage.c)
  target_link_libraries(footprint-${name} PRIVATE endpoint)
endforeach()

# add_footprint_test(NAME LABELS PROGRAM [ARGUMENT...])
function(add_footprint_test name labels program)
  add_test(NAME footprint/${name} COMMAND ${SOFTHCA_BIN_DIR}/softhca run --private --
    $<TARGET_FILE:footprint-${program}> ${ARGN})
  set_tests_properties(footprint/${name} PROPERTIES
    LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

add_footprint_test(all-to-all footprint all-to-all)
add_footprint_test(locked/before footprint locked before)
add_footprint_test(locked/after footprint locked after)
add_footprint_test(clients/300 footprint clients 300)
add_footprint_test(clients/20000 "footprint;long" clients 20000)
add_footprint_test(queues/2000 footprint queues 2000)
add_footprint_test(queues/all "footprint;long" queues)
