set(bus ${PROJECT_SOURCE_DIR}/simulator/bus)

add_executable(bus-decode decode.c)
target_link_libraries(bus-decode PRIVATE softhca-core PkgConfig::CMOCKA)
add_test(NAME bus/decode COMMAND bus-decode)

add_executable(bus-stores stores.c)
target_link_libraries(bus-stores PRIVATE softhca-core)
add_test(NAME bus/stores COMMAND bus-stores)

add_test(NAME bus/stores/aarch64 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/emulate.sh
  ${CMAKE_CURRENT_BINARY_DIR}/bus-stores-aarch64 -I${PROJECT_SOURCE_DIR}
  ${CMAKE_CURRENT_SOURCE_DIR}/stores.c ${bus}/decode_arm64.c ${bus}/fault.c ${bus}/machine_arm64.c
  ${bus}/../runtime/guarded_copy.c ${bus}/../runtime/segv.c)
set_tests_properties(bus/decode bus/stores bus/stores/aarch64 PROPERTIES
  LABELS bus SKIP_RETURN_CODE 77 TIMEOUT 120)

add_executable(bus-signals signals.c)
target_link_libraries(bus-signals PRIVATE loopback PkgConfig::CMOCKA Threads::Threads)
# Lazy binding saves the vector registers, for which a small alternate stack has no room.
target_link_options(bus-signals PRIVATE LINKER:-z,now)
softhca_add_matrix_test(bus/signals ONLY "^mlx4/(trap|stock)" LABELS bus
  COMMAND softhca run --private -- $<TARGET_FILE:bus-signals>)

softhca_add_suite(bus rules ONLY "^mlx4/(trap|stock)")
softhca_add_suite(bus threads ONLY "/(trap|stock)")
softhca_add_suite(bus pages ONLY "/(trap|stock)")

add_library(bus-spy MODULE spy.c)
target_link_libraries(bus-spy PRIVATE softhca-wrappers)
target_link_options(bus-spy PRIVATE LINKER:--wrap=hca_model)
add_executable(bus-workload workload.c)
target_link_libraries(bus-workload PRIVATE loopback ${CMAKE_DL_LIBS})
softhca_add_matrix_test(bus/differential ONLY "^(mlx4|mthca.*)/stock" LABELS bus
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/differential.sh
    $<TARGET_FILE:bus-workload> $<TARGET_FILE:bus-spy>
  ENVIRONMENT SOFTHCA_COMMAND=$<TARGET_FILE:softhca>)
