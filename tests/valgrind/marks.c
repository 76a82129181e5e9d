// SPDX-License-Identifier: MIT
/* Memcheck knows exactly which bytes of a buffer from malloc() the adapter has delivered. */
#include <stdio.h>
#include <valgrind/memcheck.h>

#include "tests/support/harness.h"

enum {
	HEAP_SIZE = 3 * 4096,
	SEED = 7,
	/* As CMakeLists.txt gives it to --error-exitcode. */
	EXIT_MEMCHECK = 99,
};

static int free_block(void *block)
{
	free(block);
	return 0;
}

static struct ibv_mr *register_heap(struct end *e, size_t size)
{
	uint8_t *block = MUST(malloc(size));

	end_defer(e, free_block, block);
	return end_mr(e, e->pd, block, size, ACCESS_ALL);
}

static struct ibv_sge part_of(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static uint8_t *byte_at(const struct ibv_mr *mr, size_t offset)
{
	return (uint8_t *)mr->addr + offset;
}

/* Asks without drawing a report. */
static bool is_defined(const uint8_t *byte)
{
	uint8_t undefined_bits = 0;

	assert_int_equal(VALGRIND_GET_VBITS(byte, &undefined_bits, 1), 1);
	return !undefined_bits;
}

/* These bytes are defined and no others are. Afterwards none is, ready for the next step. */
static void expect_defined(const struct ibv_mr *mr, const struct ibv_sge *parts, size_t count)
{
	for (size_t offset = 0; offset < mr->length; offset++) {
		const uint8_t *byte = byte_at(mr, offset);
		bool delivered = false;

		for (size_t i = 0; i < count; i++)
			delivered |= (uintptr_t)byte - parts[i].addr < parts[i].length;
		if (is_defined(byte) != delivered)
			harness_fail("byte %zu is %sdefined", offset, delivered ? "un" : "");
	}
	VALGRIND_MAKE_MEM_UNDEFINED(mr->addr, mr->length);
}

static void expect_delivered(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	const struct ibv_sge part = part_of(mr, offset, length);

	check_pattern(byte_at(mr, offset), length, SEED);
	expect_defined(mr, &part, 1);
}

/* Both ends send, once both have posted their receives. */
static void trade_messages(struct link *link, enum ibv_wr_opcode opcode, uint32_t length)
{
	end_sync(link->end);
	post_op(link, opcode, 1, 0, length);
	expect_sent(link, 1, opcode);
	end_sync(link->end);
}

static __attribute__((noinline)) unsigned errors_from_branching_on(const uint8_t *byte)
{
	const unsigned before = VALGRIND_COUNT_ERRORS;

	if (*byte == POISON)
		puts("poison");
	return VALGRIND_COUNT_ERRORS - before;
}

static void sixteen_bytes_into_sixty_four(struct end *e)
{
	struct ibv_mr *mr = register_heap(e, 64);
	struct ibv_sge whole = part_of(mr, 0, 64);
	struct link *link = LINK_OPEN(e);

	link_prove(link); /* on iWARP, the active end must send first */
	fill_pattern(e->buffer, 16, SEED);
	post_recv_list(link, 2, &whole, 1);
	trade_messages(link, IBV_WR_SEND, 16);
	expect_received(link, 2, 16);
	assert_int_equal(errors_from_branching_on(byte_at(mr, 15)), 0);
	assert_int_equal(errors_from_branching_on(byte_at(mr, 16)), 1);
	assert_int_equal(VALGRIND_COUNT_ERRORS, 1);
}

static void branch_was_reported(const char *output)
{
	assert_non_null(strstr(output, "Conditional jump or move depends on uninitialised value"));
	assert_non_null(strstr(output, "errors_from_branching_on"));
}

/* The message fills the first entry and part of the second, and leaves the third alone. */
static void receive_scattered(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_sge list[] = { part_of(mr, 9000, 45), part_of(mr, 3, 8000),
				  part_of(mr, 10000, 100) };
	const uint32_t length = link->options.type == IBV_QPT_UD ? 200 : 5000;

	post_recv_list(link, 2, list, COUNT_OF(list));
	trade_messages(link, IBV_WR_SEND, length);
	expect_received(link, 2, length);
	list[1].length = link->header + length - list[0].length;
	if (link->header && !link->options.global) {
		/* Without a GRH, the adapter leaves the room for it untouched. */
		list[0].addr += link->header;
		list[0].length -= link->header;
	}
	expect_defined(mr, list, 2);
}

/* Data that has arrived is not the program's to read until it has polled the completion. */
static void receive_in_turn(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_sge first = part_of(mr, 0, 64), second = part_of(mr, 64, 64);

	post_recv_list(link, 2, &first, 1);
	post_recv_list(link, 3, &second, 1);
	trade_messages(link, IBV_WR_SEND, 10);
	trade_messages(link, IBV_WR_SEND, 20);
	expect_defined(mr, NULL, 0);
	expect_received(link, 2, 10);
	expect_delivered(mr, 0, 10);
	expect_received(link, 3, 20);
	expect_delivered(mr, 64, 20);
}

static void fetch(struct link *link, const struct ibv_mr *mr, enum ibv_wr_opcode opcode,
		  uint32_t length)
{
	struct ibv_sge target = part_of(mr, 24, length);
	struct ibv_send_wr wr = link_request(link, opcode, 1, &target, 1);

	post_request(link, &wr);
	expect_sent(link, 1, opcode);
	expect_delivered(mr, 24, length);
}

/* A later completion vouches for an unsignalled read. */
static void read_unsignalled(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_sge target = part_of(mr, 100, 33), scratch = end_sge(link->end, 65536, 8);
	struct ibv_send_wr quiet = link_request(link, IBV_WR_RDMA_READ, 1, &target, 1);
	struct ibv_send_wr last = link_request(link, IBV_WR_RDMA_READ, 2, &scratch, 1);

	quiet.send_flags = 0;
	post_request(link, &quiet);
	post_request(link, &last);
	expect_sent(link, 2, IBV_WR_RDMA_READ);
	expect_delivered(mr, 100, 33);
}

/* No completion announces a write, and the receive that an immediate takes gets no bytes. */
static void be_written(struct link *link, const struct ibv_mr *mr, enum ibv_wr_opcode opcode)
{
	const uint32_t offset = 5, length = 9001;
	struct ibv_sge source = end_sge(link->end, 0, length), unused = part_of(mr, 10000, 100);
	struct ibv_send_wr wr = link_request(link, opcode, 1, &source, 1);

	if (opcode_takes_receive(opcode))
		post_recv_list(link, 2, &unused, 1);
	const struct remote peer = end_swap_region(link->end, mr);

	aim_request(&wr, peer.addr + offset, peer.rkey);
	post_request(link, &wr);
	expect_sent(link, 1, opcode);
	if (opcode_takes_receive(opcode))
		expect_wc(link->recv_cq, 2, IBV_WC_SUCCESS);
	AWAIT(is_defined(byte_at(mr, offset + length - 1)));
	expect_delivered(mr, offset, length);
}

/* Padding in a message is nobody's mistake, and sending does not define it. */
static void send_undefined(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_sge source = part_of(mr, 0, 32);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &source, 1);

	for (int pass = 0; pass < 2; pass++, wr.send_flags |= IBV_SEND_INLINE) {
		post_recv(link, 2, 65536, 32);
		end_sync(link->end);
		post_request(link, &wr);
		expect_sent(link, 1, IBV_WR_SEND);
		expect_received(link, 2, 32);
		expect_defined(mr, NULL, 0);
	}
}

