// SPDX-License-Identifier: MIT
/* The processes that have a device open: who is alive, and how to reach their descriptors. */
#pragma once

#include <linux/futex.h>

#include "simulator/fabric/fabric.h"

static inline struct fabric_process *process_slot(process_id id)
{
	return &fabric->processes[id % FABRIC_MAX_PROCESSES];
}

/* Linux clears the holder's thread id from a robust mutex's futex when that thread dies. */
static inline bool process_is_running(const struct fabric_process *process)
{
	return __atomic_load_n(&process->life.__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK;
}

/* Two loads and no system call, so every request can afford it. */
static inline bool process_is_alive(process_id id)
{
	const struct fabric_process *process = process_slot(id);

	return process_is_running(process) &&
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

/* Writes a record to a process's pipe without blocking, and keeps errno. Full gives -ENOSPC. */
int process_write_pipe(process_id owner, const struct remote_file *pipe, const void *bytes,
		       size_t length);

/* Makes the process's service thread run its wake handlers. */
void process_wake(process_id id);
