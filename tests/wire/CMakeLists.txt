# add_wire_test(NAME MODEL COMMAND word... [LABELS label...]) adds wire/NAME/MODEL.
function(add_wire_test name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "COMMAND;LABELS")
  add_test(NAME wire/${name}/${model} COMMAND ${arg_COMMAND})
  set_tests_properties(wire/${name}/${model} PROPERTIES
    LABELS "wire;${model};${arg_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca;SOFTHCA_HCA=${model}")
endfunction()

file(GLOB parts CONFIGURE_DEPENDS *.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
