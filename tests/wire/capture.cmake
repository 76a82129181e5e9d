add_executable(wire-capture_files capture_files.c)
target_link_libraries(wire-capture_files PRIVATE harness)
softhca_add_matrix_test(wire/capture COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/capture.sh local
  ONLY "^(mlx4|mlx4-roce|cxgb3)/kick$|^mlx5" LABELS wire
  ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca
    CAPTURE_FILES_SUITE=$<TARGET_FILE:wire-capture_files>)
foreach(model mlx4-roce cxgb3)
  add_wire_test(capture-wire ${model} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/capture.sh wire)
endforeach()

set(suites)
foreach(suite cm-connect verbs-atomics verbs-datagrams verbs-multicast verbs-opcodes
    verbs-protection verbs-rnr)
  if(TARGET ${suite})
    list(APPEND suites $<TARGET_FILE:${suite}>)
  endif()
endforeach()
softhca_add_matrix_test(wire/capture-suites
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/capture.sh local ${suites}
  ONLY "/kick$|^mlx5" LABELS wire long ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)

add_executable(wire-builder builder.c)
target_link_libraries(wire-builder PRIVATE PkgConfig::CMOCKA softhca-core)
add_wire_test(builder mlx4-roce COMMAND wire-builder)
