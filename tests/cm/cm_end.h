// SPDX-License-Identifier: MIT
/* One end's use of librdmacm. The active end is the client, and the other is the server. */
#pragma once

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "tests/support/harness.h"

#define SERVICE_PORT 7471
#define RESOLVE_MS 2000

/* Fails unless the call gives -1 with that errno. */
#define FAILS(call, error)                      \
	do {                                    \
		errno = 0;                      \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

union address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_storage storage;
};

/* A copy of an event that has been acknowledged. */
struct seen {
	struct rdma_cm_event event;
	uint8_t data[256];
	uint8_t length;
};

struct cm_end {
	struct end *end;
	bool iwarp;
	enum rdma_port_space space;
	union address server; /* the server's host and SERVICE_PORT, unless a test changes it */
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *id;
	struct ibv_cq *cq;
	struct ibv_mr *mr;	      /* the end's buffer */
	struct rdma_conn_param param; /* for its connect or accept */
	struct seen seen;	      /* the last event */
};

/* The harness destroys the cm_end, with whatever it then holds. UD scenarios get RDMA_PS_UDP. */
struct cm_end *cm_end_open(struct end *e);

union address address_of(const char *text, uint16_t port);
void check_address(const struct sockaddr *address, const char *text);

struct rdma_cm_id *new_id(const struct cm_end *cm);
void drop_id(struct cm_end *cm);
void add_qp(struct cm_end *cm, struct rdma_cm_id *id);
enum ibv_qp_state qp_state(const struct cm_end *cm);

/* Waits for an event, and leaves it queued. */
void await_event(const struct cm_end *cm);
const struct seen *next_event(struct cm_end *cm);
const struct seen *expect_event(struct cm_end *cm, enum rdma_cm_event_type type, int status);
void expect_no_event(const struct cm_end *cm);

/* Checks the last event's private data: a pattern, then on InfiniBand zeros up to `padded`. */
void check_data(const struct cm_end *cm, size_t length, size_t padded);
/* Gives cm->param a pattern of private data. */
void offer_data(struct cm_end *cm, size_t length);

/* The steps of connecting. Each starts where the one before it ends, and both ends call them. */

/* The server listens, and the client has a route and a QP. */
void cm_end_prepare(struct cm_end *cm);
/* The client has asked, and the server has the request's id and a QP. */
void cm_end_request(struct cm_end *cm);
/* Both have seen ESTABLISHED. */
void cm_end_establish(struct cm_end *cm);
/* All three, on a new cm_end. */
struct cm_end *cm_end_connected(struct end *e);

/* One end's part of the first step. */
void cm_end_listen(struct cm_end *cm, int backlog);
void cm_end_resolve(struct cm_end *cm, struct rdma_cm_id *id);

/* Traffic on cm->id, in the end's buffer. */

void cm_end_receive(const struct cm_end *cm, size_t offset, uint32_t length);
/* Gives the result of ibv_post_send(). The request needs only its opcode and destination. */
int cm_end_post(const struct cm_end *cm, struct ibv_send_wr wr, uint32_t length);
/* A checked message from the client, and one back. Both ends call it. */
void cm_end_talk(struct cm_end *cm);
