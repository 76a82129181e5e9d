// SPDX-License-Identifier: MIT
/* Sends that are staged for a polling receiver, which then does all sorts of other things. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/staging/warm.h"
#include "tests/stopped/control.h"

enum {
	LENGTH = 300,
	DEPTH = 512,
};

static bool is_complete_at_once(struct link *link, uint64_t id)
{
	struct ibv_wc wc;

	post_op(link, IBV_WR_SEND, id, 0, LENGTH);
	if (ibv_poll_cq(link->send_cq, 1, &wc) != 1)
		return false;
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return true;
}

/* Sends one message on a new link, and tells both ends whether it had to wait for the receiver. */
static bool send_was_staged(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);
	bool staged = false;

	if (e->active)
		fill_pattern(e->buffer, LENGTH, link->qp->qp_num);
	else
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active && (staged = !is_complete_at_once(link, 1)))
		expect_sent(link, 1, IBV_WR_SEND);
	staged |= end_swap_number(e, staged);
	if (!e->active) {
		expect_received(link, 2, LENGTH);
		check_pattern(e->buffer, LENGTH, link->remote.qpn);
	}
	return staged;
}

/* Shows that the other scenarios test what they mean to. Only the timer can spoil one try. */
static void warm_links_stage(struct end *e)
{
	for (unsigned tries = 0; !send_was_staged(e); tries++)
		assert_true(tries < 20);
}

static void observed_links_do_not(struct end *e)
{
	for (unsigned tries = 0; tries < 3; tries++)
		assert_false(send_was_staged(e));
}

enum receiver {
	WATCHES_BUFFER,
	IS_STOPPED,
	MOVES_TO_ERR,
};

static void receiver_stops_polling(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);
	const enum receiver receiver = e->scenario->arg;
	const pid_t pid = swap_pids(e, e->peer);

	if (!e->active)
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 3);
		if (receiver == IS_STOPPED)
			stop_process(pid);
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
		if (receiver == IS_STOPPED) {
			/* Where calls are denied, only the receiver can reach its memory. */
			if (getenv("COPY_CALLS_ARE_DENIED"))
				continue_process(pid);
			expect_sent(link, 1, IBV_WR_SEND);
			continue_process(pid);
		}
	} else if (receiver == WATCHES_BUFFER) {
		await_pattern(e->buffer, LENGTH, 3);
	}
	/* The sender does not poll either, until the receiver has its bytes. */
	end_sync(e);
	if (!e->active && receiver == MOVES_TO_ERR)
		OK(ibv_modify_qp(link->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				 IBV_QP_STATE));
	if (!e->active) {
		await_pattern(e->buffer, LENGTH, 3);
		expect_received(link, 2, LENGTH);
		allow_leftovers(e);
	}
	end_sync(e);
	if (e->active && receiver != IS_STOPPED)
		expect_sent(link, 1, IBV_WR_SEND);
}

/* It arms before it spins, since arming says that it has stopped polling. */
static void receiver_sleeps_on_its_channel(struct end *e)
{
	struct link *link = LINK_OPEN(e, .channel = end_channel(e));

	if (!e->active) {
		post_recv(link, 2, 0, LENGTH);
		OK(ibv_req_notify_cq(link->recv_cq, 0));
	}
	warm_up(link, true);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 3);
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
	} else {
		expect_cq_event(link->recv_cq);
		check_pattern(e->buffer, LENGTH, 3);
		expect_received(link, 2, LENGTH);
	}
	end_sync(e);
	if (e->active)
		expect_sent(link, 1, IBV_WR_SEND);
}

static void sender_sleeps_on_its_channel(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e, .channel = end_channel(e)), true);

	if (!e->active)
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active) {
		OK(ibv_req_notify_cq(link->send_cq, 0));
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
		expect_cq_event(link->send_cq);
		expect_sent(link, 1, IBV_WR_SEND);
	}
	end_sync(e);
	if (!e->active)
		expect_received(link, 2, LENGTH);
}

