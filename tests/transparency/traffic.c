// SPDX-License-Identifier: MIT
/*
 * Steps that register memory and move bytes: within the program, and to and from a peer's buffer.
 * Without RDMA, registering does nothing, that buffer is the program's own, and memcpy() does all.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "tests/transparency/program.h"

enum {
	PEER_BYTES = 128 << 10
};

struct region {
	const struct area *area; /* NULL unless it may be used */
	struct range range;
	struct ibv_mr *mr;
};

/* Asks the peer to post a request, or else a receive. It answers once that has completed. */
struct order {
	bool receive;
	enum ibv_wr_opcode opcode;
	struct extent own, other;
};

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

static bool rdma;
static struct endpoint endpoint;
static struct ibv_qp *loopback;
static struct region regions[REGIONS];

static uint8_t peer_buffer[PEER_BYTES];
static struct {
	pid_t pid;
	int socket;
	struct ibv_qp *qp;
	uint32_t key;
} peer;

static void serve(int socket)
{
	struct order order;
	struct ibv_qp *qp;

	endpoint_open(&endpoint);
	qp = endpoint_meet(&endpoint, socket);
	socket_send(socket, &endpoint_register(&endpoint, peer_buffer, PEER_BYTES)->rkey,
		    sizeof(peer.key));
	while (socket_receive(socket, &order, sizeof(order))) {
		if (order.receive)
			endpoint_post_recv(qp, order.own);
		else
			endpoint_post_send(qp, order.opcode, order.own, order.other);
		endpoint_complete(&endpoint);
		socket_send(socket, "", 1);
	}
}

void traffic_start(bool with_rdma)
{
	int sockets[2];

	fill_randomly((struct range){ peer_buffer, PEER_BYTES });
	rdma = with_rdma;
	if (!rdma)
		return;
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	peer.pid = child_start();
	REQUIRE(!close(sockets[!peer.pid ? 0 : 1]));
	if (!peer.pid) {
		serve(sockets[1]);
		_exit(EXIT_SUCCESS);
	}
	peer.socket = keep_descriptor(sockets[0]);
	endpoint_open(&endpoint);
	keep_descriptor(endpoint.context->cmd_fd);
	keep_descriptor(endpoint.context->async_fd);
	keep_descriptor(endpoint.channel->fd);
	loopback = endpoint_create_qp(&endpoint);
	endpoint_connect(loopback, endpoint.lid, loopback->qp_num);
	peer.qp = endpoint_meet(&endpoint, peer.socket);
	REQUIRE(socket_receive(peer.socket, &peer.key, sizeof(peer.key)));
}

void retire_regions(const struct area *area)
{
	for (size_t i = 0; i < REGIONS; i++) {
		if (regions[i].area == area)
			regions[i].area = NULL;
	}
}

static void deregister(struct region *region)
{
	if (region->mr)
		REQUIRE(!ibv_dereg_mr(region->mr));
	*region = (struct region){ 0 };
}

void step_deregister(void)
{
	deregister(&regions[random_below(REGIONS)]);
}

void step_register(void)
{
	struct region *region = &regions[random_below(REGIONS)];
	const struct area *area = random_area();

	deregister(region);
	region->area = area;
	region->range = random_part((struct range){ area->start, area->length });
	observe("  %zu bytes at %td in area %td", region->range.length,
		region->range.start - area->start, area - areas);
	if (rdma)
		region->mr =
			endpoint_register(&endpoint, region->range.start, region->range.length);
}

/* Bytes of the region that nothing else is using. There may be none. */
static struct range usable_part(const struct region *region)
{
	uint8_t *start, *end;

	if (!region->area)
		return (struct range){ 0 };
	start = MAX(region->range.start, quiet_bytes(region->area).start);
	end = region->range.start + region->range.length;
	return start < end ? random_part((struct range){ start, end - start })
			   : (struct range){ 0 };
}

static struct extent extent_of(const uint8_t *start, size_t length, uint32_t key)
{
	return (struct extent){ (uintptr_t)start, length, key };
}

/* A read is posted by the side that gets the bytes. */
static void post(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct extent to, struct extent from)
{
	if (opcode == IBV_WR_RDMA_READ)
		endpoint_post_send(qp, opcode, to, from);
	else
		endpoint_post_send(qp, opcode, from, to);
	endpoint_complete(&endpoint);
}

