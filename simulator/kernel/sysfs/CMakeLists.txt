target_sources(softhca-core PRIVATE layout.c tree.c walk.c)
