// SPDX-License-Identifier: MIT
/* Memory windows of both types, and invalidation. The passive end owns the window. */
#include "tests/verbs/failure.h"

#define START 5000
#define LENGTH 1000

struct window {
	struct link *link;
	struct ibv_mr *mr; /* with no remote rights of its own */
	struct ibv_mw *mw;
	uint32_t key; /* the latest; on the active end, the peer's */
};

static int destroy_window(void *mw)
{
	return ibv_dealloc_mw(mw);
}

static struct window open_window(struct end *e, enum ibv_mw_type type)
{
	struct window window = { .link = LINK_OPEN(e) };

	window.mr = end_mr(e, e->pd, e->buffer, 8192, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	window.mw = MUST(ibv_alloc_mw(e->pd, type));
	window.key = window.mw->rkey;
	end_defer(e, destroy_window, window.mw);
	return window;
}

static void post_bind(struct window *window, size_t start, size_t length, unsigned access)
{
	const struct ibv_mw_bind_info info = { window->mr,
					       (uintptr_t)window->link->end->buffer + start, length,
					       access };
	struct ibv_mw_bind bind = { .wr_id = 1,
				    .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = info };
	struct ibv_send_wr wr = link_request(window->link, IBV_WR_BIND_MW, 1, NULL, 0);

	if (window->mw->type == IBV_MW_TYPE_1) {
		OK(ibv_bind_mw(window->link->qp, window->mw, &bind));
		assert_int_not_equal(window->mw->rkey, window->key);
		window->key = window->mw->rkey;
		return;
	}
	wr.bind_mw.mw = window->mw;
	wr.bind_mw.rkey = window->key = ibv_inc_rkey(window->key);
	wr.bind_mw.bind_info = info;
	post_request(window->link, &wr);
}

/* Both ends call this and the next. */
static void bind_window(struct window *window, size_t length, unsigned access)
{
	struct end *e = window->link->end;

	if (!e->active) {
		post_bind(window, START, length, access);
		expect_sent(window->link, 1, IBV_WR_BIND_MW);
	}
	const uint32_t key = end_swap_number(e, window->key);

	if (e->active)
		window->key = key;
}

static void invalidate_locally(struct window *window)
{
	struct ibv_send_wr wr = link_request(window->link, IBV_WR_LOCAL_INV, 1, NULL, 0);

	wr.invalidate_rkey = window->key;
	if (!window->link->end->active) {
		post_request(window->link, &wr);
		expect_sent(window->link, 1, IBV_WR_LOCAL_INV);
	}
	end_sync(window->link->end);
}

static void post_write(struct link *link, uint64_t addr, uint32_t key, uint32_t seed)
{
	struct ibv_sge sge = end_sge(link->end, 0, LENGTH);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 2, &sge, 1);

	fill_pattern(link->end->buffer, LENGTH, seed);
	aim_request(&wr, addr, key);
	post_request(link, &wr);
}

static uint64_t window_address(const struct window *window)
{
	return window->link->remote.buffer.addr + START;
}

static void write_works(const struct window *window, uint64_t addr, uint32_t seed)
{
	struct end *e = window->link->end;

	if (e->active) {
		post_write(window->link, addr, window->key, seed);
		expect_sent(window->link, 2, IBV_WR_RDMA_WRITE);
	} else {
		await_pattern(e->buffer + START, LENGTH, seed);
		memset(e->buffer + START, POISON, LENGTH);
	}
	end_sync(e);
}

static void write_fails(struct link *link, uint64_t addr, uint32_t key)
{
	struct end *e = link->end;

	end_sync(e);
	if (e->active) {
		post_write(link, addr, key, 9);
		expect_send_failure(link, 2, IBV_WC_REM_ACCESS_ERR);
	} else {
		expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
		check_poison(e->buffer, 8192);
	}
	expect_finding("protection", NULL);
}

/* The argument of these is the window's type. */

static void rebinding_retires_the_key(struct end *e)
{
	struct window window = open_window(e, e->scenario->arg);
	uint32_t old_key = 0;

	/* Past the wrap of the key's low byte. */
	for (uint32_t i = 0; i < 260; i++) {
		old_key = window.key;
		if (i && e->scenario->arg == IBV_MW_TYPE_2)
			invalidate_locally(&window);
		bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
		write_works(&window, window_address(&window), i);
	}
	write_fails(window.link, window_address(&window), old_key);
}