enum ending {
	KILLED_AFTER_COMPLETION,
	DESTROYED_AT_ONCE,
};

static void sender_goes(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);

	if (!e->active)
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 4);
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
		if (e->scenario->arg == KILLED_AFTER_COMPLETION) {
			expect_sent(link, 1, IBV_WR_SEND);
			end_die(e);
		}
		allow_leftovers(e);
		end_release(e, link);
	} else if (e->scenario->arg == KILLED_AFTER_COMPLETION) {
		spin_for_pattern(link->send_cq, e->buffer, LENGTH, 4);
		end_await_death(e, e->peer);
	}
	end_sync(e);
	if (e->active)
		return;
	check_pattern(e->buffer, LENGTH, 4);
	expect_received(link, 2, LENGTH);
}

static void nobody_looks_after_the_post(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);

	if (!e->active)
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 5);
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
		end_die(e);
	}
	await_pattern(e->buffer, LENGTH, 5);
	expect_received(link, 2, LENGTH);
	end_await_death(e, e->peer);
}

static void source_is_deregistered_at_once(struct end *e)
{
	struct ibv_mr *mr = MUST(ibv_reg_mr(e->pd, e->buffer, LENGTH, 0));
	struct link *link = warm_up(LINK_OPEN(e), true);
	struct ibv_sge sge = { (uintptr_t)e->buffer, LENGTH, mr->lkey };
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	if (e->active)
		fill_pattern(e->buffer, LENGTH, 6);
	else
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active)
		post_request(link, &wr);
	OK(ibv_dereg_mr(mr));
	if (e->active)
		expect_sent(link, 1, IBV_WR_SEND);
	end_sync(e);
	if (e->active)
		return;
	expect_received(link, 2, LENGTH);
	check_pattern(e->buffer, LENGTH, 6);
}

static void receiver_dies_with_the_message(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);

	if (!e->active)
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (!e->active) {
		assert_int_equal(spin_for_wc(link->recv_cq).status, IBV_WC_SUCCESS);
		end_die(e);
	}
	post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
	end_await_death(e, e->peer);
	expect_sent(link, 1, IBV_WR_SEND);
}

enum damage {
	RECEIVE_PROTECTED,
	RECEIVE_UNMAPPED,
	RECEIVE_SHORT,
	SOURCE_PROTECTED,
	SOURCE_END_PROTECTED,
};

static void failures_are_the_same(struct end *e)
{
	const enum damage damage = e->scenario->arg;
	const bool at_source = damage == SOURCE_PROTECTED || damage == SOURCE_END_PROTECTED;
	const size_t page = getpagesize(), size = 4 * page;
	const size_t from = damage == SOURCE_END_PROTECTED ? size - page : 0;
	uint8_t *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, size, ACCESS_ALL);
	struct link *link = warm_up(LINK_OPEN(e), true);
	struct ibv_sge sge = { (uintptr_t)memory, size, mr->lkey };

	if (!e->active) {
		sge.length -= damage == RECEIVE_SHORT;
		post_recv_list(link, 2, &sge, 1);
	}
	if (e->active == at_source && damage != RECEIVE_SHORT)
		OK(damage == RECEIVE_UNMAPPED ? munmap(memory, size)
					      : mprotect(memory + from, size - from, PROT_NONE));
	end_sync(e);
	if (e->active) {
		struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

		post_request(link, &wr);
		assert_int_equal(spin_for_wc(link->send_cq).status, at_source ? IBV_WC_LOC_PROT_ERR
								    : damage == RECEIVE_SHORT
									    ? IBV_WC_REM_INV_REQ_ERR
									    : IBV_WC_REM_OP_ERR);
	} else if (!at_source) {
		assert_int_equal(spin_for_wc(link->recv_cq).status, damage == RECEIVE_SHORT
									    ? IBV_WC_LOC_LEN_ERR
									    : IBV_WC_LOC_PROT_ERR);
	}
	expect_finding(damage == RECEIVE_SHORT ? "length" : "stale-registration", NULL);
	end_sync(e);
	if (!e->active && at_source)
		expect_no_wc(link->recv_cq);
}

