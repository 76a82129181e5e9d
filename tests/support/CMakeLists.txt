# The harness (see harness.h) and the matrix of configurations that suites run on.
pkg_check_modules(HARNESS_RDMA REQUIRED IMPORTED_TARGET GLOBAL libibverbs librdmacm)

add_library(harness STATIC
  check.c end.c iwarp.c link.c objects.c output.c runner.c traffic.c traits.c)
target_compile_definitions(harness PUBLIC SOFTHCA_COMMAND="${SOFTHCA_BIN_DIR}/softhca")
# Its macros give defaults that a caller's initializers override, and a tail call would hide a
# test's line from the stack of a failure.
target_compile_options(harness PUBLIC -Wno-override-init -fno-optimize-sibling-calls)
target_link_options(harness INTERFACE -pie)
target_link_libraries(harness PUBLIC PkgConfig::CMOCKA PkgConfig::HARNESS_RDMA Threads::Threads)

add_library(endpoint STATIC endpoint.c)
target_link_libraries(endpoint PUBLIC PkgConfig::HARNESS_RDMA Threads::Threads)

# Each is MODEL/WAY, the way being our provider on the kick or trap bus, or the stock provider.
set(SOFTHCA_MATRIX
  mlx4/kick mlx4/trap mlx4/stock
  mlx4-roce/kick mlx4-roce/trap mlx4-roce/stock
  mthca/kick mthca/trap mthca/stock
  mthca-tavor/kick mthca-tavor/trap mthca-tavor/stock
  cxgb3/kick cxgb3/trap
  mlx5/stock mlx5-roce/stock
  CACHE INTERNAL "")

# Every store of these two is a signal, so only the tests named here are routine, and the rest long.
set(ROUTINE_ON_mlx5
  "verbs/.*" "mlx5/.*" cm/connect "faults/(loss|adapter)" checks/rules tools/devices
  "dc/.*" "memory/(on_demand|device_memory|records)" tools/pingpong-mlx5 stacks/ucx-dc_mlx5
  CACHE INTERNAL "")
set(ROUTINE_ON_mlx5-roce
  "verbs/(datagrams|multicast|paths|query|raw)" "mlx5/.*" cm/datagram tools/devices
  CACHE INTERNAL "")

# These add a second copy of a provider's trapped doorbells to what the routine tests cover.
set(LONG_ON_TRAP "^verbs/.*/mlx4-roce/trap$|^tools/.*/(mlx4-roce|mthca.*|cxgb3)/trap$"
  CACHE INTERNAL "")

# The default configuration runs in every layout. To save time, the others share the layouts out.
set(HARNESS_LAYOUTS_kick hosts CACHE INTERNAL "")
set(HARNESS_LAYOUTS_trap threads CACHE INTERNAL "")
set(HARNESS_LAYOUTS_stock processes CACHE INTERNAL "")

# softhca_add_matrix_test(NAME COMMAND word... [ONLY regex] [LABELS label...]
#                         [ENVIRONMENT name=value...] [PROPERTIES name value...])
# Adds the test NAME/MODEL/WAY for each configuration, or for those that match ONLY.
function(softhca_add_matrix_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ONLY" "COMMAND;LABELS;ENVIRONMENT;PROPERTIES")
  set(configurations ${SOFTHCA_MATRIX})
  if(arg_ONLY)
    list(FILTER configurations INCLUDE REGEX "${arg_ONLY}")
  endif()
  foreach(configuration IN LISTS configurations)
    get_filename_component(model ${configuration} DIRECTORY)
    get_filename_component(bus ${configuration} NAME)
    set(provider own)
    set(layouts "${HARNESS_LAYOUTS_${bus}}")
    if(configuration STREQUAL "mlx4/kick" OR "threads" IN_LIST arg_LABELS)
      set(layouts "threads processes hosts")
    endif()
    if(bus STREQUAL "stock")
      set(provider stock)
      set(bus trap)
    endif()
    set(labels ${model} ${bus} ${provider} ${arg_LABELS})
    list(JOIN ROUTINE_ON_${model} "|" routine)
    if((routine AND NOT name MATCHES "^(${routine})$")
        OR "${name}/${configuration}" MATCHES "${LONG_ON_TRAP}")
      list(APPEND labels long)
    endif()
    set(environment SOFTHCA_HCA=${model} SOFTHCA_BUS=${bus} SOFTHCA_PROVIDER=${provider}
      "HARNESS_LAYOUTS=${layouts}" ${arg_ENVIRONMENT})
    add_test(NAME ${name}/${configuration} COMMAND ${arg_COMMAND})
    set_tests_properties(${name}/${configuration} PROPERTIES
      LABELS "${labels}" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 600
      ${arg_PROPERTIES})
  endforeach()
endfunction()

# softhca_add_suite(GROUP TOPIC [SOURCES file...] [ONLY regex] [LABELS label...]
#                   [ENVIRONMENT name=value...])
# Builds TOPIC.c on the harness as GROUP-TOPIC, and adds GROUP/TOPIC to the matrix.
function(softhca_add_suite group topic)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "ONLY" "SOURCES;LABELS;ENVIRONMENT")
  add_executable(${group}-${topic} ${topic}.c ${arg_SOURCES})
  target_link_libraries(${group}-${topic} PRIVATE harness)
  softhca_add_matrix_test(${group}/${topic}
    COMMAND ${group}-${topic} ONLY "${arg_ONLY}" LABELS ${group} ${arg_LABELS}
    ENVIRONMENT ${arg_ENVIRONMENT})
endfunction()
