target_sources(softhca-core PRIVATE diag.c)
