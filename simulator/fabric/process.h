// SPDX-License-Identifier: MIT
/* The processes that have a device open: who is alive, and how to reach their descriptors. */
#pragma once

#include <linux/futex.h>

#include "simulator/fabric/fabric.h"

static inline struct fabric_process *process_slot(process_id id)
{
	return &fabric->processes[id % FABRIC_MAX_PROCESSES];
}

/* Two loads and no system call, so every request can afford it. */
static inline bool process_is_alive(process_id id)
{
	const struct fabric_process *process = process_slot(id);

	return (atomic_load_explicit(&process->life, memory_order_acquire) & FUTEX_TID_MASK) &&
	       atomic_load_explicit(&process->id, memory_order_relaxed) == id;
}

/*
 * Enters the calling thread's process in the table and sets process_self. The process counts as
 * alive for as long as that thread runs.
 */
int process_enter(unsigned int host, int space_fd, int wake_fd);
void process_leave(void);

struct remote_file remote_file_of(int fd);

/* Opens another process's file for reading and writing, without blocking. Returns fd or -errno. */
int process_open_file(process_id owner, const struct remote_file *file);

/* Makes the process's service thread run its wake handlers. */
void process_wake(process_id id);