static uint32_t next_random(uint32_t *state)
{
	*state = *state * 1664525 + 1013904223;
	return *state >> 8;
}

/*
 * All receives and writes go to one place, whose first word counts them. A read and an atomic must
 * each find what the request before them left there, with nothing waited for in between.
 */
static void order_holds(struct end *e)
{
	enum {
		ROUNDS = 1500,
		BURST = 8,
		SLOT = 8192,
	};
	struct link *link = warm_up(LINK_OPEN(e, .recv_depth = DEPTH), true);
	uint32_t seed = 1;

	for (unsigned i = 0; !e->active && i < DEPTH; i++)
		post_recv(link, i, 0, SLOT);
	end_sync(e);
	while (!e->active) {
		const struct ibv_wc wc = spin_for_wc(link->recv_cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		if (!wc.byte_len)
			break;
		assert_int_equal(be32toh(wc.imm_data), seed++);
		post_recv(link, 0, 0, SLOT);
	}
	for (uint64_t round = 0, value = 0, sends = 0; e->active && round < ROUNDS; round++) {
		static const enum ibv_wr_opcode opcodes[] = {
			IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM,
			IBV_WR_RDMA_WRITE,    IBV_WR_RDMA_WRITE_WITH_IMM,
			IBV_WR_RDMA_READ,     IBV_WR_ATOMIC_FETCH_AND_ADD
		};
		uint64_t expected[BURST] = { 0 };

		for (size_t i = 0; i < BURST; i++) {
			const enum ibv_wr_opcode opcode =
				opcodes[next_random(&seed) % (value ? COUNT_OF(opcodes) : 1)];
			const bool fetches = opcode == IBV_WR_RDMA_READ || opcode_is_atomic(opcode);
			struct ibv_sge sge =
				end_sge(e, i * SLOT, fetches ? 8 : 8 << next_random(&seed) % 11);
			struct ibv_send_wr wr = link_request(link, opcode, i, &sge, 1);

			expected[i] = fetches ? value : ++value;
			memcpy(e->buffer + i * SLOT, fetches ? &(uint64_t){ 0 } : &value,
			       sizeof(value));
			if (opcode_is_atomic(opcode))
				value += wr.wr.atomic.compare_add = 1;
			if (opcode_has_immediate(opcode))
				wr.imm_data = htobe32(++sends);
			post_request(link, &wr);
		}
		for (size_t i = 0; i < BURST; i++) {
			const struct ibv_wc wc = spin_for_wc(link->send_cq);

			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			assert_int_equal(wc.wr_id, i);
			assert_memory_equal(e->buffer + i * SLOT, &expected[i], sizeof(value));
		}
	}
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, 0);
		expect_sent(link, 1, IBV_WR_SEND);
	}
}

static uint32_t length_of(uint32_t number)
{
	return next_random(&number) % (number % 16 ? 200 : 70000);
}

/* More than a stage holds, of every size, in both directions at once. */
static void streams_arrive_whole(struct end *e)
{
	enum {
		MESSAGES = 6000,
		WINDOW = 300,
		SLOT = 70000
	};
	uint8_t *memory = end_memory(e, 2 * WINDOW * SLOT), *inbox = memory + WINDOW * SLOT;
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, 2 * WINDOW * SLOT, ACCESS_ALL);
	struct ibv_cq *cq = end_cq(e, 2 * WINDOW, NULL);
	struct link *link = LINK_OPEN(e, .send_cq = cq, .recv_cq = cq, .send_depth = WINDOW,
				      .recv_depth = WINDOW);
	uint32_t posted = 0, sent = 0, ready = 0, received = 0;

	while (sent < MESSAGES || received < MESSAGES) {
		struct ibv_wc wc;

		for (; ready < MESSAGES && ready - received < WINDOW; ready++)
			post_recv_list(link, ready,
				       &(struct ibv_sge){ (uintptr_t)inbox + ready % WINDOW * SLOT,
							  SLOT, mr->lkey },
				       1);
		for (; posted < MESSAGES && posted - sent < WINDOW; posted++) {
			uint8_t *bytes = memory + posted % WINDOW * SLOT;
			struct ibv_sge sge = { (uintptr_t)bytes, length_of(posted), mr->lkey };
			struct ibv_send_wr wr =
				link_request(link, IBV_WR_SEND, posted, &sge, !!sge.length);

			fill_pattern(bytes, sge.length, posted);
			post_request(link, &wr);
		}
		wc = spin_for_wc(cq);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		if (wc.opcode == IBV_WC_SEND) {
			assert_int_equal(wc.wr_id, sent++);
			continue;
		}
		assert_int_equal(wc.wr_id, received);
		assert_int_equal(wc.byte_len, length_of(received));
		check_pattern(inbox + received % WINDOW * SLOT, wc.byte_len, received);
		received++;
	}
}

