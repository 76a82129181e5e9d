target_sources(softhca-core PRIVATE dma.c errand.c ids.c pages.c region.c ring.c sharing.c space.c
  staleness.c system.c vma.c window.c)
