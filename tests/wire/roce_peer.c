// SPDX-License-Identifier: MIT
/*
 * mlx4-roce against a scripted peer on a plain socket, packet by packet: losses, repeats, and what
 * a sound adapter never sends. End 0 is softhca. End 1 leaves its own QP in RESET, and speaks for
 * it.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "simulator/wire/crc.h"
#include "simulator/wire/roce/roce_packet.h"
#include "tests/support/harness.h"

enum {
	MTU = 256,
	PSN_MASK = 0xffffff,
	/* Both sides start here, so that every script crosses the wrap. */
	FIRST_PSN = PSN_MASK - 1,
	SEED = 9,
};

struct peer {
	struct end *end;
	struct link *link;
	int socket;
	struct roce_envelope envelope;
	uint8_t pattern[END_BUFFER_SIZE];
	uint8_t bytes[ROCE_MAX_PACKET];
};

static int peer_close(void *object)
{
	struct peer *peer = object;
	const int error = peer->end->active ? 0 : close(peer->socket);

	free(peer);
	return error;
}

static struct sockaddr_in roce_address(const struct end *e, unsigned index)
{
	return (struct sockaddr_in){ AF_INET, htons(ROCE_UDP_PORT), e->address[index], { 0 } };
}

/* Without retries, softhca repeats only what the script makes it repeat. */
static struct peer *peer_open(struct end *e, uint8_t retries)
{
	const struct sockaddr_in own = roce_address(e, 1);
	struct peer *peer = MUST(calloc(1, sizeof(*peer)));

	peer->end = e;
	peer->link = LINK_CREATE(e, .mtu = IBV_MTU_256, .psn = FIRST_PSN, .rd_atomic = 2,
				 .timeout = 24, .retries = retries);
	if (e->active) {
		link_raise(peer->link, IBV_QPS_RTS);
	} else {
		OK(crc_load());
		fill_pattern(peer->pattern, sizeof(peer->pattern), SEED);
		peer->envelope = (struct roce_envelope){ .source = e->address[1],
							 .destination = e->address[0],
							 .source_port = own.sin_port };
		peer->socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		OK(bind(peer->socket, (const struct sockaddr *)&own, sizeof(own)));
	}
	end_defer(e, peer_close, peer);
	return peer;
}

/* A script counts PSNs from 0, and gives addresses as offsets in softhca's buffer. */
static size_t build(struct peer *peer, struct roce_packet packet)
{
	const size_t size = roce_packet_size(&packet);

	packet.qpn = packet.qpn ?: peer->link->remote.qpn;
	packet.pkey = packet.pkey ?: 0xffff;
	packet.psn = (FIRST_PSN + packet.psn) & PSN_MASK;
	packet.address += peer->link->remote.buffer.addr;
	packet.rkey = peer->link->remote.buffer.rkey;
	packet.ack_request = roce_traits(packet.opcode) & ROCE_LAST;
	memcpy(roce_encode(peer->bytes, &packet), packet.payload ?: peer->pattern, packet.length);
	roce_seal(peer->bytes, size, &peer->envelope);
	return size;
}

static void send_bytes(const struct peer *peer, size_t size)
{
	const struct sockaddr_in to = roce_address(peer->end, 0);

	assert_int_equal(sendto(peer->socket, peer->bytes, size, 0, (const struct sockaddr *)&to,
				sizeof(to)),
			 size);
}

#define PACKET(kind, number, ...) \
	((struct roce_packet){ .opcode = (kind), .psn = (number), __VA_ARGS__ })
#define SAY(peer, ...) send_bytes(peer, build(peer, PACKET(__VA_ARGS__)))
/* Packet n of the pattern. */
#define PART(peer, n) .payload = (peer)->pattern + (size_t)(n)*MTU, .length = MTU

static bool has_packet(const struct peer *peer, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = peer->socket, .events = POLLIN }, 1, milliseconds) > 0;
}

