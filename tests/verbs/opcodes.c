// SPDX-License-Identifier: MIT
/* Every opcode that carries data, on every transport: sizes, alignments, lists and empty messages.
 */
#include "tests/verbs/transfer.h"

static void sizes(struct end *e)
{
	static const uint32_t lengths[] = {
		1,   2,	   3,	 4,    7,    8,	   9,	 15,   16,   17,   63,	  64,	 65,	255,
		256, 1023, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097, 12289, 65536, 100001
	};
	struct link *link = LINK_OPEN(e);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		TRANSFER(link, .length = longest_message(link, lengths[i]));
		TRANSFER(link, .length = longest_message(link, lengths[i]), .misalign = 1 + i % 7);
	}
}

static void zero_length(struct end *e)
{
	struct link *link = LINK_OPEN(e, .inline_size = 16);

	TRANSFER(link, .send_pieces = 0, .recv_pieces = link->header ? 1 : 0);
	if (takes_empty_entries(e))
		TRANSFER(link, .send_pieces = 1);
	if (e->scenario->opcode != IBV_WR_RDMA_READ) {
		TRANSFER(link, .send_pieces = 0, .flags = IBV_SEND_INLINE);
		TRANSFER(link, .send_pieces = 1, .flags = IBV_SEND_INLINE);
	}
	TRANSFER(link, .length = 10);
}

static unsigned at_most(unsigned limit, int value)
{
	return (unsigned)value < limit ? (unsigned)value : limit;
}

static void scatter_gather(struct end *e)
{
	const bool read = e->scenario->opcode == IBV_WR_RDMA_READ;
	/* The advertised count is for a send on RC; other requests have longer headers. */
	const unsigned most = at_most(23, read ? e->device.max_sge_rd : e->device.max_sge);
	struct link *link = LINK_OPEN(e, .send_sges = most, .recv_sges = most);

	for (unsigned count = 1; count <= most; count++) {
		TRANSFER(link, .length = 1000, .send_pieces = count,
			 .recv_pieces = most + 1 - count);
		TRANSFER(link, .length = longest_message(link, 20011), .send_pieces = count,
			 .recv_pieces = count, .misalign = 3);
	}
	/* Fewer bytes than entries, so that some entries are empty. */
	if (takes_empty_entries(e))
		TRANSFER(link, .length = 2, .send_pieces = most, .recv_pieces = most);
}

static void read_into_an_empty_entry(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge = end_sge(e, 0, 0);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_READ, 1, &sge, 1);

	if (e->active)
		post_request(link, &wr);
	if (takes_empty_entries(e)) {
		if (e->active)
			expect_sent(link, 1, IBV_WR_RDMA_READ);
		link_prove(link);
	} else if (e->active) {
		expect_wc(link->send_cq, 1, IBV_WC_LOC_QP_OP_ERR);
		expect_finding("bad-request", "an entry of length 0");
	}
}

static void advertised_entries(struct end *e)
{
	const bool read = e->scenario->opcode == IBV_WR_RDMA_READ;
	const unsigned most = read ? e->device.max_sge_rd : e->device.max_sge;
	struct link *link = LINK_OPEN(e, .send_sges = most, .recv_sges = e->device.max_sge);

	TRANSFER(link, .length = 5000, .send_pieces = most, .recv_pieces = e->device.max_sge);
}

static void empty_entry_in_the_middle(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_sges = 3, .recv_sges = 3);
	struct ibv_sge sges[] = { end_sge(e, 0, 30), end_sge(e, 500, 0), end_sge(e, 30, 70) };
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, sges, 3);

	if (e->active) {
		fill_pattern(e->buffer, 100, 1);
		end_sync(e);
		post_request(link, &wr);
		expect_sent(link, 1, IBV_WR_SEND);
	} else {
		post_recv_list(link, 2, sges, 3);
		end_sync(e);
		expect_received(link, 2, 100);
		check_pattern(e->buffer, 100, 1);
		check_poison(e->buffer + 100, 1000);
	}
}

