// SPDX-License-Identifier: MIT
/* The consequences of injected faults for requests, ports and contexts. */
#pragma once

#include "simulator/faults/faults.h"
#include "simulator/observe/report/trace.h"
#include "simulator/transport/objects/objects.h"

struct message;
struct reply;

/* Whether the local link has to look at each message. */
static inline bool faults_want_messages(void)
{
	return faults_are_on_path() || tracing;
}

/* fault_completion.c */

void faults_report_each_refused(struct qp *qp, const struct link_ops *link);

/* With either lock held: the QP uses the link, so names the faults that cannot act there. */
static inline void faults_report_refused(struct qp *qp, const struct link_ops *link)
{
	if (unlikely(faults_are_on_path()))
		faults_report_each_refused(qp, link);
}

/*
 * With the send lock held, once for each request, on every link: counts it for the faults that
 * await their nth. Returns true if wc-error or device-fatal has failed it.
 */
bool fault_fails_send(struct qp *qp, const struct send_request *request);
/*
 * With the target's receive lock held. Returns true, with a fatal reply, if wc-error has failed the
 * receive that the message would take.
 */
bool fault_spoils_receive(const struct target *target, const struct message *message,
			  struct reply *reply);
/* The same for the local link, which holds no receive lock yet. It also fails the responder. */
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
