# This CPU's own stores, and the portable ones. cross.sh covers the other CPUs.
foreach(kind native portable)
  add_executable(doorbell-${kind} stores.c probe.c)
  target_link_libraries(doorbell-${kind} PRIVATE doorbell Threads::Threads)
  add_test(NAME doorbell/${kind} COMMAND doorbell-${kind})
  set_tests_properties(doorbell/${kind} PROPERTIES LABELS doorbell TIMEOUT 120)
endforeach()
target_compile_definitions(doorbell-portable PRIVATE DOORBELL_PORTABLE)
