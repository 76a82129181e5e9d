target_sources(softhca-core PRIVATE uverbs/faults.c)
target_sources(softhca-core PRIVATE file.c kernel.c settings.c
  uverbs/cq.c uverbs/device.c uverbs/dispatch.c uverbs/events.c uverbs/flow.c uverbs/objects.c uverbs/qp.c
  uverbs/qp_attr.c uverbs/region.c uverbs/srq.c uverbs/leaks.c uverbs/waits.c uverbs/xrcd.c)
