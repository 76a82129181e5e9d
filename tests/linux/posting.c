// SPDX-License-Identifier: MIT
/* Posting: each opcode on each type, each state, full queues, lists and flushes. */
#include "tests/linux/probe.h"

/* A QP and a valid send for it. On RoCE it is connected to itself. */
struct sender {
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_qp_attr attr;
	struct ibv_sge entries[64];
	struct ibv_send_wr wr;
};

static void open_sender(struct sender *sender, struct ibv_qp *qp, enum ibv_qp_state state)
{
	*sender = (struct sender){
		.qp = qp,
		.attr = loopback_attributes(qp),
		.wr = { .sg_list = sender->entries,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED },
	};
	FOR_EACH(entry, sender->entries)
		*entry = buffer_sge(0, 8);
	advance_qp(qp, sender->attr, state);
	if (qp->qp_type == IBV_QPT_UD) {
		sender->ah = ibv_create_ah(probe.pd, &probe.own_path);
		NEED(sender->ah);
		sender->wr.wr.ud.ah = sender->ah;
		sender->wr.wr.ud.remote_qpn = qp->qp_num;
		sender->wr.wr.ud.remote_qkey = QKEY;
	}
}

static void close_sender(const struct sender *sender)
{
	destroy_qp(sender->qp);
	NEED(!sender->ah || !ibv_destroy_ah(sender->ah));
}

static void note_request(struct sender *sender, enum odds odds)
{
	if (note_errno("post", post_send(sender->qp, &sender->wr)))
		note_completion("request", sender->qp->send_cq, odds, NULL);
}

static void move(struct sender *sender, enum ibv_qp_state state)
{
	sender->attr.qp_state = state;
	NEED(!ibv_modify_qp(sender->qp, &sender->attr, IBV_QP_STATE));
}

static void try_opcode(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct sender sender;

	open_sender(&sender, create_qp(type), IBV_QPS_RTS);
	NEED(!post_receive(sender.qp, buffer_sge(PAGE, PAGE)));
	sender.wr.opcode = opcode;
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		if (!sender.ah) {
			sender.wr.wr.atomic.remote_addr = (uintptr_t)probe.buffer;
			sender.wr.wr.atomic.rkey = probe.mr->rkey;
		}
	} else if (!sender.ah) {
		sender.wr.wr.rdma.remote_addr = (uintptr_t)probe.buffer;
		sender.wr.wr.rdma.rkey = probe.mr->rkey;
	}
	note_request(&sender, LIKELY);
	note_state(sender.qp);
	close_sender(&sender);
	report("%s %s", type_name(type), opcode_name(opcode));
}

/* rxe finishes a change of state in the background, where it would race with the next call. */
static void settle(void)
{
	WAIT_FOR(UNLIKELY, false);
	discard_events();
}

static void try_state(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const bool failed = state == IBV_QPS_ERR;
	struct sender sender;

	open_sender(&sender, create_qp(type), state);
	settle();
	if (note_errno("post", post_receive(sender.qp, buffer_sge(PAGE, PAGE))))
		note_completion("receive", sender.qp->recv_cq, failed ? LIKELY : UNLIKELY, NULL);
	report("%s receive in %s", type_name(type), state_name(state));

	note_request(&sender, failed || state == IBV_QPS_RTS ? LIKELY : UNLIKELY);
	if (!probe.is_iwarp && !failed && state != IBV_QPS_RTS) {
		if (state == IBV_QPS_SQD)
			move(&sender, IBV_QPS_RTS);
		advance_qp(sender.qp, sender.attr, IBV_QPS_RTS);
		note_completion("in_rts", sender.qp->send_cq,
				state == IBV_QPS_SQD ? LIKELY : UNLIKELY, NULL);
	}
	close_sender(&sender);
	report("%s send in %s", type_name(type), state_name(state));
}

static void try_limits(enum ibv_qp_type type)
{
	struct sender sender;
	struct ibv_recv_wr wrs[2] = { { .next = &wrs[1], .sg_list = sender.entries, .num_sge = 1 },
				      { .sg_list = sender.entries,
					.num_sge = COUNT_OF(sender.entries) } };
	struct ibv_recv_wr *bad = NULL;
	int error = 0, posted = 0;

	open_sender(&sender, create_qp(type), IBV_QPS_INIT);
	note_errno("post", ibv_post_recv(sender.qp, wrs, &bad));
	note_flag("blames_second", bad == &wrs[1]);
	report("%s receives, the second with too many entries", type_name(type));
	while (!error && posted++ < 100 * QUEUE_DEPTH)
		error = post_receive(sender.qp, buffer_sge(PAGE, PAGE));
	note_errno("post", error);
	note_flag("fits", posted >= QUEUE_DEPTH);
	report("%s receives until the queue is full", type_name(type));
	close_sender(&sender);
}

