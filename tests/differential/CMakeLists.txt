add_executable(differential-requests requests.c plan.c)
target_link_libraries(differential-requests PRIVATE harness)

# add_differential_test(NAME MODEL FIRST_SEED COUNT [label...]) adds differential/NAME/MODEL.
function(add_differential_test name model first count)
  add_test(NAME differential/${name}/${model} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/differential.sh
    $<TARGET_FILE:differential-requests> ${first} ${count})
  set_tests_properties(differential/${name}/${model} PROPERTIES
    LABELS "differential;wire;${model};${ARGN}" SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca;SOFTHCA_HCA=${model}")
endfunction()

foreach(model mlx4-roce cxgb3)
  add_differential_test(requests ${model} 1 200)
  add_differential_test(more-requests ${model} 201 4000 long)
endforeach()
