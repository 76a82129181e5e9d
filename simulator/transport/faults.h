// SPDX-License-Identifier: MIT
/* The consequences of injected faults for requests, ports and contexts. */
#pragma once

#include "simulator/faults/faults.h"
#include "simulator/observe/report/trace.h"
#include "simulator/transport/objects/objects.h"

struct message;
struct reply;

/* fault_path.c: with the send lock held */

static inline bool faults_want_messages(void)
{
	return faults_are_on_path() || tracing;
}

/*
 * Routes the oldest request past the faults on its path. Returns false, with no reply, if it is
 * still under way or has been failed.
 */
bool fault_carry(struct qp *qp, const struct send_request *request, struct message *message,
		 struct reply *reply);

/* For a stalled QP with a flight, at each doorbell. Returns true if that ends a wait for an ACK. */
bool fault_note_posts(struct qp *qp);

/* The QP is being reset or destroyed. */
void fault_forget_qp(struct qp *qp);

/* fault_completion.c: with the send lock held, once for each request */

/* Returns true if wc-error has failed the request. */
bool fault_fails_send(struct qp *qp, const struct send_request *request,
		      const struct fabric_port *destination);
/* Returns true, with the reply, if wc-error has failed the receive that the message would take. */
bool fault_fails_receive(const struct fabric_port *destination, uint32_t qpn,
			 const struct message *message, struct reply *reply);

/* fault_events.c: with no QP's lock held */

/* From now on the context hears of its ports and its adapter. The kernel's mutex is held. */
void faults_watch_context(struct device_context *context);
void faults_forget_context(struct device_context *context);
/* With the kernel's mutex held: the context after this one, or the first, or NULL. */
struct device_context *faults_next_context(const struct device_context *context);

/* Calls the function now, and whenever the faults have changed. No two calls overlap. */
void faults_listen(void (*function)(void));

/* Acts on what is due and on what has changed. The device is running. */
void faults_attend(void);
void faults_finish(void);

/* A bit for each adapter that has failed under this process, until the CM has taken note. */
extern _Atomic unsigned int adapters_lost;

static inline bool context_has_failed(const struct device_context *context)
{
	return context->seen.resets != context->adapter->resets;
}
