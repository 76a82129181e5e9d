// SPDX-License-Identifier: MIT
/* Protection errors in a request, a receive and a remote region: the statuses, events and bytes. */
#include "tests/verbs/failure.h"

#define MARGIN 4096UL
#define REGION 8192UL

enum fault {
	UNKNOWN_KEY,
	DEREGISTERED,
	OTHER_PD,
	BEFORE_START,
	PAST_END,
	WRAPS,
	NO_RIGHT
};

/* Memory that a request must fail to reach. */
struct forbidden {
	const uint8_t *memory;
	struct ibv_sge sge;
	uint32_t rkey;
};

/* `access` is what the region gets in the case NO_RIGHT. */
static struct forbidden forbid(struct end *e, uint32_t length, unsigned access)
{
	const enum fault fault = e->scenario->arg;
	const size_t step = opcode_is_atomic(e->scenario->opcode) ? 8 : 1;
	uint8_t *memory = end_memory(e, REGION + 2 * MARGIN);
	struct ibv_mr *mr = end_mr(e, fault == OTHER_PD ? end_pd(e) : e->pd, memory + MARGIN,
				   REGION, fault == NO_RIGHT ? access : ACCESS_ALL);
	struct forbidden place = { memory, { (uintptr_t)mr->addr, length, mr->lkey }, mr->rkey };

	switch (fault) {
	case UNKNOWN_KEY:
		place.sge.lkey ^= 0x00250500;
		place.rkey ^= 0x00250500;
		break;
	case DEREGISTERED:
		end_release(e, mr);
		break;
	case BEFORE_START:
		place.sge.addr -= step;
		break;
	case PAST_END:
		place.sge.addr += REGION - length + step;
		break;
	case WRAPS:
		place.sge.addr = UINT64_MAX - 7;
		break;
	case OTHER_PD:
	case NO_RIGHT:
		break;
	}
	return place;
}

static uint32_t message_length(const struct end *e)
{
	return opcode_is_atomic(e->scenario->opcode) ? 8 : 200;
}

/* A refused access has no effect, not even on its bytes that were in range. */
static void conclude(struct end *e, const struct forbidden *place, const char *rule)
{
	expect_finding(rule, NULL);
	end_sync(e);
	check_poison(place->memory, REGION + 2 * MARGIN);
}

static void expect_flushed_witness(struct link *link)
{
	allow_finding("flushed");
	expect_wc(link->recv_cq, WITNESS, IBV_WC_WR_FLUSH_ERR);
	expect_state(link, IBV_QPS_ERR);
}

static void local(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	/* On iWARP a read's sink needs remote write access too. */
	const unsigned access = has(e, TRAIT_IB_TRANSPORT) ? 0 : IBV_ACCESS_LOCAL_WRITE;
	struct forbidden place = forbid(e, message_length(e), access | IBV_ACCESS_REMOTE_READ);
	struct ibv_send_wr wr = link_request(link, e->scenario->opcode, 1, &place.sge, 1);

	link_prove(link);
	memset(e->buffer, 0, 1000);
	post_recv(link, WITNESS, 0, 500);
	end_sync(e);
	if (e->active) {
		wr.send_flags = 0; /* an error completes even an unsignalled request */
		post_request(link, &wr);
	}
	if (!has(e, TRAIT_IB_TRANSPORT)) {
		expect_termination(link);
		if (e->active)
			assert_int_not_equal(next_wc(link->send_cq).status, IBV_WC_SUCCESS);
	} else if (e->active) {
		expect_send_failure(link, 1, IBV_WC_LOC_PROT_ERR);
		if (e->scenario->type == IBV_QPT_RC)
			expect_flushed_witness(link);
	}
	/* Across a wire the peer knows only what the TERMINATE says: a violation of access rights.
	 */
	if (e->scenario->arg == NO_RIGHT && !has(e, TRAIT_IB_TRANSPORT) &&
	    !has(e, TRAIT_SHARED_FABRIC))
		expect_finding("protection", "TERMINATE 0x0102");
	conclude(e, &place,
		 e->scenario->arg == NO_RIGHT && !has(e, TRAIT_IB_TRANSPORT) ? "unsupported"
									     : "protection");
	assert_int_equal(e->buffer[0], 0);
	if (!e->active)
		expect_state(link, IBV_QPS_RTS);
}

static void in_a_receive(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct forbidden place = forbid(e, link->header + 200, 0);

	if (!e->active)
		post_recv_list(link, 2, &place.sge, 1);
	post_recv(link, WITNESS, 1000, 500);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, 200, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 200);
	}
	if (!has(e, TRAIT_IB_TRANSPORT)) {
		expect_termination(link);
	} else if (!e->active) {
		expect_wc(link->recv_cq, 2, IBV_WC_LOC_PROT_ERR);
		expect_flushed_witness(link);
	} else if (e->scenario->type == IBV_QPT_RC) {
		expect_send_failure(link, 1, IBV_WC_REM_OP_ERR);
		expect_flushed_witness(link);
	} else {
		expect_sent(link, 1, IBV_WR_SEND);
	}
	conclude(e, &place, "protection");
}