static void receive_flushed(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_sge target = part_of(mr, 0, 64);

	post_recv_list(link, 2, &target, 1);
	end_sync(link->end);
	if (has(link->end, TRAIT_IB_TRANSPORT) || link->end->active)
		link_move(link, IBV_QPS_ERR);
	expect_wc(link->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_defined(mr, NULL, 0);
	allow_leftovers(link->end);
	allow_finding(NULL);
}

/* One scenario with many steps, since valgrind takes far longer to start than they do. */
static void only_delivered_bytes_are_defined(struct end *e)
{
	const struct ibv_mr *mr = register_heap(e, HEAP_SIZE);
	struct link *link = LINK_OPEN(e, .recv_sges = 3, .inline_size = 32);

	link_prove(link);
	fill_pattern(e->buffer, HEAP_SIZE, SEED);
	receive_scattered(link, mr);
	receive_in_turn(link, mr);
	fetch(link, mr, IBV_WR_RDMA_READ, 9000);
	read_unsignalled(link, mr);
	be_written(link, mr, IBV_WR_RDMA_WRITE);
	send_undefined(link, mr);
	if (has(e, TRAIT_IMMEDIATE))
		be_written(link, mr, IBV_WR_RDMA_WRITE_WITH_IMM);
	if (has(e, TRAIT_ATOMICS)) {
		fetch(link, mr, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		fetch(link, mr, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	}
	if (has(e, TRAIT_SRQ))
		receive_scattered(LINK_OPEN(e, .srq = end_srq(e, 4, 3)), mr);
	if (has(e, TRAIT_UD))
		receive_scattered(LINK_OPEN(e, .type = IBV_QPT_UD, .recv_sges = 3, .global = true),
				  mr);
	if (has(e, TRAIT_UD | TRAIT_LIDS))
		receive_scattered(LINK_OPEN(e, .type = IBV_QPT_UD, .recv_sges = 3), mr);
	receive_flushed(link, mr);
}

static const struct scenario scenarios[] = {
	PAIR(sixteen_bytes_into_sixty_four, .apart = LAYOUT_PROCESSES, .status = EXIT_MEMCHECK,
	     .after = branch_was_reported),
	PAIR(only_delivered_bytes_are_defined),
};
HARNESS_MAIN(scenarios)