static void try_sends(struct sender *sender)
{
	const char *type = type_name(sender->qp->qp_type);
	struct ibv_send_wr second = sender->wr, *bad = NULL;

	second.num_sge = COUNT_OF(sender->entries);
	sender->wr.next = &second;
	note_errno("post", ibv_post_send(sender->qp, &sender->wr, &bad));
	note_flag("blames_second", bad == &second);
	note_completion("request", sender->qp->send_cq, LIKELY, NULL);
	report("%s sends, the second with too many entries", type);

	sender->wr.next = NULL;
	sender->wr.send_flags = IBV_SEND_INLINE;
	sender->entries[0].length = 1000;
	note_request(sender, UNLIKELY);
	report("%s send with too much inline", type);
}

/* In SQD, where nothing leaves the queue. */
static void try_full_send_queue(enum ibv_qp_type type)
{
	struct sender sender;
	int error = 0, posted = 0;

	open_sender(&sender, create_qp(type), IBV_QPS_SQD);
	while (!error && posted++ < 100 * QUEUE_DEPTH)
		error = post_send(sender.qp, &sender.wr);
	note_errno("post", error);
	note_flag("fits", posted > QUEUE_DEPTH);
	close_sender(&sender);
	report("%s sends until the queue is full", type_name(type));
}

static void try_flush(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const enum odds odds = state == IBV_QPS_ERR ? LIKELY : UNLIKELY;
	struct sender sender;

	open_sender(&sender, create_qp(type), probe.is_iwarp ? IBV_QPS_INIT : IBV_QPS_SQD);
	settle();
	for (int i = 0; i < 2; i++) {
		sender.wr.send_flags = i ? IBV_SEND_SIGNALED : 0;
		NEED(!post_receive(sender.qp, buffer_sge(PAGE, PAGE)));
		NEED(probe.is_iwarp || !post_send(sender.qp, &sender.wr));
	}
	move(&sender, state);
	for (int i = 0; i < 3; i++)
		note_completion("receives", sender.qp->recv_cq, i < 2 ? odds : UNLIKELY, NULL);
	for (int i = 0; i < 3 && !probe.is_iwarp; i++)
		note_completion("requests", sender.qp->send_cq, i < 2 ? odds : UNLIKELY, NULL);
	note_events(UNLIKELY);
	close_sender(&sender);
	report("%s two of each, then %s", type_name(type), state_name(state));
}

/* An unsignalled request fails. Its QP then gets a receive and another request. */
static void try_after_failure(enum ibv_qp_type type)
{
	struct sender sender;

	open_sender(&sender, create_qp(type), IBV_QPS_RTS);
	sender.entries[0].lkey ^= 0x00550000;
	sender.wr.send_flags = 0;
	note_request(&sender, LIKELY);
	report("%s unsignalled with a bad lkey", type_name(type));
	sender.entries[0].lkey = probe.mr->lkey;
	note_request(&sender, LIKELY);
	report("%s send after a failure", type_name(type));
	sender.attr.qp_state = IBV_QPS_RTS;
	note_errno("result", ibv_modify_qp(sender.qp, &sender.attr, IBV_QP_STATE));
	report("%s back to RTS after a failure", type_name(type));
	close_sender(&sender);
}

static void try_connected_iwarp(void)
{
	struct rdma_cm_id *id =
		connect_ids(prepare_ids(RDMA_PS_TCP, probe.is_subject), probe.is_subject);
	struct sender sender;

	NEED(!post_receive(id->qp, buffer_sge(PAGE, PAGE)));
	meet_peer();
	if (probe.is_subject) {
		open_sender(&sender, id->qp, id->qp->state);
		try_sends(&sender);
	}
	meet_peer();
	destroy_id(id);
}

void try_posting(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_CMP_AND_SWP,
						      IBV_WR_ATOMIC_FETCH_AND_ADD,
						      IBV_WR_TSO,
						      77 };
	static const enum ibv_qp_state connected[] = { IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD };
	struct sender sender;

	if (probe.is_iwarp)
		try_connected_iwarp();
	if (!probe.is_subject)
		return;
	FOR_EACH_TYPE(type) {
		try_state(*type, IBV_QPS_RESET);
		try_state(*type, IBV_QPS_INIT);
		try_state(*type, IBV_QPS_ERR);
		try_limits(*type);
		try_flush(*type, IBV_QPS_ERR);
		try_flush(*type, IBV_QPS_RESET);
		if (probe.is_iwarp)
			continue;
		FOR_EACH(state, connected)
			try_state(*type, *state);
		FOR_EACH(opcode, opcodes)
			try_opcode(*type, *opcode);
		try_after_failure(*type);
		try_full_send_queue(*type);
		open_sender(&sender, create_qp(*type), IBV_QPS_RTS);
		NEED(!post_receive(sender.qp, buffer_sge(PAGE, PAGE)));
		try_sends(&sender);
		close_sender(&sender);
	}
}
