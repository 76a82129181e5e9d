// SPDX-License-Identifier: MIT
/* Making the queue pairs of a link and taking them through the InfiniBand states. */
#include "tests/support/internal.h"

static int destroy_link(void *object)
{
	struct link *link = object;
	int error = ibv_destroy_qp(link->qp);

	if (link->iwarp)
		iwarp_close(link->iwarp);
	if (link->ah)
		OK(ibv_destroy_ah(link->ah));
	free(link);
	return error;
}

/* Room for a queue whose depth the device has rounded up. */
static struct ibv_cq *cq_for(struct end *e, uint32_t depth, struct ibv_comp_channel *channel)
{
	return end_cq(e, 2 * depth + 64, channel);
}

static void trade_addresses(struct link *link)
{
	struct end *e = link->end;
	struct link_address mine;

	memset(&mine, 0, sizeof(mine)); /* the padding is sent too */
	mine.gid = e->gid;
	mine.lid = e->port.lid;
	mine.qpn = link->qp->qp_num;
	mine.psn = link->options.psn;
	mine.buffer.addr = (uintptr_t)e->buffer;
	mine.buffer.rkey = e->mr->rkey;
	end_swap(e, link->options.peer, &mine, &link->remote, sizeof(mine));
}

struct link *link_create(struct end *e, struct link_options options)
{
	struct link *link = MUST(calloc(1, sizeof(*link)));

	link->end = e;
	link->options = options;
	link->header = options.type == IBV_QPT_UD ? GRH_SIZE : 0;
	link->send_cq = options.send_cq ?: cq_for(e, options.send_depth, options.channel);
	link->recv_cq = options.recv_cq ?: cq_for(e, options.recv_depth, options.channel);

	struct ibv_qp_init_attr init = {
		.qp_context = link,
		.send_cq = link->send_cq,
		.recv_cq = link->recv_cq,
		.srq = options.srq,
		.cap = { .max_send_wr = options.send_depth,
			 .max_recv_wr = options.srq ? 0 : options.recv_depth,
			 .max_send_sge = options.send_sges,
			 .max_recv_sge = options.srq ? 0 : options.recv_sges,
			 .max_inline_data = options.inline_size },
		.qp_type = options.type,
		.sq_sig_all = options.signal_all,
	};

	link->qp = MUST((options.create ?: ibv_create_qp)(options.pd, &init));
	link->cap = init.cap;
	end_defer(e, destroy_link, link);
	trade_addresses(link);
	return link;
}

struct ibv_ah_attr link_path(const struct link *link)
{
	const struct end *e = link->end;
	struct ibv_ah_attr path = { .dlid = link->remote.lid, .port_num = END_PORT };

	if (link->options.global || !has(e, TRAIT_LIDS)) {
		path.is_global = 1;
		path.grh.dgid = link->remote.gid;
		path.grh.sgid_index = e->gid_index;
		path.grh.hop_limit = 64;
	}
	return path;
}

/* The required attributes, from the table of QP state transitions in the specification. */
static int required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int requester =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		if (type == IBV_QPT_UD)
			return 0;
		return path | (type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV ? responder : 0);
	case IBV_QPS_RTS:
		if (type == IBV_QPT_XRC_RECV)
			return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
		return IBV_QP_SQ_PSN |
		       (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND ? requester : 0);
	default:
		return 0;
	}
}

int link_attributes(const struct link *link, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	const struct link_options *options = &link->options;

	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = END_PORT,
		.qkey = options->qkey,
		.qp_access_flags = options->access,
		.ah_attr = link_path(link),
		.path_mtu = options->mtu,
		.dest_qp_num = link->remote.qpn,
		.rq_psn = link->remote.psn,
		.sq_psn = options->psn,
		.max_dest_rd_atomic = options->rd_atomic,
		.max_rd_atomic = options->rd_atomic,
		.min_rnr_timer = options->rnr_timer,
		.timeout = options->timeout,
		.retry_cnt = options->retries,
		.rnr_retry = options->rnr_retries,
	};
	return IBV_QP_STATE | required_mask(link->qp->qp_type, state);
}

void link_move(struct link *link, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = link_attributes(link, state, &attr);

	/* Only the first arrival in RTS takes attributes. */
	if (state == IBV_QPS_RTS && link->qp->state != IBV_QPS_RTR)
		mask = IBV_QP_STATE;
	OK(ibv_modify_qp(link->qp, &attr, mask));
}

void link_raise(struct link *link, enum ibv_qp_state state)
{
	for (enum ibv_qp_state step = IBV_QPS_INIT; step <= state; step++)
		link_move(link, step);
	if (link->options.type == IBV_QPT_UD && !link->ah) {
		struct ibv_ah_attr path = link_path(link);

		link->ah = MUST(ibv_create_ah(link->options.pd, &path));
	}
}

struct link *link_connect(struct link *link)
{
	if (has(link->end, TRAIT_IB_TRANSPORT))
		link_raise(link, IBV_QPS_RTS);
	else
		iwarp_connect(link);
	end_meet(link->end, link->options.peer);
	return link;
}

enum ibv_qp_state link_state(const struct link *link)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(link->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void expect_state(const struct link *link, enum ibv_qp_state state)
{
	if (has(link->end, TRAIT_QUERY_QP))
		AWAIT(link_state(link) == state);
}