static struct roce_packet hear(struct peer *peer, uint8_t opcode, uint32_t psn)
{
	struct roce_envelope envelope = { .source = peer->envelope.destination,
					  .destination = peer->envelope.source };
	struct sockaddr_in from = { 0 };
	struct roce_packet packet = { 0 };
	ssize_t size;

	AWAIT(has_packet(peer, 10));
	size = recvfrom(peer->socket, peer->bytes, sizeof(peer->bytes), 0, (struct sockaddr *)&from,
			&(socklen_t){ sizeof(from) });
	envelope.source_port = from.sin_port;
	assert_true(size > 0 && roce_parse(peer->bytes, size, &packet));
	assert_true(roce_verify(peer->bytes, size, &envelope));
	assert_int_equal(packet.qpn, peer->link->qp->qp_num);
	assert_int_equal(packet.opcode, opcode);
	assert_int_equal((packet.psn - FIRST_PSN) & PSN_MASK, psn);
	return packet;
}

static void hear_answer(struct peer *peer, uint32_t psn, uint8_t syndrome)
{
	assert_int_equal(hear(peer, ROCE_ACKNOWLEDGE, psn).syndrome, syndrome);
}

static void hear_part(struct peer *peer, uint8_t opcode, uint32_t psn, size_t n)
{
	const struct roce_packet packet = hear(peer, opcode, psn);

	assert_int_equal(packet.length, MTU);
	assert_memory_equal(packet.payload, peer->pattern + n * MTU, MTU);
}

static void hear_nothing(const struct peer *peer)
{
	assert_false(has_packet(peer, QUIET_MS));
}

static unsigned long counter(const char *name)
{
	char path[128], text[32];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/infiniband/mlx4_0/ports/1/%s", name);
	file = MUST(fopen(path, "re"));
	MUST(fgets(text, sizeof(text), file));
	OK(fclose(file));
	return strtoul(text, NULL, 10);
}

/* softhca as the responder */

static void bad_packets_are_counted_and_dropped(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	const struct roce_packet good = PACKET(ROCE_SEND_ONLY, 0, .length = 100);
	size_t size;

	if (e->active) {
		post_recv(peer->link, 1, 0, MTU);
		end_sync(e);
		expect_received(peer->link, 1, 100);
		check_pattern(e->buffer, 100, SEED);
		assert_int_equal(counter("counters/port_rcv_errors"), 9);
		assert_int_equal(counter("counters/port_rcv_constraint_errors"), 1);
		return;
	}
	end_sync(e);
	size = build(peer, good);
	send_bytes(peer, 0);
	send_bytes(peer, ROCE_BTH_BYTES);
	send_bytes(peer, size - 1);
	peer->bytes[50] ^= 1;
	send_bytes(peer, size);
	peer->bytes[0] = ROCE_KIND_MASK;
	roce_seal(peer->bytes, size, &peer->envelope);
	send_bytes(peer, size);
	SAY(peer, ROCE_SEND_ONLY, 0, .length = 1, .qpn = peer->link->remote.qpn + 1);
	SAY(peer, ROCE_SEND_ONLY, 0, .length = 1, .qpn = 1);
	SAY(peer, ROCE_UC | ROCE_SEND_ONLY, 0, .length = 1);
	SAY(peer, ROCE_ACKNOWLEDGE, 0, .syndrome = ROCE_CLASS_MASK);
	SAY(peer, ROCE_SEND_ONLY, 0, .length = 1, .pkey = 0x8001);
	hear_nothing(peer);
	send_bytes(peer, build(peer, good));
	hear_answer(peer, 0, ROCE_ACK);
}

static void only_the_peers_address_is_heard(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	struct ibv_qp_attr attr = { .ah_attr = link_path(peer->link) };

	if (e->active) {
		attr.ah_attr.grh.dgid.raw[15]++;
		link_move(peer->link, IBV_QPS_SQD);
		OK(ibv_modify_qp(peer->link->qp, &attr, IBV_QP_AV));
	}
	end_sync(e);
	if (!e->active) {
		SAY(peer, ROCE_WRITE_ONLY, 0, .length = 8, .dma_length = 8);
		return;
	}
	AWAIT(counter("counters/port_rcv_errors") == 1);
	check_poison(e->buffer, 8);
}

