// SPDX-License-Identifier: MIT
/*
 * Grace periods: the places where the simulator lets a program win a race that it usually wins on
 * hardware, only because hardware is slower or loses few packets. --check=strict removes them all,
 * and so does SOFTHCA_GRACE=0. docs/grace.md describes each.
 */
#pragma once

#include <stdint.h>

#define GRACE_VARIABLE "SOFTHCA_GRACE"

/* For a leniency that no clock ends. Only test it; do not add it to a time. */
#define GRACE_UNLIMITED UINT64_MAX

enum grace {
	GRACE_LISTEN,	   /* a connection request waits for its server to listen */
	GRACE_EVENT_FETCH, /* rdma_destroy_id waits for an event thread to fetch the id's events */
	GRACE_CHANNEL_CLOSE, /* closing a channel waits for its event thread to sleep again */
	GRACE_IWARP_CLOSE,   /* the peer's close waits for the program to poll what came before */
	GRACE_LAST_ACK,	     /* a delivered request succeeds though its ACK and its peer are gone */
	GRACE_RNR_EARLY_RETRY, /* a posted receive ends the requester's RNR wait */
	GRACES
};

/* The period's length in nanoseconds, or 0 while grace is switched off. */
uint64_t grace_period(enum grace grace);
