// SPDX-License-Identifier: MIT
/*
 * The table of QP types: all in which RC, UC, UD, XRC, DC, raw packet and iWARP QPs differ. The
 * rules ask a QP's row, never its type.
 */
#pragma once

#include "simulator/transport/objects/objects.h"
#include "simulator/transport/rules/message.h"

/* Where InfiniBand's transport and iWARP's part ways. The functions run with the send lock held. */
struct qp_protocol {
	uint8_t sink_rights;   /* that the buffers of a read need */
	bool provider_flushes; /* the adapter writes no CQE for a request that has failed */
	/* TCP repeats what is lost, nothing is NAKed, and each segment of a write stands alone. */
	bool is_stream;

	/* Optional, and without any lock: ibv_modify_qp() in place of InfiniBand's state machine.
	 */
	int (*modify)(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
	/* Optional: further local checks, which fail the request if they return false. */
	bool (*may_send)(struct qp *qp, const struct send_request *request);
	/* The oldest request did not get through. Returns true to send it again at once. */
	bool (*recover)(struct qp *qp, const struct send_request *request,
			const struct reply *reply);
	/* Reports the oldest request's failure, and takes the QP out of service. */
	void (*fail_send)(struct qp *qp, const struct send_request *request,
			  enum ibv_wc_status status, enum diag_rule rule, const char *cause);
	/* Does all that the error states call for. */
	void (*flush)(struct qp *qp);
	/* Optional, with both locks held. */
	void (*destroy)(struct qp *qp);
	/* Any process, with the receive lock held: the event of a responder that fails. */
	enum ibv_event_type (*failure_event)(const struct request_header *header,
					     enum verdict verdict);
};

extern const struct qp_protocol infiniband_qp_protocol, iwarp_qp_protocol;

struct transition {
	enum ibv_qp_state from, to;
	unsigned int required, optional; /* enum ibv_qp_attr_mask */
};

/* For a type whose states are not those of the specification. Each change needs IBV_QP_STATE. */
struct state_machine {
	const struct transition *transitions;
	size_t count;
	bool can_stop;	      /* it goes to RESET and ERR as others do */
	const char *sequence; /* for a finding: how to go through the states */
	/* If not 0, it answers a query for no more than these, and only in RTR. */
	unsigned int queryable;
};

struct qp_type {
	const char *name;
	enum ibv_qp_type verbs_type;
	const struct qp_protocol *protocol;
	const struct link_ops *link; /* after a reset */

	bool reliable;
	bool datagram; /* each request has its own address and one packet, and a receive a GRH */
	/* It has no one peer. Each request names a responder, which serves any requester. */
	bool is_dynamic;
	const struct state_machine *states; /* NULL for the usual ones */

	/* As a requester. Local operations have bits too. */
	unsigned int operations; /* a bit for each enum operation */
	bool has_immediate, has_invalidate;
	const char *unsupported; /* explains a request that needs more */
	bool may_use_express;

	/* As a responder. */
	enum ibv_qp_type requester_type; /* 0 if it is none */
	bool raises_comm_est;
	bool request_names_srq;
};

extern const struct qp_type qp_types[QP_TYPES];

/* The row for a new QP of that enum ibv_qp_type, or QPT_*, on that adapter. */
enum qp_type_row qp_type_row_of(const struct fabric_adapter *adapter, unsigned int verbs_type);

static inline const struct qp_type *qp_type_of(const struct qp_state *qp)
{
	return &qp_types[qp->row];
}

static inline const struct qp_protocol *protocol_of(const struct qp_state *qp)
{
	return qp_type_of(qp)->protocol;
}

static inline bool requests_have_addresses(const struct qp_state *qp)
{
	return qp_type_of(qp)->datagram || qp_type_of(qp)->is_dynamic;
}

/* The path of a request: its own, or the QP's. */
static inline const struct ibv_ah_attr *request_path(const struct qp_state *qp,
						     const struct send_request *request)
{
	return requests_have_addresses(qp) ? &request->datagram.path : &qp->attr.ah_attr;
}

static inline uint32_t request_peer_qpn(const struct qp_state *qp,
					const struct send_request *request)
{
	return requests_have_addresses(qp) ? request->datagram.qpn : qp->attr.dest_qp_num;
}
