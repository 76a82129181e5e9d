// SPDX-License-Identifier: MIT
/*
 * RC connections over InfiniBand for tests that manage their own processes and descriptors, and so
 * cannot use the harness. Any failure ends the process with a message.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define ENDPOINT_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

#define REQUIRE(condition) \
	((condition) ? (void)0 : requirement_failed(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) void requirement_failed(const char *file, int line, const char *text);

/* An open device, with one CQ for all its queue pairs. */
struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	uint16_t lid;
};

/* Registered bytes, of this process or a peer. */
struct extent {
	uint64_t address;
	uint32_t length;
	uint32_t key;
};

void endpoint_open(struct endpoint *endpoint);
void endpoint_close(const struct endpoint *endpoint);
struct ibv_mr *endpoint_register(const struct endpoint *endpoint, void *start, size_t length);
struct ibv_qp *endpoint_create_qp(const struct endpoint *endpoint);
void endpoint_connect(struct ibv_qp *qp, uint16_t lid, uint32_t qpn);
/* Makes a QP and connects it. The process at the socket's other end makes the same call. */
struct ibv_qp *endpoint_meet(const struct endpoint *endpoint, int socket);

void endpoint_post_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct extent local,
			struct extent remote);
void endpoint_post_recv(struct ibv_qp *qp, struct extent local);
/* Sleeps on the completion channel until one request has succeeded. */
void endpoint_complete(const struct endpoint *endpoint);

/* Whole messages on a stream socket. Receiving gives false once the other end has closed. */
void socket_send(int socket, const void *message, size_t size);
bool socket_receive(int socket, void *message, size_t size);
void socket_swap(int socket, const void *mine, void *theirs, size_t size);

/* The child is killed when its parent ends. */
pid_t child_start(void);
void child_expect_success(pid_t child);
