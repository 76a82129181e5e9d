// SPDX-License-Identifier: MIT
/* Makes queue pairs, moves them through their states, and notes their completions and events. */
#include "tests/linux/probe.h"

const enum ibv_qp_type qp_types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

struct ibv_qp_init_attr new_qp_attributes(enum ibv_qp_type type)
{
	const struct ibv_qp_init_attr init = {
		.send_cq = ibv_create_cq(probe.context, 8 * QUEUE_DEPTH, NULL, NULL, 0),
		.recv_cq = ibv_create_cq(probe.context, 8 * QUEUE_DEPTH, NULL, NULL, 0),
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 2, 2, 32 },
		.qp_type = type,
	};

	NEED(init.send_cq && init.recv_cq);
	return init;
}

struct ibv_qp *create_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = new_qp_attributes(type);
	struct ibv_qp *qp = ibv_create_qp(probe.pd, &init);

	NEED(qp);
	return qp;
}

void destroy_qp(struct ibv_qp *qp)
{
	struct ibv_cq *send_cq = qp->send_cq, *recv_cq = qp->recv_cq;

	NEED(!ibv_destroy_qp(qp) && !ibv_destroy_cq(send_cq) && !ibv_destroy_cq(recv_cq));
}

struct ibv_qp_attr loopback_attributes(const struct ibv_qp *qp)
{
	const uint32_t psn = random_between(0, 0xffffff);

	return (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_1024,
		.qkey = QKEY,
		.rq_psn = psn,
		.sq_psn = psn,
		.dest_qp_num = qp->qp_num,
		.qp_access_flags = REMOTE_RIGHTS,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
		.ah_attr = probe.own_path,
		.alt_ah_attr = probe.own_path,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 1,
		.port_num = 1,
		.timeout = 17,
		.retry_cnt = 2,
		.rnr_retry = 1,
		.alt_port_num = 1,
		.alt_timeout = 17,
	};
}

int required_mask(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to)
{
	const bool is_rc = type == IBV_QPT_RC, is_ud = type == IBV_QPT_UD;
	int mask = IBV_QP_STATE;

	if (from == IBV_QPS_RESET && to == IBV_QPS_INIT)
		mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			(is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	if (from == IBV_QPS_INIT && to == IBV_QPS_RTR && !is_ud)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			(is_rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	if (from == IBV_QPS_RTR && to == IBV_QPS_RTS)
		mask |= IBV_QP_SQ_PSN | (is_rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
							 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
					       : 0);
	return mask;
}

static struct ibv_qp_attr query(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	NEED(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr;
}

void advance_qp(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state to)
{
	static const enum ibv_qp_state next[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_RESET] = IBV_QPS_INIT,
		[IBV_QPS_INIT] = IBV_QPS_RTR,
		[IBV_QPS_RTR] = IBV_QPS_RTS,
		[IBV_QPS_RTS] = IBV_QPS_SQD,
	};

	while (qp->state != to) {
		const bool is_last = qp->state == (probe.is_iwarp ? IBV_QPS_INIT : IBV_QPS_RTS);

		attr.qp_state = is_last ? to : next[qp->state];
		errno = ibv_modify_qp(qp, &attr,
				      required_mask(qp->qp_type, qp->state, attr.qp_state));
		NEED(!errno);
	}
	/* rxe drains in the background, and reports it whether asked to or not. */
	if (to == IBV_QPS_SQD) {
		NEED(WAIT_FOR(CERTAIN, !query(qp).sq_draining));
		discard_events();
	}
}

struct ibv_qp *loopback_qp(enum ibv_qp_type type, enum ibv_qp_state state)
{
	struct ibv_qp *qp = create_qp(type);

	advance_qp(qp, loopback_attributes(qp), state);
	return qp;
}

void note_state(struct ibv_qp *qp)
{
	if (!probe.is_iwarp)
		note("state", state_name(query(qp).qp_state));
}

struct ibv_sge buffer_sge(size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)probe.buffer + offset, length, probe.mr->lkey };
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(qp, wr, &bad);
}

int post_receive(struct ibv_qp *qp, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return ibv_post_recv(qp, &wr, &bad);
}

bool note_completion(const char *field, struct ibv_cq *cq, enum odds odds, struct ibv_wc *wc)
{
	struct ibv_wc unwanted;
	bool found;

	wc = wc ? wc : &unwanted;
	*wc = (struct ibv_wc){ .status = IBV_WC_GENERAL_ERR };
	found = WAIT_FOR(odds, ibv_poll_cq(cq, 1, wc) == 1);
	note(field, found ? status_name(wc->status) : "none");
	return found;
}

void note_events(enum odds odds)
{
	struct ibv_async_event event;
	bool found = false;

	while (WAIT_FOR(found ? UNLIKELY : odds, !ibv_get_async_event(probe.context, &event))) {
		note("events", event_name(event.event_type));
		ibv_ack_async_event(&event);
		found = true;
	}
	if (!found)
		note("events", "none");
}

void discard_events(void)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(probe.context, &event))
		ibv_ack_async_event(&event);
}
