# Each target is a libFuzzer program under WITH_LIBFUZZER, which run.sh sets, and otherwise a program
# that replays its corpus as a test.
option(WITH_LIBFUZZER "Link the fuzz targets with clang's libFuzzer" OFF)
pkg_check_modules(FUZZ_RDMA REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(FUZZ_MLX5 REQUIRED IMPORTED_TARGET libmlx5)

# For the targets that reach the simulator as a program does.
add_library(fuzz-rig STATIC inside.c launch.c ledger.c peer.c rig.c tamper.c)
target_compile_definitions(fuzz-rig PRIVATE SOFTHCA_COMMAND="${SOFTHCA_BIN_DIR}/softhca"
  ISOLATE_COMMAND="${CMAKE_CURRENT_SOURCE_DIR}/isolate.sh")
target_link_libraries(fuzz-rig PUBLIC PkgConfig::FUZZ_RDMA ${CMAKE_DL_LIBS})
add_dependencies(fuzz-rig softhca softhca_mlx4 softhca_mthca softhca_cxgb3)

# For those that also play a machine on its wire, with a copy of the simulator's encoders.
add_library(fuzz-wire STATIC program.c roce_peer.c wire.c)
target_link_libraries(fuzz-wire PUBLIC fuzz-rig softhca-core)

add_custom_target(fuzzers)

# add_fuzzer(NAME LIBRARY [SOURCE...]) builds NAME.c as fuzz-NAME.
function(add_fuzzer name library)
  add_executable(fuzz-${name} ${name}.c fuzz.c ${ARGN})
  target_link_libraries(fuzz-${name} PRIVATE ${library})
  add_dependencies(fuzzers fuzz-${name})
  if(WITH_LIBFUZZER)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz-${name} PRIVATE replay.c)
    file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
    add_test(NAME fuzz/${name} COMMAND fuzz-${name} ${corpus})
    set_tests_properties(fuzz/${name} PROPERTIES LABELS fuzz TIMEOUT 300 SKIP_RETURN_CODE 77)
  endif()
endfunction()

add_fuzzer(cm fuzz-rig)
add_fuzzer(cqe fuzz-rig)
add_fuzzer(decoder softhca-core)
add_fuzzer(iwarp fuzz-wire)
add_fuzzer(mad fuzz-wire)
add_fuzzer(netlink fuzz-rig)
add_fuzzer(options softhca-core)
add_fuzzer(roce fuzz-wire)
add_fuzzer(sequence fuzz-rig reference.c)
add_fuzzer(uverbs fuzz-rig commands.c methods.c)
add_fuzzer(uverbs_mlx5 fuzz-rig commands.c methods.c)
add_fuzzer(wqe fuzz-rig)
add_fuzzer(wqe_mlx5 "fuzz-rig;PkgConfig::FUZZ_MLX5")
add_fuzzer(wqe_t3 fuzz-rig)