/* Without mere reservations, such as the 64 MiB that libc takes at a thread's first malloc(). */
static long mapped_kib(void)
{
	FILE *file = MUST(fopen("/proc/self/maps", "re"));
	char *line = NULL, *rest;
	size_t room = 0;
	long kib = 0;

	while (getline(&line, &room, file) > 0) {
		const unsigned long start = strtoul(line, &rest, 16);
		const unsigned long end = strtoul(rest + 1, &rest, 16);

		if (strncmp(rest, " ---p", 5) != 0)
			kib += (long)((end - start) >> 10);
	}
	free(line);
	fclose(file);
	return kib;
}

static void staging_memory_is_bounded(struct end *e)
{
	enum {
		LINKS = 100
	};
	struct link *links[LINKS];
	long before;

	for (unsigned i = 0; i < LINKS; i++) {
		links[i] = LINK_OPEN(e);
		link_prove(links[i]);
		warm_up(links[i], true);
		if (!e->active)
			post_recv(links[i], 2, 0, LENGTH);
	}
	end_sync(e);
	before = mapped_kib();
	for (unsigned i = 0; i < LINKS; i++) {
		if (e->active)
			post_op(links[i], IBV_WR_SEND, 1, 0, LENGTH);
		assert_int_equal(
			spin_for_wc(e->active ? links[i]->send_cq : links[i]->recv_cq).status,
			IBV_WC_SUCCESS);
	}
	assert_in_range(mapped_kib(), 0, before + (5 << 10));
}

static const struct scenario scenarios[] = {
	APART(warm_links_stage),
	APART(observed_links_do_not, .options = "--trace staged.out"),
	APART(observed_links_do_not, .end_options = { [0] = "--pcap staged.out" }),
	APART(observed_links_do_not, .end_options = { [1] = "--pcap staged.out" }),
	APART(observed_links_do_not, .end_options = { [1] = "--check" }),
	APART(receiver_sleeps_on_its_channel),
	APART(receiver_stops_polling, .arg = WATCHES_BUFFER),
	APART(receiver_stops_polling, .arg = IS_STOPPED),
	APART(receiver_stops_polling, .arg = MOVES_TO_ERR),
	APART(sender_sleeps_on_its_channel),
	APART(sender_goes, .arg = KILLED_AFTER_COMPLETION),
	APART(sender_goes, .arg = DESTROYED_AT_ONCE),
	APART(nobody_looks_after_the_post),
	APART(source_is_deregistered_at_once),
	APART(receiver_dies_with_the_message),
	APART(failures_are_the_same, .arg = RECEIVE_PROTECTED),
	APART(failures_are_the_same, .arg = RECEIVE_UNMAPPED),
	APART(failures_are_the_same, .arg = RECEIVE_SHORT),
	APART(failures_are_the_same, .arg = SOURCE_PROTECTED),
	APART(failures_are_the_same, .arg = SOURCE_END_PROTECTED),
	APART(order_holds),
	APART(streams_arrive_whole),
	APART(staging_memory_is_bounded),
};
HARNESS_MAIN(scenarios)
