if(NOT WITH_VALGRIND)
  return()
endif()

set(memcheck "HARNESS_WRAPPER=valgrind -q --leak-check=full --error-exitcode=99"
  VALGRIND_OPTS=--suppressions=${CMAKE_CURRENT_SOURCE_DIR}/foreign.supp
  HARNESS_PATIENCE=10 SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)

# add_memcheck_test(NAME COMMAND word... [ROUTINE regex] [ONLY regex] [LAYOUTS text])
# Valgrind takes a second to start, so configurations other than the ROUTINE ones are `long`.
function(add_memcheck_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ROUTINE;ONLY;LAYOUTS" "COMMAND")
  set(configurations ${SOFTHCA_MATRIX})
  list(FILTER configurations EXCLUDE REGEX "/stock$")
  if(arg_ONLY)
    list(FILTER configurations INCLUDE REGEX "${arg_ONLY}")
  endif()
  foreach(configuration IN LISTS configurations)
    set(labels valgrind)
    if(NOT arg_ROUTINE OR NOT configuration MATCHES "${arg_ROUTINE}")
      list(APPEND labels long)
    endif()
    softhca_add_matrix_test(valgrind/${name} COMMAND ${arg_COMMAND} ONLY "^${configuration}$"
      LABELS ${labels} ENVIRONMENT ${memcheck} "HARNESS_LAYOUTS=${arg_LAYOUTS}"
      PROPERTIES TIMEOUT 3600)
  endforeach()
endfunction()

add_executable(valgrind-marks marks.c)
target_link_libraries(valgrind-marks PRIVATE harness)
add_memcheck_test(marks COMMAND valgrind-marks LAYOUTS hosts
  ROUTINE "^(mlx4/.*|mthca/kick|cxgb3/kick)$")
add_memcheck_test(marks-in-threads COMMAND valgrind-marks "only_*" LAYOUTS threads
  ONLY "^(mlx4|mthca)" ROUTINE "^(mlx4-roce/kick|mthca-tavor/trap)$")
add_memcheck_test(small-writes COMMAND staging-writes "they_land*HAS_POLLED*" LAYOUTS hosts
  ONLY "^mlx4/kick$" ROUTINE .)

set(programs ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh)
add_memcheck_test(rping COMMAND ${programs} rping ROUTINE "^(mlx4/kick|mthca/kick|cxgb3/trap)$")
add_memcheck_test(rc-pingpong COMMAND ${programs} rc ONLY "^(mlx4|mthca)"
  ROUTINE "^(mlx4/trap|mthca/kick)$")
add_memcheck_test(other-pingpongs COMMAND ${programs} uc ud srq ONLY "^(mlx4|mthca)")
add_memcheck_test(holes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/holes.sh ONLY "^mlx4/kick$" ROUTINE .)

# Every suite of tests/verbs/, whose ends are threads wherever they can be: one start, not two.
file(GLOB sources CONFIGURE_DEPENDS ../verbs/*.c)
list(FILTER sources EXCLUDE REGEX "/wrap_cq.c$")
foreach(source IN LISTS sources)
  file(STRINGS ${source} is_suite REGEX "^HARNESS_MAIN")
  get_filename_component(topic ${source} NAME_WE)
  if(is_suite)
    add_memcheck_test(verbs-${topic} COMMAND verbs-${topic} LAYOUTS threads)
  endif()
endforeach()
