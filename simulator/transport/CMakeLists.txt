target_sources(softhca-core PRIVATE fault_calls.c fault_completion.c fault_events.c fault_path.c trace.c)
target_sources(softhca-core PRIVATE cq.c error.c express.c grh.c inspect.c iwarp.c modify.c multicast.c
  numbers.c qp.c receive.c requester.c responder.c retry.c route.c srq.c transport.c xrc.c)
target_sources(softhca-core PRIVATE roce_debt.c roce_groups.c roce_port.c roce_requester.c roce_responder.c)
target_sources(softhca-core PRIVATE check_memory.c check_send.c)
target_sources(softhca-core PRIVATE capture.c iwarp_receive.c iwarp_send.c iwarp_stream.c)
target_sources(softhca-core PRIVATE raw.c)
