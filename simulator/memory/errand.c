// SPDX-License-Identifier: MIT
/* Copies through a bounce buffer in the memfd, where Linux checks the program's addresses for us.
 */
#include "simulator/memory/errand.h"

#include <string.h>
#include <time.h>

#include "simulator/memory/user.h"
#include "simulator/runtime/system.h"

enum errand_state {
	IDLE,
	ASKED,
	RUNNING
};

/* The bounce buffer that belongs to no lane. */
enum {
	COMMAND_BOUNCE = 2 * LANES
};

static int copy_here(unsigned int bounce, bool to_owner, uint64_t address, uint32_t length)
{
	const uint64_t offset = offsetof(struct space_file, bounce) + bounce * BOUNCE_BYTES;
	const uint32_t body = length - last_store_size(address, length);

	if (!to_owner)
		return memory_to_file(own_space->fd, offset, address, length) ? -EFAULT : 0;
	if (file_to_memory(own_space->fd, offset, address, body) ||
	    file_to_memory(own_space->fd, offset + body, address + body, length - body))
		return -EFAULT;
	return 0;
}

void errands_run(void)
{
	const int saved_errno = errno;

	for (unsigned int lane = LANES; lane < 2 * LANES; lane++) {
		struct errand *errand = &own_space->file->lanes[lane].errand;
		uint32_t asked = ASKED;

		if (errand->state != ASKED ||
		    !atomic_compare_exchange_strong(&errand->state, &asked, RUNNING))
			continue;
		errand->result = copy_here(lane, errand->to_owner, errand->address, errand->length);
		errand->state = IDLE;
		syscall(SYS_futex, &errand->state, FUTEX_WAKE, 1, NULL, NULL, 0);
	}
	errno = saved_errno;
}

bool errand_await(struct space *space, unsigned int lane)
{
	struct errand *errand = &space->file->lanes[lane].errand;
	const struct timespec patience = { .tv_nsec = 1000000 };
	uint32_t state;

	while ((state = errand->state) != IDLE) {
		if (!process_is_alive(space->id))
			return false;
		/* The owner's service thread may be waiting for us in just this way. */
		errands_run();
		syscall(SYS_futex, &errand->state, FUTEX_WAIT, state, &patience, NULL, 0);
	}
	return true;
}

int errand_copy(struct space *space, unsigned int lane, bool to_owner, uint64_t address,
		uint32_t length)
{
	struct errand *errand = &space->file->lanes[lane].errand;

	if (space == own_space)
		return copy_here(lane, to_owner, address, length);
	errand->to_owner = to_owner;
	errand->address = address;
	errand->length = length;
	errand->state = ASKED; /* publishes the above, and the bounce buffer */
	process_wake(space->id);
	return errand_await(space, lane) ? errand->result : -ESRCH;
}

int copy_from_user(void *to, uint64_t from, size_t length)
{
	int error;

	if (length > BOUNCE_BYTES)
		return -EFAULT;
	fabric_lock(&own_space->command_lock);
	error = length ? copy_here(COMMAND_BOUNCE, false, from, length) : 0;
	if (!error)
		memcpy(to, own_space->file->bounce[COMMAND_BOUNCE], length);
	fabric_unlock(&own_space->command_lock);
	return error;
}

int copy_to_user(uint64_t to, const void *from, size_t length)
{
	const uint64_t offset = offsetof(struct space_file, bounce[COMMAND_BOUNCE]);
	int error;

	if (length > BOUNCE_BYTES)
		return -EFAULT;
	fabric_lock(&own_space->command_lock);
	memcpy(own_space->file->bounce[COMMAND_BOUNCE], from, length);
	error = file_to_memory(own_space->fd, offset, to, length);
	fabric_unlock(&own_space->command_lock);
	return error ? -EFAULT : 0;
}
