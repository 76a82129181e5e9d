// SPDX-License-Identifier: MIT
/* Copies through buffers in the memfd. Where no copy can be guarded, Linux checks the addresses. */
#include "simulator/memory/bounce.h"

#include <string.h>
#include <time.h>

#include "simulator/memory/assist.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

/* An owner that has not begun after this long is taken for stopped. */
#define OWNER_PATIENCE (100 * MILLISECOND)

enum bounce_state {
	IDLE,
	ASKED,
	RUNNING
};

/* The last bytes, as many as tail says, go into the program's memory after the others. */
static int copy_here(uint8_t *buffer, bool to_owner, uint64_t address, uint32_t length,
		     uint32_t tail)
{
	const uint64_t offset = buffer - (const uint8_t *)own_space->file;
	const uint32_t body = length - tail;
	int fd, error;

	if (guarded_copy_is_possible())
		return (to_owner ? guarded_copy(as_pointer(address), buffer, length, tail)
				 : guarded_copy(buffer, as_pointer(address), length, 0))
			       ? 0
			       : -EFAULT;
	fd = descriptor_get(&own_space_file);
	if (fd < 0)
		return fd;
	if (to_owner)
		error = file_to_memory(fd, offset, address, body)
				?: file_to_memory(fd, offset + body, address + body, tail);
	else
		error = memory_to_file(fd, offset, address, length);
	descriptor_put(&own_space_file);
	return error ? -EFAULT : 0;
}

static int carry_out(const struct bounce *bounce)
{
	return copy_here(bounce_buffer(own_space, bounce), bounce->to_owner, bounce->address,
			 bounce->length, last_store_size(bounce->address, bounce->length));
}

void bounces_serve(void)
{
	const int saved_errno = errno;

	own_space->file->bounce_rounds++;
	for (unsigned int i = 0; i < PEER_BOUNCES; i++) {
		struct bounce *bounce = &own_space->file->bounces[i];
		uint32_t asked = ASKED;

		if (bounce->state != ASKED ||
		    !atomic_compare_exchange_strong(&bounce->state, &asked, RUNNING))
			continue;
		bounce->result = carry_out(bounce);
		bounce->state = IDLE;
		syscall(SYS_futex, &bounce->state, FUTEX_WAKE, 1, NULL, NULL, 0);
	}
	errno = saved_errno;
}

static void note_silence(struct space *space)
{
	fabric_note_wait(&(struct obstacle){ space->file, space->id, space->file->bounce_rounds });
}

/* Withdraws the request at the deadline, unless the owner has begun it. */
static int await_owner(struct space *space, struct bounce *bounce, uint64_t deadline)
{
	const struct timespec step = { .tv_nsec = MILLISECOND };
	uint32_t state;

	while ((state = bounce->state) != IDLE) {
		if (!process_is_alive(space->id))
			return -ESRCH;
		if (clock_now() >= deadline) {
			if (state == ASKED &&
			    atomic_compare_exchange_strong(&bounce->state, &state, IDLE))
				return -EAGAIN;
			note_silence(space);
		}
		/* The owner's service thread may be waiting for us in just this way. */
		fabric_while_waiting();
		syscall(SYS_futex, &bounce->state, FUTEX_WAIT, state, &step, NULL, 0);
	}
	return 0;
}

void bounces_settle(struct space *space)
{
	assist_settle(space);
	for (unsigned int i = 0; i < PEER_BOUNCES; i++) {
		struct bounce *bounce = &space->file->bounces[i];
		const process_id holder = bounce->lock.holder;

		if (holder && !process_is_alive(holder) &&
		    fabric_try_lock(&bounce->lock) != LOCK_BUSY) {
			await_owner(space, bounce, 0);
			bounce_put(bounce);
		}
	}
}

struct bounce *bounce_get(struct space *space)
{
	struct bounce *first = &space->file->bounces[space == own_space ? PEER_BOUNCES : 0];
	const unsigned int count = space == own_space ? OWN_BOUNCES : PEER_BOUNCES;

	for (unsigned int i = 0; i < count; i++) {
		if (fabric_lock_quickly(&first[i].lock))
			return &first[i];
	}
	for (unsigned int i = 0; i < count; i++) {
		if (fabric_try_lock(&first[i].lock) != LOCK_BUSY) {
			await_owner(space, &first[i], 0);
			return &first[i];
		}
	}
	return NULL;
}

void bounce_put(struct bounce *bounce)
{
	fabric_unlock(&bounce->lock);
}

int bounce_copy(struct space *space, struct bounce *bounce, bool to_owner, uint64_t address,
		uint32_t length)
{
	const uint32_t rounds = space->file->bounce_rounds;
	int error;

	bounce->to_owner = to_owner;
	bounce->address = address;
	bounce->length = length;
	if (space == own_space)
		return carry_out(bounce);
	/* The wake that went unanswered is still pending, so the owner will show when it runs. */
	if (space->silent_at == rounds + 1) {
		note_silence(space);
		return -EAGAIN;
	}
	bounce->state = ASKED; /* publishes the above, and the buffer */
	process_wake(space->id);
	error = await_owner(space, bounce, clock_now() + OWNER_PATIENCE);
	if (error == -EAGAIN)
		space->silent_at = rounds + 1;
	return error ?: bounce->result;
}

int copy_from_user(void *to, uint64_t from, size_t length)
{
	uint8_t *buffer = own_space->file->command_buffer;
	int error;

	if (!length)
		return 0;
	if (length > BOUNCE_BYTES)
		return -EFAULT;
	fabric_lock(&own_space->file->command_lock);
	error = copy_here(buffer, false, from, length, 0);
	if (!error)
		memcpy(to, buffer, length);
	fabric_unlock(&own_space->file->command_lock);
	return error;
}

int copy_to_user(uint64_t to, const void *from, size_t length)
{
	uint8_t *buffer = own_space->file->command_buffer;
	int error;

	if (!length)
		return 0;
	if (length > BOUNCE_BYTES)
		return -EFAULT;
	fabric_lock(&own_space->file->command_lock);
	memcpy(buffer, from, length);
	error = copy_here(buffer, true, to, length, 0);
	fabric_unlock(&own_space->file->command_lock);
	return error;
}
