# A build of the preloaded library whose models have methods of their own.
add_library(uverbs-model MODULE model.c)
target_link_libraries(uverbs-model PRIVATE softhca-wrappers)
target_link_options(uverbs-model PRIVATE LINKER:--wrap=hca_model)

add_executable(uverbs-ioctl ioctl.c)
target_link_libraries(uverbs-ioctl PRIVATE loopback PkgConfig::CMOCKA Threads::Threads
  ${CMAKE_DL_LIBS})
add_dependencies(uverbs-ioctl uverbs-model)
softhca_add_matrix_test(uverbs/ioctl ONLY "^mlx4/" LABELS uverbs
  COMMAND softhca run --private --quiet --
    ${CMAKE_CURRENT_SOURCE_DIR}/preload.sh $<TARGET_FILE:uverbs-model> $<TARGET_FILE:uverbs-ioctl>)

softhca_add_suite(uverbs refusals ONLY "/kick|^mlx4/stock")

# The T3's limits are the lowest. An mthca provider spends PDs and regions of its own.
add_executable(uverbs-limits limits.c)
target_link_libraries(uverbs-limits PRIVATE harness)
softhca_add_matrix_test(uverbs/limits/regions COMMAND uverbs-limits "*REGIONS*"
  ONLY "^cxgb3/kick" LABELS uverbs)
# One scenario makes up to half a million objects, which on a busy machine is no sign of a hang.
softhca_add_matrix_test(uverbs/limits/all COMMAND uverbs-limits
  ONLY "^(cxgb3|mlx4-roce)/kick" LABELS uverbs long ENVIRONMENT HARNESS_PATIENCE=4)