static void a_gap_gets_one_nak(struct end *e)
{
	struct peer *peer = peer_open(e, 0);

	end_sync(e);
	if (e->active) {
		await_pattern(e->buffer, 4 * MTU, SEED);
		check_poison(e->buffer + 4 * MTU, MTU);
		return;
	}
	SAY(peer, ROCE_WRITE_FIRST, 0, PART(peer, 0), .dma_length = 4 * MTU);
	SAY(peer, ROCE_WRITE_MIDDLE, 2, PART(peer, 2));
	SAY(peer, ROCE_WRITE_LAST, 3, PART(peer, 3));
	hear_answer(peer, 1, ROCE_NAK_SEQUENCE);
	hear_nothing(peer);
	SAY(peer, ROCE_WRITE_MIDDLE, 1, PART(peer, 1));
	SAY(peer, ROCE_WRITE_LAST, 3, PART(peer, 3));
	hear_answer(peer, 2, ROCE_NAK_SEQUENCE);
	SAY(peer, ROCE_WRITE_MIDDLE, 2, PART(peer, 2));
	SAY(peer, ROCE_WRITE_LAST, 3, PART(peer, 3));
	assert_int_equal(hear(peer, ROCE_ACKNOWLEDGE, 3).msn, 1);
}

static void only_reads_are_carried_out_twice(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	uint64_t *word = (uint64_t *)(e->buffer + 4 * MTU);

	if (e->active) {
		*word = 5;
		fill_pattern(e->buffer, 3 * MTU, SEED);
		post_recv(peer->link, 1, 8 * MTU, MTU);
		post_recv(peer->link, 2, 8 * MTU, MTU);
		end_sync(e);
		end_sync(e);
		expect_received(peer->link, 1, 10);
		assert_int_equal(*word, 5 + 7);
		assert_int_equal(counter("hw_counters/duplicate_request"), 4);
		return;
	}
	end_sync(e);
	for (int round = 0; round < 2; round++) {
		SAY(peer, ROCE_SEND_ONLY, 0, .length = 10);
		hear_answer(peer, round ? 4 : 0, ROCE_ACK);
		SAY(peer, ROCE_FETCH_ADD, 1, .address = 4 * MTU, .swap_or_add = 7);
		assert_int_equal(hear(peer, ROCE_ATOMIC_ACKNOWLEDGE, 1).original, 5);
		SAY(peer, ROCE_READ_REQUEST, 2, .dma_length = 3 * MTU);
		hear_part(peer, ROCE_READ_RESPONSE_FIRST, 2, 0);
		hear_part(peer, ROCE_READ_RESPONSE_MIDDLE, 3, 1);
		hear_part(peer, ROCE_READ_RESPONSE_LAST, 4, 2);
	}
	/* A repeat may ask for less than before, but not for more. */
	SAY(peer, ROCE_READ_REQUEST, 4, .dma_length = 2 * MTU);
	SAY(peer, ROCE_READ_REQUEST, 4, .address = 2 * MTU, .dma_length = MTU);
	hear_part(peer, ROCE_READ_RESPONSE_ONLY, 4, 2);
	hear_nothing(peer);
	end_sync(e);
}

static void rnr_nak_has_the_timer(struct end *e)
{
	struct peer *peer = peer_open(e, 0);

	end_sync(e);
	if (e->active) {
		end_sync(e);
		post_recv(peer->link, 1, 0, 2 * MTU);
		end_sync(e);
		expect_received(peer->link, 1, 2 * MTU);
		check_pattern(e->buffer, 2 * MTU, SEED);
		return;
	}
	for (int round = 0; round < 2; round++) {
		SAY(peer, ROCE_SEND_FIRST, 0, PART(peer, 0));
		SAY(peer, ROCE_SEND_LAST, 1, PART(peer, 1));
		if (round)
			break;
		hear_answer(peer, 0, ROCE_CLASS_RNR | peer->link->options.rnr_timer);
		hear_nothing(peer);
		end_sync(e);
		end_sync(e);
	}
	hear_answer(peer, 1, ROCE_ACK);
}

