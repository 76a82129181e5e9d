// SPDX-License-Identifier: MIT
/* All that the library does when a process starts, forks and exits, in its one order. */
#include "simulator/runtime/steps.h"

#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/file.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/session.h"
#include "simulator/observe/report/standard_error.h"
#include "simulator/preload/next.h"
#include "simulator/preload/threads/atfork.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/segv.h"
#include "simulator/runtime/threads/last_thread.h"
#include "simulator/runtime/trace_file.h"

/*
 * fork() may be called by a signal handler that has interrupted a post or a poll. So before_fork
 * takes only locks whose holders take no signal, and in_child makes the others anew.
 */
static const struct steps table[] = {
	{ .start_up = next_resolve_all },
	{ .last = diag_finish },
	{ .last = trace_close },
	{ .start_up = session_note_directory, .at_exit = session_leave },
	{ .before_fork = kernel_lock, .in_parent = kernel_unlock, .in_child = kernel_unlock },
	{ .before_fork = kernel_before_fork,
	  .in_parent = kernel_in_parent,
	  .in_child = kernel_in_child,
	  .at_exit = kernel_leave,
	  .last = kernel_exit },
	{ .in_child = cm_after_fork, .at_exit = cm_at_exit },
	{ .before_fork = kernel_bus_before_fork,
	  .in_parent = kernel_bus_in_parent,
	  .in_child = kernel_bus_in_child },
	{ .start_up = last_thread_mark_main,
	  .in_child = last_thread_mark_main,
	  .at_exit = last_thread_keep_count },
	{ .in_child = file_after_fork },
	{ .in_child = segv_after_fork },
	{ .in_child = descriptors_after_fork },
	{ .in_child = diag_after_fork },
	{ .start_up = standard_error_start, .in_child = standard_error_after_fork },
	/* The child's first step: its memory may lie in pages that the parent shares. */
	{ .in_child = kernel_unshare_pages },
};

static __attribute__((constructor)) void start(void)
{
	atfork_register_own(steps_start(table, ARRAY_SIZE(table)));
}

static __attribute__((destructor)) void finish(void)
{
	if (session_has_joined())
		steps_exit();
}
