// SPDX-License-Identifier: MIT
/* Runs one ordered table of steps at a process's start, around its forks and at its exit. */
#pragma once

#include <stddef.h>

/* What one part of the simulator has to do. Any member may be NULL. */
struct steps {
	/* From the first row to the last, which is therefore the order of locks. */
	void (*start_up)(void);
	void (*before_fork)(void);
	/* From the last row to the first. */
	void (*in_parent)(void);
	void (*in_child)(void);
	void (*at_exit)(void);
	/* After the destructors of all libraries, which may still use RDMA. */
	void (*last)(void);
};

struct fork_handlers {
	void (*prepare)(void);
	void (*parent)(void);
	void (*child)(void);
};

/* From a constructor, which then registers the handlers that this returns. */
const struct fork_handlers *steps_start(const struct steps *table, size_t count);

/* From a destructor. */
void steps_exit(void);
