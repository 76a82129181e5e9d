// SPDX-License-Identifier: MIT
/* What the files that carry the transport over RoCEv2 share. */
#pragma once

#include <arpa/inet.h>

#include "simulator/transport/internal.h"
#include "simulator/wire/roce_batch.h"

/* A packet whose form and ICRC are right. */
struct roce_input {
	struct roce_packet packet;
	unsigned int traits;
	struct roce_envelope envelope;
	struct fabric_port *port;
};

#define ADDRESS_TEXT(address) \
	inet_ntop(AF_INET, &(address), (char[INET_ADDRSTRLEN]){ 0 }, INET_ADDRSTRLEN)

static inline struct fabric_port *qp_port(const struct qp *qp)
{
	return &qp->context->adapter->ports[qp->state->attr.port_num == 2];
}

static inline struct in_addr path_address(const struct ibv_ah_attr *path)
{
	struct in_addr address;

	memcpy(&address, &path->grh.dgid.raw[12], sizeof(address));
	return address;
}

/* Only entry 0 of a P_Key table names a partition. */
static inline uint16_t pkey_of(const struct qp *qp)
{
	return qp->state->attr.pkey_index ? 0 : DEFAULT_PKEY;
}

static inline bool is_armed(const struct qp *qp)
{
	return qp->state->attr.path_mig_state != IBV_MIG_MIGRATED;
}

/* Without the MSN, which the receive lock guards. */
static inline struct roce_packet roce_answer_of(const struct qp *qp, enum roce_kind kind,
						uint32_t psn, uint8_t syndrome)
{
	return (struct roce_packet){ .opcode = (uint8_t)roce_service_of(qp->state->type) | kind,
				     .armed = is_armed(qp),
				     .pkey = pkey_of(qp),
				     .qpn = qp->state->attr.dest_qp_num,
				     .psn = psn & PSN_MASK,
				     .syndrome = syndrome };
}

/* A limited member of the default partition may talk to us, who are full members. */
static inline bool pkey_is_ours(uint16_t pkey)
{
	return (pkey | 0x8000) == DEFAULT_PKEY;
}

/* roce_port.c: how the socket hands over packets. */
extern const struct roce_receiver roce_receiver;

/* Takes a batch from a pool. roce_end() sends it, gives it back, and returns its error. */
struct roce_batch *roce_begin(const struct ibv_ah_attr *path);
int roce_end(struct roce_batch *batch);
/* Commits the packet and counts it, unless a fault takes it. */
void roce_emit(const struct qp *qp, struct roce_batch *batch, const struct roce_packet *packet);

/* roce_debt.c. With both locks held: returns true if the ACK that is due is now owed instead. */
bool debt_incur(struct qp *qp);
/* With the send lock held. The first is told when a request starts on an idle QP. */
void debt_note_answer(struct roce_flow *flow, uint64_t now);
void debt_pay(struct qp *qp, struct roce_batch *batch);
/* With no QP's lock held, when no more packets are at hand. */
void debt_review(bool after_packets);
bool debt_is_open(void);
void debt_finish(void);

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