static const struct {
	struct roce_packet packet;
	uint8_t syndrome;
	const char *finding;
} offences[] = {
	{ { .opcode = ROCE_WRITE_FIRST, .length = MTU / 2, .dma_length = MTU },
	  ROCE_NAK_INVALID_REQUEST,
	  "the path MTU here is 256" },
	{ { .opcode = ROCE_WRITE_ONLY, .length = 2 * MTU, .dma_length = 2 * MTU },
	  ROCE_NAK_INVALID_REQUEST,
	  "the path MTU here is 256" },
	{ { .opcode = ROCE_WRITE_ONLY, .length = 16, .dma_length = 8 },
	  ROCE_NAK_INVALID_REQUEST,
	  "a write that has 8 left" },
	{ { .opcode = ROCE_WRITE_LAST, .length = 8 }, ROCE_NAK_INVALID_REQUEST, "does not follow" },
	{ { .opcode = ROCE_READ_REQUEST, .dma_length = UINT32_MAX },
	  ROCE_NAK_INVALID_REQUEST,
	  "the largest message" },
	{ { .opcode = ROCE_READ_REQUEST, .dma_length = END_BUFFER_SIZE + 1 },
	  ROCE_NAK_ACCESS,
	  "has failed on a read" },
	{ { .opcode = ROCE_WRITE_FIRST, .length = MTU, .dma_length = END_BUFFER_SIZE + 1 },
	  ROCE_NAK_ACCESS,
	  "has failed on a write" },
};

static void offence_fails_the_qp(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	const uint8_t syndrome = offences[e->scenario->arg].syndrome;

	end_sync(e);
	if (!e->active) {
		send_bytes(peer, build(peer, offences[e->scenario->arg].packet));
		hear_answer(peer, 0, syndrome);
		return;
	}
	expect_async(e,
		     syndrome == ROCE_NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR,
		     peer->link->qp);
	expect_finding(NULL, offences[e->scenario->arg].finding);
	check_poison(e->buffer, END_BUFFER_SIZE);
}

/* softhca as the requester */

static void post_pattern(struct peer *peer, enum ibv_wr_opcode opcode, uint32_t length)
{
	fill_pattern(peer->end->buffer, length, SEED);
	post_op(peer->link, opcode, 1, 0, length);
}

static void nak_sends_it_back(struct end *e)
{
	struct peer *peer = peer_open(e, 0);

	end_sync(e);
	if (e->active) {
		post_pattern(peer, IBV_WR_SEND, 3 * MTU);
		end_sync(e);
		expect_no_wc(peer->link->send_cq);
		end_sync(e);
		expect_sent(peer->link, 1, IBV_WR_SEND);
		assert_int_equal(counter("hw_counters/retransmissions"), 2);
		return;
	}
	hear_part(peer, ROCE_SEND_FIRST, 0, 0);
	hear_part(peer, ROCE_SEND_MIDDLE, 1, 1);
	hear_part(peer, ROCE_SEND_LAST, 2, 2);
	/* These are for a packet that was never sent, and must not complete or fail anything. */
	SAY(peer, ROCE_ACKNOWLEDGE, 3, .syndrome = ROCE_ACK);
	SAY(peer, ROCE_ACKNOWLEDGE, 3, .syndrome = ROCE_NAK_ACCESS);
	SAY(peer, ROCE_ACKNOWLEDGE, 1, .syndrome = ROCE_NAK_SEQUENCE);
	hear_part(peer, ROCE_SEND_MIDDLE, 1, 1);
	hear_part(peer, ROCE_SEND_LAST, 2, 2);
	end_sync(e);
	end_sync(e);
	SAY(peer, ROCE_ACKNOWLEDGE, 2, .syndrome = ROCE_ACK);
}