static void beyond_the_window(struct end *e)
{
	struct window window = open_window(e, e->scenario->arg);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	write_fails(window.link, window_address(&window) + 1, window.key);
}

static void without_the_right(struct end *e)
{
	struct window window = open_window(e, e->scenario->arg);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	write_fails(window.link, window_address(&window), window.key);
}

static void deallocated(struct end *e)
{
	struct window window = open_window(e, e->scenario->arg);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	if (!e->active) {
		assert_int_equal(ibv_dereg_mr(window.mr), EBUSY);
		expect_finding("in-use", NULL);
	}
	write_works(&window, window_address(&window), 1);
	end_release(e, window.mw);
	end_release(e, window.mr);
	write_fails(window.link, window_address(&window), window.key);
}

/* A type 1 window belongs to its PD, and a type 2 window to the queue pair that bound it. */
static void through_another_qp(struct end *e)
{
	struct window window = open_window(e, e->scenario->arg);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	window.link = LINK_OPEN(e);
	if (e->scenario->arg == IBV_MW_TYPE_1)
		write_works(&window, window_address(&window), 1);
	else
		write_fails(window.link, window_address(&window), window.key);
}

static void empty_bind_unbinds(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_1);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	bind_window(&window, 0, IBV_ACCESS_REMOTE_WRITE);
	end_release(e, window.mr);
	write_fails(window.link, window_address(&window), window.key);
}

static void empty_bind_of_type_2_fails(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_2);

	post_bind(&window, START, 0, IBV_ACCESS_REMOTE_READ);
	expect_send_failure(window.link, 1, IBV_WC_MW_BIND_ERR);
	expect_finding("protection", "no bytes");
}

static void zero_based(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_2);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);
	write_works(&window, 0, 1);
}

static void invalidated_locally(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_2);

	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	invalidate_locally(&window);
	write_fails(window.link, window_address(&window), window.key);
}

/* The argument is the opcode. The window stays bound. */
static void invalidated_through_another_qp(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_2);
	struct link *other = LINK_OPEN(e, .timeout = 10);
	struct ibv_send_wr wr = link_request(other, e->scenario->arg, 1, NULL, 0);

	if (!e->active && wr.opcode == IBV_WR_SEND_WITH_INV)
		post_recv(other, 2, 10000, 100);
	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	wr.invalidate_rkey = window.key;
	if (!e->active && wr.opcode == IBV_WR_LOCAL_INV) {
		post_request(other, &wr);
		expect_send_failure(other, 1, IBV_WC_MW_BIND_ERR);
	} else if (!e->active) {
		expect_wc(other->recv_cq, 2, IBV_WC_LOC_ACCESS_ERR);
	} else if (wr.opcode == IBV_WR_SEND_WITH_INV) {
		post_request(other, &wr);
		expect_send_failure(other, 1, IBV_WC_RETRY_EXC_ERR);
		expect_finding("unreachable-peer", NULL);
	}
	if (!e->active)
		expect_finding("protection", "another QP has bound the window");
	end_sync(e);
	write_works(&window, window_address(&window), 1);
}

/* The responder fails without a NAK, so the requester runs out of tries. */
static void send_invalidates_a_bad_key(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 10);
	struct ibv_sge sge = end_sge(e, 0, 100);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND_WITH_INV, 1, &sge, 1);

	if (!e->active)
		post_recv(link, 2, 0, 100);
	end_sync(e);
	if (e->active) {
		wr.invalidate_rkey = 0xbad00;
		post_request(link, &wr);
		expect_send_failure(link, 1, IBV_WC_RETRY_EXC_ERR);
		expect_finding("unreachable-peer", NULL);
	} else {
		expect_wc(link->recv_cq, 2, IBV_WC_LOC_ACCESS_ERR);
		expect_state(link, IBV_QPS_ERR);
		expect_finding("protection", "cannot be invalidated");
	}
}

