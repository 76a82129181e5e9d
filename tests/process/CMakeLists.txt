# What a program may do with its descriptors, threads, signals and privileges.
add_library(process-side STATIC side.c)
target_link_libraries(process-side PUBLIC endpoint)
foreach(topic advice callers descriptors ending forking peers)
  add_executable(process-${topic} ${topic}.c)
  target_link_libraries(process-${topic} PRIVATE process-side)
endforeach()
add_library(process-early SHARED early.c)
target_link_libraries(process-callers PRIVATE process-early rdmacm)

function(add_process_test name only)
  softhca_add_matrix_test(process/${name} COMMAND ${ARGN} ONLY "${only}" LABELS process
    ENVIRONMENT SOFTHCA_COMMAND=${SOFTHCA_BIN_DIR}/softhca)
endfunction()

# add_cases(TOPIC ONLY FINDING CASE...)
function(add_cases topic only finding)
  foreach(case IN LISTS ARGN)
    add_process_test(${topic}/${case} "${only}"
      ${CMAKE_CURRENT_SOURCE_DIR}/case.sh "${finding}" $<TARGET_FILE:process-${topic}> ${case})
  endforeach()
endfunction()

set(default "^mlx4/kick$")
add_cases(descriptors ${default} -
  close-each close-at-once replace exhaust in-vfork-child from-another-thread)
add_cases(descriptors ${default} "setup: .* closed or replaced descriptor" past-libc)
add_cases(descriptors ${default} "limit: " standard-error)
add_cases(forking "^mlx4/(kick|trap)$" - in-a-post in-a-command in-a-post-that-a-command-awaits
  in-a-post-that-raises-an-event)
add_cases(advice ${default} - by-posix beside-a-region hidden-on-purpose)
add_cases(callers ${default} - fork-handler real-time-spinner executable-heap)
add_cases(callers "^mlx4/stock$" - timer-callback)
add_cases(peers ${default} - undumpable another-user)
add_cases(peers ${default} "stopped-peer: .*process [0-9]+" asked-while-stopped)

# ThreadSanitizer has a thread of its own that outlives main(), and cannot join the main thread.
if(NOT SANITIZE MATCHES "thread")
  add_cases(ending ${default} - main-is-last worker-is-last opened-after-main closed-after-main)
  add_cases(peers ${default} - main-has-exited)
endif()

# Stock programs cannot load a sanitized simulator, and the sanitizers need /proc and threads.
if(NOT SANITIZE)
  add_cases(peers ${default} - changed-root no-more-threads)
  set(namespaces ${CMAKE_CURRENT_SOURCE_DIR}/namespaces.sh)
  add_process_test(namespaces/user ${default} ${namespaces} -Ur)
  add_process_test(namespaces/pid ${default} ${namespaces} -Urpf --mount-proc)
  add_process_test(namespaces/network ${default} ${namespaces} -Urn)
  add_cases(callers ${default} - longjmp-from-waits)
  add_library(process-allocator MODULE allocator.c)
  set(allocator_first "$0:$LD_PRELOAD")
  set(allocator_last "$LD_PRELOAD:$0")
  foreach(place first last)
    add_process_test(callers/allocator-${place} ${default} ${CMAKE_CURRENT_SOURCE_DIR}/case.sh -
      sh -c "LD_PRELOAD=${allocator_${place}} exec \"$1\" fork-handler"
      $<TARGET_FILE:process-allocator> $<TARGET_FILE:process-callers>)
  endforeach()

  # A sanitizer's frames are larger, too.
  softhca_add_suite(process stack ONLY "^(mlx4/kick|mthca/stock|cxgb3/kick|mlx5/stock)$")

  add_library(process-meddler MODULE meddler.c)
  add_process_test(wire "^(mlx4-roce|cxgb3)/kick$"
    ${CMAKE_CURRENT_SOURCE_DIR}/wire.sh $<TARGET_FILE:process-meddler>)
endif()