/* The QP's own timeout is a minute. */
static void silence_is_probed(struct end *e)
{
	struct peer *peer = peer_open(e, 1);

	end_sync(e);
	if (e->active) {
		post_pattern(peer, IBV_WR_SEND, MTU);
		expect_sent(peer->link, 1, IBV_WR_SEND);
		return;
	}
	hear_part(peer, ROCE_SEND_ONLY, 0, 0);
	hear_part(peer, ROCE_SEND_ONLY, 0, 0);
	SAY(peer, ROCE_ACKNOWLEDGE, 0, .syndrome = ROCE_ACK);
}

static void window_holds_it_back(struct end *e)
{
	enum {
		WINDOW = 32
	};
	struct peer *peer = peer_open(e, 0);

	end_sync(e);
	if (e->active) {
		post_pattern(peer, IBV_WR_RDMA_WRITE, (WINDOW + 1) * MTU);
		expect_sent(peer->link, 1, IBV_WR_RDMA_WRITE);
		return;
	}
	for (uint32_t n = 0; n < WINDOW - 1; n++)
		hear_part(peer, n ? ROCE_WRITE_MIDDLE : ROCE_WRITE_FIRST, n, n);
	assert_true(hear(peer, ROCE_WRITE_MIDDLE, WINDOW - 1).ack_request);
	hear_nothing(peer);
	SAY(peer, ROCE_ACKNOWLEDGE, 0, .syndrome = ROCE_ACK);
	hear_part(peer, ROCE_WRITE_LAST, WINDOW, WINDOW);
	SAY(peer, ROCE_ACKNOWLEDGE, WINDOW, .syndrome = ROCE_ACK);
}

/* The argument says what shows the loss: a later part of the answer, or an ACK beyond it. */
static void read_resumes_at_the_gap(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	struct roce_packet again;

	end_sync(e);
	if (e->active) {
		post_op(peer->link, IBV_WR_RDMA_READ, 1, 0, 3 * MTU);
		expect_sent(peer->link, 1, IBV_WR_RDMA_READ);
		check_pattern(e->buffer, 3 * MTU, SEED);
		return;
	}
	assert_int_equal(hear(peer, ROCE_READ_REQUEST, 0).dma_length, 3 * MTU);
	SAY(peer, ROCE_READ_RESPONSE_FIRST, 0, PART(peer, 0));
	if (e->scenario->arg)
		SAY(peer, ROCE_ACKNOWLEDGE, 2, .syndrome = ROCE_ACK);
	else
		SAY(peer, ROCE_READ_RESPONSE_LAST, 2, PART(peer, 2));
	again = hear(peer, ROCE_READ_REQUEST, 1);
	assert_int_equal(again.address, (uintptr_t)e->buffer + MTU);
	assert_int_equal(again.dma_length, 2 * MTU);
	SAY(peer, ROCE_READ_RESPONSE_FIRST, 1, PART(peer, 1));
	SAY(peer, ROCE_READ_RESPONSE_LAST, 2, PART(peer, 2));
}

/* The third read waits for max_rd_atomic, and the send after it for its fence. */
static void reads_and_fences_wait(struct end *e)
{
	struct peer *peer = peer_open(e, 0);
	struct ibv_sge sge = end_sge(e, 0, MTU);
	struct ibv_send_wr wrs[4];

	end_sync(e);
	if (e->active) {
		for (int i = 0; i < 4; i++) {
			wrs[i] = link_request(peer->link, i < 3 ? IBV_WR_RDMA_READ : IBV_WR_SEND, i,
					      &sge, 1);
			wrs[i].next = i < 3 ? &wrs[i + 1] : NULL;
		}
		wrs[3].send_flags |= IBV_SEND_FENCE;
		post_request(peer->link, wrs);
		for (int i = 0; i < 4; i++)
			expect_sent(peer->link, i, wrs[i].opcode);
		return;
	}
	hear(peer, ROCE_READ_REQUEST, 0);
	hear(peer, ROCE_READ_REQUEST, 1);
	hear_nothing(peer);
	SAY(peer, ROCE_READ_RESPONSE_ONLY, 0, PART(peer, 0));
	hear(peer, ROCE_READ_REQUEST, 2);
	SAY(peer, ROCE_READ_RESPONSE_ONLY, 1, PART(peer, 1));
	hear_nothing(peer);
	SAY(peer, ROCE_READ_RESPONSE_ONLY, 2, PART(peer, 2));
	hear_part(peer, ROCE_SEND_ONLY, 3, 2);
	SAY(peer, ROCE_ACKNOWLEDGE, 3, .syndrome = ROCE_ACK);
}