static void invalidated_by_a_send(struct end *e)
{
	struct window window = open_window(e, IBV_MW_TYPE_2);
	struct ibv_sge sge = end_sge(e, 10000, 100);
	struct ibv_send_wr wr = link_request(window.link, IBV_WR_SEND_WITH_INV, 3, &sge, 1);

	if (!e->active)
		post_recv(window.link, 4, 10000, 100);
	bind_window(&window, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	if (e->active) {
		fill_pattern(e->buffer + 10000, 100, 1);
		wr.invalidate_rkey = window.key;
		post_request(window.link, &wr);
		expect_sent(window.link, 3, IBV_WR_SEND_WITH_INV);
	} else {
		const struct ibv_wc wc = expect_received(window.link, 4, 100);

		assert_int_equal(wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM),
				 IBV_WC_WITH_INV);
		assert_int_equal(wc.invalidated_rkey, window.key);
		check_pattern(e->buffer + 10000, 100, 1);
	}
	write_fails(window.link, window_address(&window), window.key);
}

enum bad_bind {
	NO_BIND_RIGHT,
	NO_LOCAL_WRITE,
	PAST_THE_REGION,
	STILL_BOUND
};

static void bind_fails(struct end *e)
{
	const enum bad_bind flaw = e->scenario->arg;
	struct window window = open_window(e, IBV_MW_TYPE_2);

	if (flaw == NO_BIND_RIGHT)
		window.mr = e->mr;
	if (flaw == NO_LOCAL_WRITE)
		window.mr = end_mr(e, e->pd, e->buffer, 8192, IBV_ACCESS_MW_BIND);
	if (flaw == STILL_BOUND) {
		post_bind(&window, START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
		expect_sent(window.link, 1, IBV_WR_BIND_MW);
	}
	post_bind(&window, START, flaw == PAST_THE_REGION ? 8192 - START + 1 : LENGTH,
		  IBV_ACCESS_REMOTE_WRITE);
	expect_send_failure(window.link, 1, IBV_WC_MW_BIND_ERR);
	expect_finding("protection", NULL);
}

static void keeps_its_pd(struct end *e)
{
	struct ibv_pd *pd = end_pd(e);

	if (!has(e, TRAIT_WINDOWS)) {
		allow_finding("unsupported");
		REFUSED(ibv_alloc_mw(pd, IBV_MW_TYPE_1), EOPNOTSUPP);
		return;
	}
	end_defer(e, destroy_window, MUST(ibv_alloc_mw(pd, IBV_MW_TYPE_1)));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	expect_finding("in-use", NULL);
}

#define WINDOWS .needs = TRAIT_WINDOWS
#define BOTH_TYPES(function) \
	PAIR(function, WINDOWS, .arg = IBV_MW_TYPE_1), PAIR(function, WINDOWS, .arg = IBV_MW_TYPE_2)

static const struct scenario scenarios[] = {
	BOTH_TYPES(rebinding_retires_the_key),
	BOTH_TYPES(beyond_the_window),
	BOTH_TYPES(without_the_right),
	BOTH_TYPES(deallocated),
	BOTH_TYPES(through_another_qp),
	PAIR(empty_bind_unbinds, WINDOWS),
	SOLO(empty_bind_of_type_2_fails, .needs = TRAIT_WINDOWS | TRAIT_EMPTY_BIND_FAILS),
	PAIR(zero_based, WINDOWS),
	PAIR(invalidated_locally, WINDOWS),
	PAIR(invalidated_by_a_send, WINDOWS),
	PAIR(invalidated_through_another_qp, WINDOWS, .arg = IBV_WR_LOCAL_INV),
	PAIR(invalidated_through_another_qp, WINDOWS, .arg = IBV_WR_SEND_WITH_INV),
	PAIR(send_invalidates_a_bad_key, WINDOWS),
	SOLO(bind_fails, WINDOWS, .arg = NO_BIND_RIGHT),
	SOLO(bind_fails, WINDOWS, .arg = NO_LOCAL_WRITE),
	SOLO(bind_fails, WINDOWS, .arg = PAST_THE_REGION),
	SOLO(bind_fails, WINDOWS, .arg = STILL_BOUND),
	SOLO(keeps_its_pd),
};

HARNESS_MAIN(scenarios)
