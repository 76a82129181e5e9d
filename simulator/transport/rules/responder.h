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
bool receive_suits_cqe(const struct target *target, const struct receive_request *request,
		       const struct dma_list *list);

/* Whether a whole send goes into its CQE, instead of the listed bytes of its receive. */
static inline bool receive_goes_in_cqe(const struct target *target,
				       const struct receive_request *request,
				       const struct dma_list *list)
{
	return unlikely(list->length - 1 < target->qp->cqe_payload_room) &&
	       receive_suits_cqe(target, request, list);
}

void receive_complete(const struct target *target, const struct receive_request *request,
		      struct completion *completion);
/* Needs no receive_is_ready(), and returns false if it is to be tried again. */
bool receives_flush(const struct target *target);
/* What --check asks of the buffers that a request has been granted. */
void target_check_memory(const struct target *target, const struct dma_list *list)
	__attribute__((cold));
/* The same for a receive's. Returns false, with the reply set, if that is to fail. */
bool target_check_receive(const struct target *target, const struct receive_request *receive,
			  const struct dma_list *list, struct reply *reply);

/* atomic.c */

/* The word has passed the checks. Gives what it held before. */
enum dma_result atomic_update(const struct target *target, const struct dma_list *word,
			      const struct request_header *header, uint64_t *original);

/* responder.c */
/* Whether the request is of its transport and, on DC, has its key. */
static inline bool responder_hears(const struct target *target, const struct message *message)
{
	const struct qp_type *type = qp_type_of(target->qp);

	return message->qp_type == type->requester_type &&
	       (!type->is_dynamic || message->header->dc_key == target->qp->dc_key);
}

void responder_execute(const struct target *target, const struct message *message,
		       struct reply *reply);
/* Puts the QP in error after a fatal verdict, and tells its program why. A DCT only counts it. */
void responder_fail(const struct target *target, const struct message *message,
		    const struct reply *reply);

/* The reply refuses packets for their size. A send has taken its receive by then, which fails. */
void responder_refuse_packets(const struct target *target, const struct message *message,
			      struct reply *reply);
