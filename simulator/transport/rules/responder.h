// SPDX-License-Identifier: MIT
/* The responder, as the links call it. All here needs the target's receive lock. */
#pragma once

#include "simulator/transport/objects/private.h"
#include "simulator/transport/rules/qp_type.h"

/* A PSN that is at most this far behind is a duplicate's. */
enum {
	PSN_DUPLICATE_RANGE = 1 << 23
};

static inline void responder_advance(struct responder *responder, uint32_t psn, uint32_t packets,
				     bool last)
{
	const uint32_t history = responder->history + packets;

	responder->expected_psn = (psn + packets) & PSN_MASK;
	responder->history = history < PSN_DUPLICATE_RANGE ? history : PSN_DUPLICATE_RANGE;
	responder->messages += last;
}

/* receive.c */
/* Comes before the others: maps what they need, and tells that they would not have to wait. */
bool receive_is_ready(const struct target *target);
/* The PD of the buffers that its receives name. */
uint32_t receive_pd(const struct target *target);
bool receive_fetch(const struct target *target, struct receive_request *request);
void receive_complete(const struct target *target, const struct receive_request *request,
		      struct completion *completion);
/* Needs no receive_is_ready(), and returns false if it is to be tried again. */
bool receives_flush(const struct target *target);

/* responder.c */
void responder_execute(const struct target *target, const struct message *message,
		       struct reply *reply);
/* Puts the QP in error after a fatal verdict, and tells its program why. */
void responder_fail(const struct target *target, const struct message *message,
		    const struct reply *reply);

/* The reply refuses packets for their size. A send has taken its receive by then, which fails. */
void responder_refuse_packets(const struct target *target, const struct message *message,
			      struct reply *reply);
