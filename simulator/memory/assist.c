// SPDX-License-Identifier: MIT
/*
 * The owner may be stopped at any instruction of its part, and the requester must not wait for
 * that. So Linux reads the owner's vectors straight from shared memory, where the requester can
 * empty them. A thread that is then seen to be stopped is not inside the call, and will copy
 * nothing.
 */
#include "simulator/memory/assist.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"

bool assist_begin(struct space *space, bool to_owner, uint64_t theirs, uint8_t *ours,
		  uint32_t length)
{
	struct assist *assist = &space->file->assist;
	const process_id holder = assist->lock.holder;
	uint32_t state;

	if (!atomic_load_explicit(&space->file->is_polling, memory_order_relaxed) ||
	    space->file->cannot_assist || !own_space->task)
		return false;
	if (holder && !process_is_alive(holder))
		assist_settle(space);
	if (!fabric_lock_quickly(&assist->lock))
		return false;
	state = assist->state;
	if (state != ASSIST_IDLE) {
		fabric_unlock(&assist->lock);
		return false;
	}
	assist->to_owner = to_owner;
	assist->requester = own_space->task;
	assist->owners = (struct iovec){ as_pointer(theirs), length };
	assist->requesters.iov_base = ours;
	assist->requesters.iov_len = length;
	assist->state = ASSIST_ASKED; /* publishes the above */
	return true;
}

bool assist_serve(void)
{
	static _Thread_local struct {
		process_id process;
		pid_t id;
	} thread;
	struct assist *assist = &own_space->file->assist;
	const int saved_errno = errno;
	uint32_t state = ASSIST_ASKED;
	size_t length;
	long copied;

	if (thread.process != process_self) {
		thread.process = process_self;
		thread.id = gettid();
	}
	/* The request may be an old one, whose buffers and thread id have other uses by now. */
	if (!process_is_alive(assist->lock.holder)) {
		assist_settle(own_space);
		return false;
	}
	if (!atomic_compare_exchange_strong(&assist->state, &state, ASSIST_RUNNING))
		return false;
	assist->thread = thread.id;
	length = assist->owners.iov_len;
	copied = syscall(assist->to_owner ? SYS_process_vm_readv : SYS_process_vm_writev,
			 (long)assist->requester, &assist->owners, 1L, &assist->requesters, 1L, 0L);
	if (copied < 0 && (errno == EPERM || errno == ENOSYS || errno == EACCES))
		own_space->file->cannot_assist = true;
	assist->thread = 0;
	state = ASSIST_RUNNING;
	if (!atomic_compare_exchange_strong(&assist->state, &state,
					    length && copied == (long)length ? ASSIST_DONE
									     : ASSIST_FAILED))
		assist->state = ASSIST_IDLE;
	errno = saved_errno;
	return true;
}

static int read_is_stopped(void *thread)
{
	char path[32], text[128] = "";
	const char *name_end;
	int fd;

	snprintf(path, sizeof(path), "%d/stat", *(const pid_t *)thread);
	fd = procfs_open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	syscall(SYS_read, fd, text, sizeof(text) - 1);
	sys_close(fd);
	name_end = strrchr(text, ')');
	return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

/* Returns true once the owner is sure to copy no more. */
static bool revoke_copy(struct assist *assist)
{
	pid_t thread;

	__atomic_store_n(&assist->owners.iov_len, 0, __ATOMIC_SEQ_CST);
	/* Before it has given its name, and after, it is outside the call. */
	thread = assist->thread;
	return !thread || descriptors_run_apart(read_is_stopped, &thread) > 0;
}

bool assist_end(struct space *space)
{
	struct assist *assist = &space->file->assist;
	const struct obstacle owner = { assist, space->id, assist->lock.takings };
	uint32_t state = ASSIST_ASKED;
	unsigned int round = 0;

	if (atomic_compare_exchange_strong(&assist->state, &state, ASSIST_IDLE))
		space->file->is_polling = false;
	while ((state = assist->state) == ASSIST_RUNNING && process_is_alive(space->id)) {
		if (fabric_wait_for(&owner, &round))
			continue;
		if (revoke_copy(assist))
			atomic_compare_exchange_strong(&assist->state, &state, ASSIST_REVOKED);
		else
			fabric_backoff(&round);
	}
	if (state == ASSIST_DONE || state == ASSIST_FAILED)
		assist->state = ASSIST_IDLE;
	fabric_unlock(&assist->lock);
	return state == ASSIST_DONE;
}

void assist_settle(struct space *space)
{
	struct fabric_lock *lock = &space->file->assist.lock;
	const process_id holder = lock->holder;

	if (holder && !process_is_alive(holder) && fabric_try_lock(lock) != LOCK_BUSY)
		assist_end(space);
}
