# Only the headers: a plugin finds the libibverbs that loaded it at run time.
pkg_check_modules(IBVERBS_HEADERS REQUIRED libibverbs)

# The private ABI numbers of the releases in common/library.c. libibverbs puts its own into the
# name of the file that it loads.
set(PRIVATE_ABIS 34 57 59 64 65)
set(PLUGIN_INSTALL_DIR ${CMAKE_INSTALL_LIBDIR}/libibverbs)

add_library(provider_common STATIC
  common/absent.c
  common/checked.c
  common/command.c
  common/context.c
  common/cq.c
  common/domain.c
  common/flow.c
  common/library.c
  common/lifetime.c
  common/memcheck.c
  common/mlx_cq.c
  common/mlx_formats.c
  common/pages.c
  common/qp.c
  common/queue.c
  common/region.c
  common/report.c
  common/request.c
  common/srq.c)
forbid_includes(provider_common ${LAYERS})
target_include_directories(provider_common SYSTEM PUBLIC ${IBVERBS_HEADERS_INCLUDE_DIRS})
# mmap offsets are 64-bit keys, on 32-bit CPUs too.
target_compile_definitions(provider_common PUBLIC _FILE_OFFSET_BITS=64)
target_link_libraries(provider_common PUBLIC doorbell Threads::Threads ${CMAKE_DL_LIBS})

# Builds the plugin softhca_NAME, and the object library provider_NAME for tests and fuzzers.
function(add_provider name)
  set(plugin softhca_${name})
  list(TRANSFORM ARGN PREPEND ${name}/ OUTPUT_VARIABLE sources)
  add_library(provider_${name} OBJECT ${sources})
  target_link_libraries(provider_${name} PUBLIC provider_common)
  forbid_includes(provider_${name} ${LAYERS})

  add_library(${plugin} MODULE)
  target_link_libraries(${plugin} PRIVATE provider_${name})
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${SOFTHCA_LIB_DIR})
  install(TARGETS ${plugin} LIBRARY DESTINATION ${PLUGIN_INSTALL_DIR} COMPONENT providers)

  file(MAKE_DIRECTORY ${SOFTHCA_LIB_DIR})
  foreach(abi IN LISTS PRIVATE_ABIS)
    set(link ${SOFTHCA_LIB_DIR}/lib${plugin}-rdmav${abi}.so)
    file(CREATE_LINK lib${plugin}.so ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${PLUGIN_INSTALL_DIR} COMPONENT providers)
  endforeach()

  configure_file(install-driver-file.cmake.in install-${name}.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install-${name}.cmake COMPONENT providers)
endfunction()

add_provider(mlx4 cq.c mlx4.c poll.c post.c post_ex.c qp.c srq.c)
add_provider(mthca ah.c cq.c mthca.c poll.c post.c qp.c srq.c)
add_provider(cxgb3 cq.c cxgb3.c poll.c post.c qp.c)
