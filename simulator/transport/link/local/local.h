// SPDX-License-Identifier: MIT
/*
 * The local link: the requester's thread runs the responder, in whichever process of the fabric
 * that is. Unless another is named, callers hold the QP's send lock and no receive lock.
 */
#pragma once

#include "simulator/transport/link/local/express.h"

struct local_state {
	struct express express;
	bool writes_by_call; /* the last write has cost a system call */
	/* See pipeline.h. The counts are of requests since it last had none, or one. */
	struct pipeline *pipeline;
	uint32_t sent_directly, sent_ahead, delay;
	struct faulty_path *faulty_path; /* NULL unless faults are on the fabric's paths */
	struct responder dc_connection;	 /* a DCI's; see dc.c */
};

static inline struct local_state *local_state_of(const struct qp *qp)
{
	return qp->link_state;
}

/* route.c */

/* target_try_lock() that puts a failure in the reply. */
bool target_lock(struct target *target, const struct fabric_adapter *adapter, uint32_t qpn,
		 struct reply *reply);
bool execute_xrc(struct target *target, const struct fabric_adapter *adapter,
		 const struct message *message, struct reply *reply);
/* Carries the message to its responder, and shows both it and the answer to any capture. */
void route_message(struct qp *qp, const struct send_request *request, struct message *message,
		   struct reply *reply);
/* For one of several receivers, since the others must not get it again, this waits. */
void datagram_deliver(struct fabric_port *port, uint32_t qpn, const struct message *message,
		      struct reply *reply);

/* dc.c */

/* responder_execute() for the request of a DCI. */
void dc_execute(const struct qp *qp, const struct target *target, const struct message *message,
		struct reply *reply);
/* Fails a DCI's request if it could not stay within the fabric. */
bool dc_refuses_path(struct qp *qp, const struct send_request *request);

/* fault_path.c */

/*
 * Routes the oldest request past the faults on its path. Returns false, with no reply, if it is
 * still under way or has been failed.
 */
bool fault_carry(struct qp *qp, const struct send_request *request, struct message *message,
		 struct reply *reply);
/* For a stalled QP, at each doorbell. Returns true if that ends a wait for an ACK. */
bool fault_note_posts(struct qp *qp);
void fault_forget_qp(struct qp *qp);