static void short_message_in_a_long_receive(struct end *e)
{
	struct link *link = LINK_OPEN(e, .recv_sges = 2);
	struct ibv_sge sges[] = { end_sge(e, 0, 500), end_sge(e, 1000, 500) };

	if (e->active) {
		fill_pattern(e->buffer, 33, 1);
		end_sync(e);
		post_op(link, IBV_WR_SEND, 1, 0, 33);
		expect_sent(link, 1, IBV_WR_SEND);
	} else {
		post_recv_list(link, 2, sges, 2);
		end_sync(e);
		expect_received(link, 2, 33);
		check_pattern(e->buffer + link->header, 33, 1);
		check_poison(e->buffer + link->header + 33, 2000);
	}
}

/* The specification has the responder check neither key nor address when there are no bytes. */
static void zero_length_needs_no_key(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_send_wr wr = link_request(link, e->scenario->opcode, 1, NULL, 0);

	aim_request(&wr, 0, 0);
	if (e->active) {
		post_request(link, &wr);
		expect_sent(link, 1, wr.opcode);
	}
	link_prove(link);
}

static void every_path_mtu(struct end *e)
{
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= e->port.active_mtu; mtu++) {
		struct link *link = LINK_OPEN(e, .mtu = mtu);

		for (uint32_t length = 3 * mtu_bytes(mtu) - 1; length <= 3 * mtu_bytes(mtu) + 1;
		     length++)
			TRANSFER(link, .length = length);
	}
}

static void megabytes(struct end *e)
{
	enum {
		LENGTH = 2 * 1024 * 1024 + 5,
		MARGIN = 77
	};
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool source = e->active != (opcode == IBV_WR_RDMA_READ);
	uint8_t *bytes = end_memory(e, LENGTH + 2 * MARGIN) + MARGIN;
	struct ibv_mr *mr = end_mr(e, e->pd, bytes, LENGTH, ACCESS_ALL);
	struct ibv_sge sge = { (uintptr_t)bytes, LENGTH, mr->lkey };
	struct link *link = LINK_OPEN(e);
	struct ibv_send_wr wr = link_request(link, opcode, 1, &sge, 1);

	if (source)
		fill_pattern(bytes, LENGTH, 1);
	else if (opcode == IBV_WR_SEND)
		post_recv_list(link, 2, &sge, 1);
	struct remote remote = end_swap_region(e, mr);

	if (e->active) {
		aim_request(&wr, remote.addr, remote.rkey);
		post_request(link, &wr);
		expect_sent(link, 1, opcode);
	} else if (opcode == IBV_WR_SEND) {
		expect_received(link, 2, LENGTH);
	}
	if (!source)
		await_pattern(bytes, LENGTH, 1);
	check_poison(bytes - MARGIN, MARGIN);
	check_poison(bytes + LENGTH, MARGIN);
}

static void both_directions(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	post_recv(link, 0, 1024, 100);
	end_sync(e);
	for (unsigned turn = 0; turn < 20; turn++) {
		if (turn % 2 == e->index) {
			fill_pattern(e->buffer, 100, turn);
			post_op(link, IBV_WR_SEND, turn, 0, 100);
			expect_sent(link, turn, IBV_WR_SEND);
		} else {
			expect_received(link, 0, 100);
			check_pattern(e->buffer + 1024 + link->header, 100, turn);
			post_recv(link, 0, 1024, 100);
		}
	}
}

static void to_itself(struct end *e)
{
	link_prove(LINK_OPEN(e));
}

static const struct scenario scenarios[] = {
	EACH_TRANSFER(sizes),
	EACH_TRANSFER(zero_length),
	EACH_TRANSFER(scatter_gather),
	PAIR(advertised_entries),
	PAIR(advertised_entries, .opcode = IBV_WR_RDMA_READ),
	PAIR(empty_entry_in_the_middle),
	PAIR(read_into_an_empty_entry, .opcode = IBV_WR_RDMA_READ),
	EACH_TYPE(PAIR, short_message_in_a_long_receive),
	PAIR(zero_length_needs_no_key, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(zero_length_needs_no_key, .opcode = IBV_WR_RDMA_READ),
	PAIR(every_path_mtu),
	PAIR(every_path_mtu, .opcode = IBV_WR_RDMA_READ),
	PAIR(every_path_mtu, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(megabytes),
	PAIR(megabytes, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(megabytes, .opcode = IBV_WR_RDMA_READ),
	EACH_TYPE(PAIR, both_directions),
	SOLO(to_itself, .needs = TRAIT_LOOPBACK),
	SOLO(to_itself, .type = IBV_QPT_UD),
};

HARNESS_MAIN(scenarios)
