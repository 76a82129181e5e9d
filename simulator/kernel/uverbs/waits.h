// SPDX-License-Identifier: MIT
/*
 * The rule missed-event: waits that nothing is going to end. Another thread may be about to arm the
 * CQ or acknowledge the event, so a wait is reported only once it has lasted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct call;
struct object;
struct wait;

/* Needs no lock. */
bool is_comp_channel(int fd);

enum sleep_kind {
	SLEEP_NONE, /* its timeout is 0 */
	SLEEP_IN_POLL,
	SLEEP_IN_READ, /* unless the descriptor never blocks */
};

/*
 * The program is about to sleep on a descriptor, alone or among others. Returns NULL unless that is
 * a completion channel and the wait is being watched. Neither needs a lock.
 */
struct wait *wait_begin(int fd, bool alone, enum sleep_kind kind);
void wait_end(struct wait *wait);

/* A call that its library holds up until a counter in the program's memory has caught up. */
struct unacknowledged {
	uint64_t identity; /* the address of bytes that change if the object is freed and reused */
	uint32_t identity_length;
	uint64_t counter; /* its address */
	uint32_t delivered;
	bool fetched_by_another; /* thread, which may just be slow to handle the event */
	/* Of the events, of the last one if that is known, and of the call that acknowledges. */
	const char *kind, *latest, *cure;
	char subject[80];
};

/* The device is running. */
void wait_for_counter(const struct unacknowledged *destroy);

/* With the kernel's mutex: the object has been taken apart, and the provider now counts events. */
void wait_for_acknowledgements(const struct call *call, const struct object *object,
			       uint64_t user_handle);

void waits_after_fork(void);
