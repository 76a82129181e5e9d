add_library(verbs-common STATIC failure.c transfer.c)
target_link_libraries(verbs-common PUBLIC harness)
link_libraries(verbs-common)

foreach(topic IN ITEMS
    atomics channels counters cq datagrams domains extended_cq extended_post flush inline lengths
    lifetime modify multicast opcodes ordering protection query queues raw readonly regions
    reregister retry rnr srq states windows wrap xrc)
  softhca_add_suite(verbs ${topic})
endforeach()
softhca_add_suite(verbs migration ONLY "^(mlx4/|mlx5/|mthca)")
softhca_add_suite(verbs paths ONLY "-roce/")
softhca_add_suite(verbs threads LABELS threads)
softhca_add_suite(verbs wrap_cq LABELS long)
