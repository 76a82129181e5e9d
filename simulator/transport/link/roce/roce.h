// SPDX-License-Identifier: MIT
/* What a QP remembers of RoCEv2 packets to and from a peer outside the fabric. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * All zero after a reset. Positions count packets from the first one of the oldest request, and
 * acked <= next <= sent.
 */
struct roce_flow {
	/* The requester's, guarded by the send lock. */
	uint32_t acked;
	uint32_t next;	       /* to be sent, or sent again */
	uint32_t sent;	       /* past the farthest that ever was */
	uint32_t next_request; /* the one that `next` lies in, counted from the oldest */
	uint32_t next_start;   /* where that begins */
	uint32_t fetches;      /* read and atomic packets before `next` that await their answer */
	uint32_t window;       /* how far `next` may run ahead; 0 until the first packet */
	uint32_t growth;       /* packets acknowledged since the window last changed */
	bool has_lost;
	bool recovering;    /* it has gone back, and nothing has been acknowledged since */
	bool timing;	    /* the QP's timer runs for the next probe */
	bool peer_is_armed; /* its latest packet said so, while this QP was armed too */
	uint8_t probes;
	uint32_t refused_psn; /* 1 + a PSN that the peer wants, and that we have never had */
	int send_error;
	uint64_t quiet_since;

	/* A delayed acknowledgement, guarded by the send lock too. */
	bool owes_ack;
	int credit;
	uint32_t owed_psn, owed_msn;
	uint64_t asked_at;

	/* The responder's, guarded by the receive lock. */
	bool has_refused; /* one NAK is enough until the expected packet comes */
};