static unsigned right_needed(enum ibv_wr_opcode opcode)
{
	if (opcode_is_atomic(opcode))
		return IBV_ACCESS_REMOTE_ATOMIC;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

/* The active end aims a request at the passive end's forbidden memory. */
static struct forbidden trespass(struct link *link)
{
	struct end *e = link->end;
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	struct forbidden place = forbid(e, message_length(e), ACCESS_ALL & ~right_needed(opcode));
	struct ibv_sge sge = end_sge(e, 0, message_length(e));
	struct ibv_send_wr wr = link_request(link, opcode, 1, &sge, 1);
	const uint64_t addr = end_swap_number(e, place.sge.addr);

	aim_request(&wr, addr, end_swap_number(e, place.rkey));
	if (opcode_is_atomic(opcode))
		wr.wr.atomic.compare_add = 1;
	fill_pattern(e->buffer, sge.length, 1);
	if (e->active)
		post_request(link, &wr);
	return place;
}

static void remote(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	post_recv(link, WITNESS, 1000, 500);
	const struct forbidden place = trespass(link);

	if (!has(e, TRAIT_IB_TRANSPORT)) {
		expect_termination(link);
	} else {
		if (e->active)
			expect_send_failure(link, 1, IBV_WC_REM_ACCESS_ERR);
		else
			expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
		expect_flushed_witness(link);
	}
	conclude(e, &place, "protection");
	check_pattern(e->buffer, message_length(e), 1);
}

/* UC drops the message, tells neither side, and goes on. */
static void remote_unreliable(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	const struct forbidden place = trespass(link);

	if (e->active)
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	link_prove(link);
	allow_finding("protection");
	allow_finding("dropped");
	check_poison(place.memory, REGION + 2 * MARGIN);
}

/* The specification lets an adapter call this an access error or an invalid request. */
static void qp_without_the_right(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	struct link *link = LINK_OPEN(e, .access = ACCESS_REMOTE & ~right_needed(opcode));
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	if (e->active) {
		fill_pattern(e->buffer, 8, 1);
		post_op(link, opcode, 1, 0, 8);
		status = next_wc(link->send_cq).status;
		assert_true(status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR);
		check_pattern(e->buffer, 8, 1);
	}
	status = end_swap_number(e, status);
	if (!e->active) {
		expect_async(e,
			     status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR
							     : IBV_EVENT_QP_REQ_ERR,
			     link->qp);
		check_poison(e->buffer, 8);
	}
	expect_state(link, IBV_QPS_ERR);
	expect_finding("protection", NULL);
}

/* A key that has worked must stop working, whatever the device remembers of it. */
static void key_withdrawn_after_use(struct end *e)
{
	struct ibv_mr *mr = end_mr(e, e->pd, e->buffer, END_BUFFER_SIZE, ACCESS_ALL);
	struct link *link = LINK_OPEN(e);

	link->remote.buffer = end_swap_region(e, mr);
	if (e->active) {
		fill_pattern(e->buffer, 10000, 1);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 10000);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		fill_pattern(e->buffer, 10000, 2);
	} else {
		await_pattern(e->buffer, 10000, 1);
		end_release(e, mr);
		/* This may take the old region's slot, but not its key. */
		if (has(e, TRAIT_IB_TRANSPORT))
			end_mr(e, e->pd, e->buffer, END_BUFFER_SIZE, ACCESS_ALL);
	}
	post_recv(link, WITNESS, 20000, 8);
	end_sync(e);
	if (e->active)
		post_op(link, IBV_WR_RDMA_WRITE, 2, 0, 10000);
	if (!has(e, TRAIT_IB_TRANSPORT))
		expect_termination(link);
	else if (e->active)
		expect_send_failure(link, 2, IBV_WC_REM_ACCESS_ERR);
	expect_finding("protection", NULL);
	allow_leftovers(e);
	end_sync(e);
	check_pattern(e->buffer, 10000, e->active ? 2 : 1);
}

#define EACH_FAULT(function, ...)                                 \
	PAIR(function, .arg = UNKNOWN_KEY, __VA_ARGS__),          \
		PAIR(function, .arg = DEREGISTERED, __VA_ARGS__), \
		PAIR(function, .arg = OTHER_PD, __VA_ARGS__),     \
		PAIR(function, .arg = BEFORE_START, __VA_ARGS__), \
		PAIR(function, .arg = PAST_END, __VA_ARGS__),     \
		PAIR(function, .arg = WRAPS, __VA_ARGS__)

static const struct scenario scenarios[] = {
	EACH_FAULT(local, .opcode = IBV_WR_SEND),
	PAIR(local, .arg = PAST_END, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(local, .arg = PAST_END, .opcode = IBV_WR_RDMA_READ),
	PAIR(local, .arg = NO_RIGHT, .opcode = IBV_WR_RDMA_READ),
	PAIR(local, .arg = NO_RIGHT, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(local, .arg = OTHER_PD, .type = IBV_QPT_UC),
	PAIR(local, .arg = OTHER_PD, .type = IBV_QPT_UD),

	EACH_FAULT(in_a_receive, .type = IBV_QPT_RC),
	PAIR(in_a_receive, .arg = NO_RIGHT),
	PAIR(in_a_receive, .arg = NO_RIGHT, .type = IBV_QPT_UC),
	PAIR(in_a_receive, .arg = NO_RIGHT, .type = IBV_QPT_UD),

	EACH_FAULT(remote, .opcode = IBV_WR_RDMA_WRITE),
	EACH_FAULT(remote, .opcode = IBV_WR_RDMA_READ),
	PAIR(remote, .arg = NO_RIGHT, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(remote, .arg = NO_RIGHT, .opcode = IBV_WR_RDMA_READ),
	PAIR(remote, .arg = NO_RIGHT, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(remote, .arg = PAST_END, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(remote, .arg = OTHER_PD, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP),
	PAIR(remote_unreliable, .arg = PAST_END, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE),

	PAIR(qp_without_the_right, .needs = TRAIT_IB_TRANSPORT, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(qp_without_the_right, .needs = TRAIT_IB_TRANSPORT, .opcode = IBV_WR_RDMA_READ),
	PAIR(qp_without_the_right, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(key_withdrawn_after_use),
};

HARNESS_MAIN(scenarios)
