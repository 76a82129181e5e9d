// SPDX-License-Identifier: MIT
/* A link is a queue pair and its partner on another end, with the traffic between the two. */
#pragma once

#include "tests/support/end.h"

#define GRH_SIZE 40
#define LINK_QKEY 0x11223344
#define RNR_FOREVER 7

struct link_options {
	enum ibv_qp_type type;
	unsigned peer;
	struct ibv_pd *pd;
	struct ibv_cq *send_cq, *recv_cq; /* NULL: a new one that fits the queue */
	struct ibv_comp_channel *channel; /* for those new ones */
	struct ibv_srq *srq;
	uint32_t send_depth, recv_depth, send_sges, recv_sges, inline_size;
	bool signal_all;
	/* If set, makes the queue pair in place of ibv_create_qp(). */
	struct ibv_qp *(*create)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);

	unsigned access;
	uint8_t rd_atomic;
	/* iWARP has none of the following. */
	enum ibv_mtu mtu;
	uint32_t psn; /* of the first packet that this end sends */
	uint32_t qkey;
	uint8_t timeout, retries, rnr_retries, rnr_timer;
	bool global; /* use a GRH even where the port needs none */
};

/* What the two sides of a link tell each other. */
struct link_address {
	union ibv_gid gid;
	struct remote buffer;
	uint32_t qpn, psn;
	uint16_t lid;
};

struct link {
	struct end *end;
	struct link_options options;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap; /* as granted */
	struct ibv_cq *send_cq, *recv_cq;
	struct link_address remote;
	struct ibv_ah *ah; /* UD: the partner, once connected */
	uint32_t header;   /* bytes of a receive buffer before the payload: GRH_SIZE on UD */
	struct iwarp_connection *iwarp;
};

/* The defaults, with any fields that the caller names: LINK_OPEN(e, .rnr_retries = 0). */
#define LINK_OPTIONS(e, ...)                                          \
	((struct link_options){ .type = (e)->scenario->type,          \
				.peer = (e)->peer,                    \
				.pd = (e)->pd,                        \
				.send_depth = 16,                     \
				.recv_depth = 16,                     \
				.send_sges = 1,                       \
				.recv_sges = 1,                       \
				.access = ACCESS_REMOTE,              \
				.rd_atomic = 4,                       \
				.mtu = (e)->port.active_mtu,          \
				.psn = 0x1234 + 0x10000 * (e)->index, \
				.qkey = LINK_QKEY,                    \
				.timeout = 16,                        \
				.retries = 7,                         \
				.rnr_retries = RNR_FOREVER,           \
				.rnr_timer = 8,                       \
				__VA_ARGS__ })
#define LINK_CREATE(e, ...) link_create(e, LINK_OPTIONS(e, __VA_ARGS__))
#define LINK_OPEN(e, ...) link_connect(LINK_CREATE(e, __VA_ARGS__))

/* Makes a queue pair in RESET and trades addresses. Both sides call it. */
struct link *link_create(struct end *e, struct link_options options);
/* Returns once both sides are in RTS; on iWARP it goes through librdmacm. Both sides call it. */
struct link *link_connect(struct link *link);

/* The steps of that, for tests of the steps. */

struct ibv_ah_attr link_path(const struct link *link);
/* Fills in the usual attributes for entering a state, and gives the mask of those required. */
int link_attributes(const struct link *link, enum ibv_qp_state state, struct ibv_qp_attr *attr);
void link_move(struct link *link, enum ibv_qp_state state);
/* Moves from RESET through each state up to INIT, RTR or RTS. */
void link_raise(struct link *link, enum ibv_qp_state state);
enum ibv_qp_state link_state(const struct link *link);
/* Waits for the state, if the adapter can be asked for it. */
void expect_state(const struct link *link, enum ibv_qp_state state);

/* Posting. Each of these must succeed. */

/* A signalled request addressed to the partner, and to the start of its end's buffer. */
struct ibv_send_wr link_request(const struct link *link, enum ibv_wr_opcode opcode, uint64_t id,
				struct ibv_sge *sges, int count);
/* Points an RDMA or atomic request at other memory. */
void aim_request(struct ibv_send_wr *wr, uint64_t addr, uint32_t rkey);
void post_request(struct link *link, struct ibv_send_wr *wr);
/* One signalled request on the end's buffer. A remote address has the same offset. */
void post_op(struct link *link, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
	     uint32_t length);
/* A receive, on the SRQ if there is one. */
void post_recv_list(struct link *link, uint64_t id, struct ibv_sge *sges, int count);
/* A receive on the end's buffer, for link->header bytes and then `length` more. */
void post_recv(struct link *link, uint64_t id, size_t offset, uint32_t length);

/* Completions. */

struct ibv_wc next_wc(struct ibv_cq *cq);
struct ibv_wc expect_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
struct ibv_wc expect_sent(struct link *link, uint64_t id, enum ibv_wr_opcode opcode);
struct ibv_wc expect_received(struct link *link, uint64_t id, uint32_t length);
void expect_no_wc(struct ibv_cq *cq);

/* Sends one checked message from the active end to its peer. Both sides call it. */
void link_prove(struct link *link);

bool opcode_is_atomic(enum ibv_wr_opcode opcode);
bool opcode_has_immediate(enum ibv_wr_opcode opcode);
bool opcode_is_send(enum ibv_wr_opcode opcode);
/* Whether the responder needs a receive for it. */
bool opcode_takes_receive(enum ibv_wr_opcode opcode);
uint32_t mtu_bytes(enum ibv_mtu mtu);
