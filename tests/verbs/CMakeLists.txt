add_library(verbs-common STATIC failure.c transfer.c)
target_link_libraries(verbs-common PUBLIC harness)
link_libraries(verbs-common)

foreach(topic IN ITEMS
    atomics channels cq datagrams flush inline lengths lifetime modify multicast opcodes ordering
    protection query queues readonly regions retry rnr srq states wrap)
  softhca_add_suite(verbs ${topic})
endforeach()
softhca_add_suite(verbs threads LABELS threads)
softhca_add_suite(verbs wrap_cq LABELS long)
