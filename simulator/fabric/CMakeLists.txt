target_sources(softhca-core PRIVATE address.c directory.c host.c lock.c process.c service.c)
