// SPDX-License-Identifier: MIT
/* Reads a word of a process by system call, or else with its owner's help. */
#include "simulator/memory/record.h"

#include <errno.h>
#include <string.h>

#include "simulator/memory/bounce.h"
#include "simulator/runtime/system.h"

static int copy_by_owner(struct space *space, uint64_t address, __be32 *word)
{
	struct bounce *bounce = bounce_get(space);
	int error;

	if (!bounce)
		return -EAGAIN;
	error = bounce_copy(space, bounce, false, address, sizeof(*word));
	memcpy(word, bounce_buffer(space, bounce), sizeof(*word));
	bounce_put(bounce);
	return error;
}

static bool copy_word(const struct space *space, uint64_t address, __be32 *word)
{
	const struct iovec local = { word, sizeof(*word) };
	const struct iovec remote = { as_pointer(address), sizeof(*word) };
	int error;

	if (space->task &&
	    syscall(SYS_process_vm_readv, (long)space->task, &local, 1L, &remote, 1L, 0L) > 0)
		return true;
	/* One that only looks on has nothing to ask with. */
	if (!own_space)
		return false;
	do
		error = copy_by_owner((struct space *)space, address, word);
	while (error == -EAGAIN && space_await_owner(space));
	return !error;
}

bool record_fetch(const struct space *space, uint64_t address, __be32 *word)
{
	const int saved_errno = errno;
	__be32 earlier;
	bool copied;

	if (space == own_space) {
		*word = __atomic_load_n((const __be32 *)as_pointer(address), __ATOMIC_ACQUIRE);
		return true;
	}
	*word = 0;
	/* A copy may go byte by byte, and meet a store halfway. */
	copied = copy_word(space, address, word);
	do
		earlier = *word;
	while (copied && (copied = copy_word(space, address, word)) && *word != earlier);
	atomic_thread_fence(memory_order_acquire);
	errno = saved_errno;
	return copied;
}
