# The ways by which the local link spares system calls, none of which a program may be able to see.
foreach(topic sends writes large)
  softhca_add_suite(staging ${topic} SOURCES warm.c ../stopped/control.c
    ONLY "^(mlx4/kick|mthca-tavor/kick|mlx4-roce/trap)$")
endforeach()
softhca_add_suite(staging calls SOURCES warm.c ONLY "^mlx4/kick$")
set_target_properties(staging-calls PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(staging-calls PRIVATE ${CMAKE_DL_LIBS})
softhca_add_matrix_test(staging/denied COMMAND deny-copy-calls $<TARGET_FILE:staging-sends>
  ONLY "^mlx4/kick$" LABELS staging ENVIRONMENT HARNESS_LAYOUTS=hosts COPY_CALLS_ARE_DENIED=1)
