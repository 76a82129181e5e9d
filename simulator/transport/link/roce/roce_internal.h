// SPDX-License-Identifier: MIT
/* What the files that carry the transport over RoCEv2 share. */
#pragma once

#include <arpa/inet.h>

#include "simulator/transport/faults.h"
#include "simulator/transport/link/roce/roce.h"
#include "simulator/transport/packets/infiniband.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"
#include "simulator/wire/roce/roce_batch.h"

/*
 * A connected QP's link state. Positions count packets from the first one of the oldest request,
 * and acked <= next <= sent.
 */
struct roce_flow {
	/* The requester's, guarded by the send lock. */
	uint32_t acked;
	uint32_t next;	     /* to be sent, or sent again */
	uint32_t sent;	     /* past the farthest that ever was */
	uint32_t next_start; /* where the request that `next` lies in begins */
	uint32_t cwnd;	     /* how far `next` may run ahead; 0 until the first packet */
	uint32_t growth;     /* packets acknowledged since cwnd last changed */
	bool has_lost;
	bool recovering; /* it has gone back, and nothing has been acknowledged since */
	bool timing;	 /* the QP's timer runs for the next probe */
	uint8_t probes;
	uint32_t refused_psn; /* 1 + a PSN that the peer wants, and that we have never had */
	int send_error;
	struct roce_batch *batch; /* while requests are being sent */
	uint64_t quiet_since;

	/* A delayed acknowledgement, guarded by the send lock too. */
	bool has_delayed_ack;
	int quick_answers;
	uint32_t delayed_psn, delayed_msn;
	uint64_t asked_at;

	/* The responder's, guarded by the receive lock. */
	bool has_refused; /* one NAK is enough until the expected packet comes */
};

static inline struct roce_flow *flow_of(const struct qp *qp)
{
	return qp->link_state;
}

/* A packet whose form and ICRC are right. */
struct roce_input {
	struct roce_packet packet;
	unsigned int traits;
	struct roce_envelope envelope;
	struct fabric_port *port;
};

#define ADDRESS_TEXT(address) \
	inet_ntop(AF_INET, &(address), (char[INET_ADDRSTRLEN]){ 0 }, INET_ADDRSTRLEN)

static inline struct in_addr path_address(const struct ibv_ah_attr *path)
{
	struct in_addr address;

	memcpy(&address, &path->grh.dgid.raw[12], sizeof(address));
	return address;
}

/* A limited member of the default partition may talk to us, who are full members. */
static inline bool pkey_is_ours(uint16_t pkey)
{
	return (pkey | 0x8000) == DEFAULT_PKEY;
}

/* roce_port.c: how the socket hands over packets. */
extern const struct roce_receiver roce_receiver;

/* For the table of links. */
void roce_stop(struct qp *qp);
void roce_at_exit(void);
void roce_finish(void);

/* Takes a batch from a pool. roce_end() sends it, gives it back, and returns its error. */
struct roce_batch *roce_begin(const struct ibv_ah_attr *path);
int roce_end(struct roce_batch *batch);
/* Commits the packet and counts it, unless a fault takes it. */
void roce_emit(const struct qp *qp, struct roce_batch *batch, const struct roce_packet *packet);

/* roce_delayed_ack.c. With both locks held: returns true if the ACK that is due can wait. */
bool ack_delay(struct qp *qp);
/* With the send lock held. The first is told when a request starts on an idle QP. */
void ack_note_answer(struct roce_flow *flow, uint64_t now);
void ack_send_delayed(struct qp *qp, struct roce_batch *batch);
/* With no QP's lock held, when no more packets are at hand. */
void ack_review_delayed(bool after_packets);
bool ack_is_delayed(void);
void acks_finish(void);

/* roce_groups.c */
void roce_groups_finish(void);

/* roce_requester.c: with the send lock held. qp_run() follows the last packet at hand. */
void roce_take_response(struct qp *qp, const struct roce_input *input);

/* roce_responder.c: with both locks held, and roce_answer() follows the last packet at hand. */
struct roce_answers {
	struct roce_batch *batch; /* NULL until there is one */
	bool ack_is_due;
	unsigned int requests;
};

void roce_take_request(struct qp *qp, const struct roce_input *input, struct roce_answers *answers);
void roce_answer(struct qp *qp, struct roce_answers *answers);
