// SPDX-License-Identifier: MIT
/*
 * The table of links. A link carries a request to its responder and the answer back; all that the
 * specifications ask of a requester is in rules/requester.c. Unless another lock is named, the
 * functions run with the QP's send lock held. All but carry() are optional.
 */
#pragma once

#include "simulator/transport/objects/objects.h"
#include "simulator/transport/rules/message.h"

/* A request that has passed the local checks. */
struct outgoing {
	struct send_request *request;
	uint32_t length;
	/* Its buffers. Empty for a read or atomic whose response will turn out to have no place. */
	struct dma_list list;
};

enum carry_result {
	CARRY_ANSWERED,	 /* it is the oldest, and the reply has been set */
	CARRY_IN_FLIGHT, /* all of it has left; the link ends it later, in order */
	CARRY_STOPPED,	 /* it is to be given again, unless the link has ended it */
};

struct link_ops {
	size_t state_size;	     /* of qp->link_state, which starts as zeroes */
	bool closes_in_order;	     /* SQD lets all that has been posted go, begun or not */
	bool counts_retransmissions; /* by the packet, so a timeout need not */
	bool sits_out_rnr_timer;     /* each try would be a packet, and get a NAK */
	bool overflows;		     /* it loses what an adapter would not: a gap costs no retry */
	unsigned int refused_faults; /* a bit for each enum fault_kind that cannot act on it */
	const char *refusal;	     /* why not, and what to do instead */

	enum carry_result (*carry)(struct qp *qp, const struct outgoing *out, struct reply *reply);
	/*
	 * A cache of the rules' answers, which gets the first request that is not in flight.
	 * Returns true if the queue has moved. Otherwise nothing is in flight, and nothing has been
	 * done.
	 */
	bool (*shortcut)(struct qp *qp, const struct send_request *request);
	/* Empties that cache, so that the next request meets the full rules. */
	void (*drop_shortcut)(struct qp *qp);
	/* Ends what the cache has left in flight. Returns false while a stopped process is in the
	 * way.
	 */
	bool (*settle)(struct qp *qp);
	/* For a link that sets its own pace: calls send_next() while it has room. */
	void (*run)(struct qp *qp);
	/* Go-back-N: the next packet is to be the first that has not been acknowledged. */
	void (*rewind)(struct qp *qp);
	/* At a doorbell of a stalled QP: whether the new requests would show the loss by a NAK. */
	bool (*ends_timeout)(struct qp *qp);
	/* The QP's timer has expired. Returns true if the link had started it. */
	bool (*timer_expired)(struct qp *qp);

	/* With both locks held: the program has the QP stop answering. */
	void (*stop)(struct qp *qp);
	/* The QP leaves the link, whose state is about to go. */
	void (*detach)(struct qp *qp);

	/* iWARP: ends the connection in order, or over an error of the QP's own. */
	void (*close)(struct qp *qp);
	void (*terminate)(struct qp *qp);

	/* With no lock: the program has armed a CQ, and may now sleep. */
	void (*before_wait)(void);

	/* For the whole process, with no lock: see transport_at_exit() and transport_finish(). */
	void (*at_exit)(void);
	void (*finish)(void);
};

extern const struct link_ops local_link_ops, raw_link_ops, roce_link_ops, iwarp_link_ops;

#define WIRE_REFUSAL \
	"Linux carries its packets to a peer on the wire; use `tc netem` on the interface"

/* The room that a QP needs for the state of any link. */
size_t link_state_size(void);

/* Moves the QP to a link, or back to the start of the same one. Nothing stays in flight. */
void link_attach(struct qp *qp, const struct link_ops *link);

static inline bool link_settle(struct qp *qp)
{
	return !qp->link->settle || qp->link->settle(qp);
}

static inline void link_stop(struct qp *qp)
{
	if (qp->link->stop)
		qp->link->stop(qp);
}

/* The QP's path has changed, and may now call for another link. */
void link_follow_path(struct qp *qp);

void links_before_wait(void);
void links_at_exit(void);
void links_finish(void);

/* The port on the fabric that a path leads to, or NULL. */
struct fabric_port *path_destination(const struct fabric_port *source,
				     const struct ibv_ah_attr *path);
/* The same for a QP's request, also where the CM and not the path names the peer. */
struct fabric_port *qp_destination(const struct qp_state *qp, const struct fabric_port *source,
				   const struct ibv_ah_attr *path);