static void loop_back(enum ibv_wr_opcode opcode, struct extent to, struct extent from)
{
	if (opcode == IBV_WR_SEND)
		endpoint_post_recv(loopback, to);
	post(loopback, opcode, to, from);
	if (opcode == IBV_WR_SEND)
		endpoint_complete(&endpoint);
}

void step_loopback(void)
{
	const struct region *target = &regions[random_below(REGIONS)];
	const struct region *source = &regions[random_below(REGIONS)];
	const enum ibv_wr_opcode opcode = opcodes[random_below(COUNT_OF(opcodes))];
	const struct range to = usable_part(target), from = usable_part(source);
	const size_t length = MIN(to.length, from.length);
	/* A region in heavy use must be treated no differently. */
	size_t repeats = random_below(8) ? 1 : 100;

	if (!length || target->area == source->area)
		return;
	observe("  opcode %d moves %zu bytes", opcode, length);
	if (!rdma)
		memcpy(to.start, from.start, length);
	while (rdma && repeats--)
		loop_back(opcode, extent_of(to.start, length, target->mr->lkey),
			  extent_of(from.start, length, source->mr->lkey));
}

static void give_order(struct order order)
{
	socket_send(peer.socket, &order, sizeof(order));
}

static void await_answer(void)
{
	char answer;

	REQUIRE(socket_receive(peer.socket, &answer, 1));
}

static void push(enum ibv_wr_opcode opcode, struct extent ours, struct extent theirs)
{
	if (opcode != IBV_WR_RDMA_WRITE)
		give_order((struct order){ opcode == IBV_WR_SEND, opcode, theirs, ours });
	if (opcode != IBV_WR_RDMA_READ)
		post(peer.qp, opcode, theirs, ours);
	if (opcode != IBV_WR_RDMA_WRITE)
		await_answer();
}

static void pull(enum ibv_wr_opcode opcode, struct extent ours, struct extent theirs)
{
	if (opcode == IBV_WR_RDMA_READ) {
		post(peer.qp, opcode, ours, theirs);
		return;
	}
	if (opcode == IBV_WR_SEND)
		endpoint_post_recv(peer.qp, ours);
	give_order((struct order){ false, opcode, theirs, ours });
	if (opcode == IBV_WR_SEND)
		endpoint_complete(&endpoint);
	await_answer();
}

void step_with_peer(void)
{
	const struct region *region = &regions[random_below(REGIONS)];
	const enum ibv_wr_opcode opcode = opcodes[random_below(COUNT_OF(opcodes))];
	const bool outward = random_below(2);
	const struct range ours = usable_part(region);
	const struct range theirs = random_part((struct range){ peer_buffer, PEER_BYTES });
	const size_t length = MIN(ours.length, theirs.length);

	if (!length)
		return;
	observe("  opcode %d moves %zu bytes %s", opcode, length, outward ? "out" : "in");
	if (rdma)
		(outward ? push : pull)(opcode, extent_of(ours.start, length, region->mr->lkey),
					extent_of(theirs.start, length, peer.key));
	else if (outward)
		memcpy(theirs.start, ours.start, length);
	else
		memcpy(ours.start, theirs.start, length);
}

void traffic_finish(void)
{
	if (rdma) {
		struct ibv_mr *mr = endpoint_register(&endpoint, peer_buffer, PEER_BYTES);

		pull(IBV_WR_RDMA_READ, extent_of(peer_buffer, PEER_BYTES, mr->lkey),
		     extent_of(peer_buffer, PEER_BYTES, peer.key));
		REQUIRE(!ibv_dereg_mr(mr));
		REQUIRE(!shutdown(peer.socket, SHUT_WR));
		child_expect_success(peer.pid);
	}
	observe("the peer holds %016" PRIx64, hash_of((struct range){ peer_buffer, PEER_BYTES }));
	for (size_t i = 0; i < REGIONS; i++)
		deregister(&regions[i]);
	if (rdma) {
		REQUIRE(!ibv_destroy_qp(loopback) && !ibv_destroy_qp(peer.qp));
		endpoint_close(&endpoint);
	}
}
