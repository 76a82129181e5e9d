target_sources(softhca-core PRIVATE address.c directory.c host.c lock.c polling.c process.c service.c)
target_sources(softhca-core PRIVATE fault_owner.c fault_query.c fault_syntax.c faults.c)
