// SPDX-License-Identifier: MIT
/*
 * Lends the service thread's work on one socket to a thread that spins on an empty CQ. Waking the
 * service thread, and taking the CPU from the spinner, costs several times what a packet does.
 */
#pragma once

#include "simulator/runtime/service.h"

/*
 * From the watch's own callback, which has found input or room. From now on that may also be called
 * by a program's thread, and with EPOLLIN when there is none. It still runs alone, with no lock
 * held.
 */
void polling_offer(struct watch *watch);

/* A program has found a CQ empty. Returns true if a callback ran. No lock is held. */
bool polling_poll(void);

/* Whether polling_linger() could do anything. It is cheap enough to ask before every read(). */
bool polling_is_offered(void);

/*
 * A program is about to block on a completion channel. If answers have been coming quickly, this
 * polls for a moment first, and returns when the channel is readable. No lock is held.
 */
void polling_linger(int channel_fd);

/* The program is about to sleep, so the service thread listens again. Any lock may be held. */
void polling_end(void);
