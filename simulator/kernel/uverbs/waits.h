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

/*
 * The program is about to sleep on a descriptor, alone or among others. Returns NULL unless that is
 * a completion channel and the wait is being watched. Neither needs a lock.
 */
struct wait *wait_begin(int fd, bool alone);
void wait_end(struct wait *wait);

/* With the kernel's mutex: the object has been taken apart, and the provider now counts events. */
void wait_for_acknowledgements(const struct call *call, const struct object *object,
			       uint64_t user_handle);

void waits_after_fork(void);
