// SPDX-License-Identifier: MIT
/*
 * What the two ends of a connection tell each other, and the links that carry it. A link delivers
 * each message once and in order, so repeating a lost one is its business and not the ids'.
 */
#pragma once

#include "simulator/kernel/cm/address/endpoint.h"

/* After <netinet/in.h>, whose structures Linux's headers would declare again. */
#include <rdma/rdma_user_cm.h>

enum cm_message_type {
	/* InfiniBand and RoCE, connected */
	MESSAGE_REQ,
	MESSAGE_MRA,
	MESSAGE_REP,
	MESSAGE_RTU,
	MESSAGE_DREQ,
	MESSAGE_DREP,
	/* InfiniBand and RoCE, datagram */
	MESSAGE_SIDR_REQ,
	MESSAGE_SIDR_REP,
	/* iWARP */
	MESSAGE_MPA_REQUEST,
	MESSAGE_MPA_REPLY,
	MESSAGE_CLOSE,
	MESSAGE_RESET,
	/* All: a REJ, a SIDR_REP with an error, or an MPA reply with the reject flag. */
	MESSAGE_REJ,
	/* These come from this end: the link has found the peer dead, or a deadline has passed. */
	MESSAGE_GONE,
	MESSAGE_TIMEOUT,
};

/* InfiniBand's numbers, which the other protocols translate. */
enum reject_reason {
	REJECT_NO_RESOURCES = 3,
	REJECT_TIMEOUT = 4,
	REJECT_NO_LISTENER = 8,
	REJECT_STALE = 10,
	REJECT_CONSUMER = 28,
	REJECT_ECE = 35,
};

/* What one end says about its QP. */
struct qp_offer {
	uint32_t qpn;
	uint32_t psn;
	uint32_t qkey;
	uint8_t responder_resources;
	uint8_t initiator_depth;
	uint8_t flow_control;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	uint8_t srq;
	uint8_t data_length; /* of the request or reply that made the offer */
	struct rdma_ucm_ece ece;
};

/*
 * The connection, as the message's sender sees it. Only a request takes this across a wire; in the
 * other messages it is there for captures.
 */
struct cm_request {
	union endpoint source;
	union endpoint destination;
	uint16_t source_port; /* port_index(), or 0 for a peer outside the fabric */
	uint16_t destination_port;
	uint16_t port_space;
	uint8_t qp_type;
	struct ib_user_path_rec path;
	uint32_t caller;	/* the name of the active id */
	struct qp_offer theirs; /* once it is known */
};

struct cm_message {
	uint8_t type; /* enum cm_message_type */
	uint8_t data_length;
	uint16_t reason;
	/* The ids' names. The active side knows its peer's only once that has answered. */
	uint32_t from;
	uint32_t to;
	struct qp_offer offer;
	struct cm_request request;
	uint8_t data[RDMA_MAX_PRIVATE_DATA];
};

/* Where the other end is. */
struct cm_peer {
	const struct cm_link *link;
	process_id process;  /* within the fabric */
	uint32_t connection; /* outside it, with a meaning that the link gives it */
};

struct cm_id;

/* All are called with cm_mutex held, and none calls cm_receive() itself. */
struct cm_link {
	/* Finds the listener and completes *peer. If there is none, a MESSAGE_REJ comes back. */
	void (*request)(struct cm_peer *peer, const struct cm_message *message);
	void (*send)(const struct cm_peer *peer, const struct cm_message *message);
	/* If the peer is dead, the id of this name gets MESSAGE_GONE after its last message. */
	void (*probe)(const struct cm_peer *peer, uint32_t name);

	/* The rest may be NULL, and so may probe. Failures have been reported. */

	/* Whether a message of the id of this name still waits for a peer that is stopped. */
	bool (*is_unread)(const struct cm_peer *peer, uint32_t name);
	/* Before a request: takes what the link needs for it, and may complete id->peer. */
	int (*prepare)(struct cm_id *id);
	/* Lets requests from outside the fabric reach the listener too. */
	int (*listen)(struct cm_id *id);
	/* The id, whose peer.link this is, is being destroyed and has sent its last message. */
	void (*release)(struct cm_id *id);
};

/* How a link hands over a message, with cm_mutex held. A request is addressed to a listener. */
void cm_receive(const struct cm_peer *sender, const struct cm_message *message);

/* The link between the processes of a fabric. */
extern const struct cm_link local_link;

/* Shows a message of that link in the captures of its two processes. */
void cm_capture(process_id addressee, const struct cm_message *message);

/* Makes the refusal with which a request is answered before it has an id. */
struct cm_message cm_refusal(const struct cm_message *request, enum reject_reason reason);

/* Calls cm_receive() for all that has come. */
void local_link_deliver(void);
void local_link_after_fork(void);
