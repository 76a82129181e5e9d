// SPDX-License-Identifier: MIT
/* One end of a scenario: its open device, its objects and its side channel to the other ends. */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_ENDS 8
#define END_PORT 1
#define END_BUFFER_SIZE (128 * 1024)
#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE)

struct end {
	const struct scenario *scenario;
	unsigned index;
	bool active;			  /* end 0, which connects and sends first */
	unsigned peer;			  /* 1 for end 0, and 0 for the others */
	struct in_addr address[MAX_ENDS]; /* of each end's host */

	/* The rest is unset in a bare scenario. */
	struct ibv_context *context;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	union ibv_gid gid; /* on Ethernet, the one of the host's address */
	int gid_index;
	struct ibv_pd *pd;
	uint8_t *buffer;   /* END_BUFFER_SIZE bytes */
	struct ibv_mr *mr; /* the buffer, with ACCESS_ALL */

	struct end_state *state; /* the harness's own */
};

/* What a peer needs to reach a region. */
struct remote {
	uint64_t addr;
	uint32_t rkey;
};

/* The side channel, which does not pass through the adapter. */

/* Returns once every living end has called it. */
void end_sync(struct end *e);
/* Trades `size` bytes with a peer, which makes the same call. */
void end_swap(struct end *e, unsigned peer, const void *mine, void *theirs, size_t size);
uint64_t end_swap_number(struct end *e, uint64_t mine);
struct remote end_swap_region(struct end *e, const struct ibv_mr *mr);
/* Ends this process with SIGKILL. The scenario needs `.apart = LAYOUT_PROCESSES`. */
__attribute__((noreturn)) void end_die(struct end *e);
/* Returns once a peer that calls end_die() is gone. The scenario then goes on without it. */
void end_await_death(struct end *e, unsigned peer);

/* Objects, which the harness destroys in reverse order when all ends have finished. */

uint8_t *end_memory(struct end *e, size_t size); /* whole pages of POISON */
struct ibv_pd *end_pd(struct end *e);
struct ibv_mr *end_mr(struct end *e, struct ibv_pd *pd, void *addr, size_t length, unsigned access);
struct ibv_comp_channel *end_channel(struct end *e);
struct ibv_cq *end_cq(struct end *e, int depth, struct ibv_comp_channel *channel);
struct ibv_srq *end_srq(struct end *e, uint32_t depth, uint32_t sges);
struct ibv_ah *end_ah(struct end *e, struct ibv_ah_attr attr);
/* Adds an object of any other kind. The function must give 0. */
void end_defer(struct end *e, int (*destroy)(void *object), void *object);
/* Destroys one of these objects, or a link, ahead of time. */
void end_release(struct end *e, void *object);

struct ibv_sge end_sge(const struct end *e, size_t offset, uint32_t length);

/* Events, all acknowledged at once. */

/* Waits for an asynchronous event on a QP, CQ or SRQ (NULL: the port or device), in any order. */
void expect_async(struct end *e, enum ibv_event_type type, const void *object);
/* The same without waiting; says whether there was one. */
bool take_async(struct end *e, enum ibv_event_type type, const void *object);
void expect_no_async(struct end *e);
/* Lets the scenario finish with completions and events that it has not looked at. */
void allow_leftovers(struct end *e);

void expect_cq_event(struct ibv_cq *cq);
void expect_no_cq_event(const struct ibv_comp_channel *channel);
