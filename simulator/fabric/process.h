// SPDX-License-Identifier: MIT
/* The processes that have a device open: who is alive, and how to reach their files. */
#pragma once

#include <linux/futex.h>

#include "simulator/fabric/fabric.h"
#include "simulator/runtime/descriptor.h"

static inline struct fabric_process *process_slot(process_id id)
{
	return fabric_process_at(id % FABRIC_MAX_PROCESSES);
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
 * Starts the service thread, enters the process in the table with its space on offer, and sets
 * process_self. It is alive until service_stop(). woken runs after each process_wake().
 */
int process_start(unsigned int host, struct descriptor *space, void (*woken)(void));

/*
 * A thread of the process, by its number in our PID namespace, for process_vm_writev() and
 * /proc/N/maps. It is 0 if the process is in another namespace.
 */
pid_t process_task(process_id id);

/* Lets the fabric's other processes get at the file, until it is closed. */
struct remote_file process_offer_file(struct descriptor *descriptor);

/*
 * Calls run() with a descriptor of an offered file, as descriptors_run_apart() calls a job, and
 * returns its result or -errno. The owner may be this process, and the caller need not be in the
 * table. -ESRCH means that the owner is dead, and -ESTALE that it has closed the file. It waits
 * for the owner's service thread if /proc hides its descriptors, and says so after a second.
 */
int process_use_file(process_id owner, const struct remote_file *file,
		     int (*run)(int fd, void *argument), void *argument);

/*
 * map_for_adapter() of an offered file. It gives EAGAIN after some milliseconds of such a wait, and
 * at once until the owner has moved; a caller that keeps trying gets the same finding. Failures
 * other than these three have been reported.
 */
uint8_t *process_try_map_file(process_id owner, const struct remote_file *file, uint64_t offset,
			      uint64_t length);

/*
 * Hands out the files that others are asking for. The service thread does so, and so should a
 * thread that it may be waiting for, while that waits for another process. Any lock may be held.
 */
void process_answer_requests(void);

/* Makes the process's service thread run its wake handlers. Keeps errno. */
void process_wake(process_id id);

/*
 * `softhca run --require-traffic` names a file here. The end of that name, which mkstemp() chose,
 * marks the slots of the run's processes, so their counts outlast even `kill -9`.
 */
#define TRAFFIC_TALLY_VARIABLE "SOFTHCA_TRAFFIC_TALLY"

/* Before process_start(). The tally may be NULL. */
void process_count_traffic_for(const char *tally);

/* What the run's processes have moved on this fabric. Their slots are then free for all. */
struct payload_count processes_collect_traffic(const char *tally);
