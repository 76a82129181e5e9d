target_sources(softhca-core PRIVATE hca.c mellanox.c
  mlx4/cqe.c mlx4/driver.c mlx4/model.c mlx4/registers.c mlx4/wqe.c
  mthca/cqe.c mthca/driver.c mthca/model.c mthca/registers.c mthca/wqe.c
  cxgb3/model.c cxgb3/queues.c)
target_sources(softhca-core PRIVATE trace.c)