/* Data for a read that is longer than it asked for, or for a write, which asked for none. */
static void unsuitable_answer_writes_nothing(struct end *e)
{
	struct peer *peer = peer_open(e, 0);

	end_sync(e);
	if (e->active) {
		post_op(peer->link, e->scenario->opcode, 1, 0, 8);
		expect_wc(peer->link->send_cq, 1, IBV_WC_BAD_RESP_ERR);
		expect_finding("limit", "does not suit it");
		check_poison(e->buffer, MTU);
		return;
	}
	hear(peer, e->scenario->opcode == IBV_WR_RDMA_READ ? ROCE_READ_REQUEST : ROCE_WRITE_ONLY,
	     0);
	SAY(peer, ROCE_READ_RESPONSE_ONLY, 0, .length = e->scenario->arg);
}

/* Once softhca's program has answered quickly a few times, its ACKs may wait for the answer. */
static void ack_comes_without_an_answer_too(struct end *e)
{
	enum {
		ROUNDS = 200
	};
	struct link *link = LINK_OPEN(e, .retries = 0, .timeout = 24);
	struct ibv_wc wc;

	post_recv(link, 0, 0, 8);
	end_sync(e);
	for (int round = 0; round <= ROUNDS; round++) {
		if (!e->active)
			post_op(link, IBV_WR_SEND, 1, 8, 8);
		if (e->active || round < ROUNDS) {
			for (int spins = 0; !ibv_poll_cq(link->recv_cq, 1, &wc); spins++)
				if (spins > 1000)
					usleep(1);
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			post_recv(link, 0, 0, 8);
		}
		if (e->active && round < ROUNDS)
			post_op(link, IBV_WR_SEND, 1, 8, 8);
		if (!e->active || round < ROUNDS)
			expect_sent(link, 1, IBV_WR_SEND);
	}
}

static const struct scenario scenarios[] = {
	PAIR(bad_packets_are_counted_and_dropped),
	PAIR(only_the_peers_address_is_heard),
	PAIR(a_gap_gets_one_nak),
	PAIR(only_reads_are_carried_out_twice),
	PAIR(rnr_nak_has_the_timer),
	PAIR(offence_fails_the_qp, .arg = 0),
	PAIR(offence_fails_the_qp, .arg = 1),
	PAIR(offence_fails_the_qp, .arg = 2),
	PAIR(offence_fails_the_qp, .arg = 3),
	PAIR(offence_fails_the_qp, .arg = 4),
	PAIR(offence_fails_the_qp, .arg = 5),
	PAIR(offence_fails_the_qp, .arg = 6),
	PAIR(nak_sends_it_back),
	PAIR(silence_is_probed),
	PAIR(window_holds_it_back),
	PAIR(read_resumes_at_the_gap, .arg = false),
	PAIR(read_resumes_at_the_gap, .arg = true),
	PAIR(reads_and_fences_wait),
	PAIR(unsuitable_answer_writes_nothing, .opcode = IBV_WR_RDMA_READ, .arg = 12),
	PAIR(unsuitable_answer_writes_nothing, .opcode = IBV_WR_RDMA_WRITE, .arg = 8),
	PAIR(ack_comes_without_an_answer_too),
};

HARNESS_MAIN(scenarios)
