// SPDX-License-Identifier: MIT
/*
 * The local link: the requester's thread runs the responder, in whichever process of the fabric
 * that is. Unless another is named, callers hold the QP's send lock and no receive lock.
 */
#pragma once

#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"

/* What express.c remembers of the last delivery. */
struct express {
	uint32_t own_changes, peer_changes;
	process_id peer;
	uint32_t peer_mappings;
	uint32_t port_changes;
	uint8_t operations; /* a bit for each enum operation that both QPs allow */
	uint8_t sink_rights;
	uint16_t slid;
	struct target target;
	struct traffic *sent, *received;
};

struct local_state {
	struct express express;
	struct faulty_path *faulty_path; /* NULL unless faults are on the fabric's paths */
};

static inline struct local_state *local_state_of(const struct qp *qp)
{
	return qp->link_state;
}

/* express.c */
/* Returns true if the request has been carried out and completed, and else has done nothing. */
bool express_send(struct qp *qp, const struct send_request *request);
/* The full rules have just delivered a message to the target, whose receive lock is still held. */
void express_learn(struct qp *qp, const struct target *target, const struct fabric_port *source,
		   const struct fabric_port *port);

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
