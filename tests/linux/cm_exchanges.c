// SPDX-License-Identifier: MIT
/* What each end of a CM exchange hears of the other: events, private data and parameters. */
#include "tests/linux/probe.h"

enum answer {
	ACCEPT,
	REJECT,
	DESTROY
};

struct exchange {
	enum rdma_port_space space;
	struct rdma_conn_param request, reply;
	enum answer answer;
	/* The subject's RDMA_OPTION_ID_ACK_TIMEOUT, unless 0. */
	uint8_t ack_timeout;
	bool notes_qp;
};

static uint8_t private_data[250];

static struct exchange plain(enum rdma_port_space space)
{
	struct exchange exchange = {
		space, connection_parameters(), connection_parameters(), ACCEPT, 0, false
	};

	exchange.request.private_data = exchange.reply.private_data = private_data;
	return exchange;
}

static const char *space_name(enum rdma_port_space space)
{
	return space == RDMA_PS_TCP ? "TCP" : "UDP";
}

/* Gives the event's id, or NULL if the event is not of that type. */
static struct rdma_cm_id *note_message(enum rdma_cm_event_type wanted, size_t sent)
{
	struct rdma_cm_event *event = next_cm_event(CERTAIN);
	const struct rdma_conn_param *got;
	struct rdma_cm_id *id;

	NEED(event);
	got = &event->param.conn;
	id = event->event == wanted ? event->id : NULL;
	note("event", cm_event_name(event->event));
	if (event->status < 0)
		note_errno("event", event->status);
	else if (event->status)
		note_number("event", event->status);
	note_number("data", got->private_data_len);
	if (sent)
		note_flag("intact", got->private_data_len >= sent &&
					    !memcmp(got->private_data, private_data, sent));
	if (id && id->qp_type == IBV_QPT_RC) {
		note_number("depths", got->responder_resources);
		note_number("depths", got->initiator_depth);
		note_number("retries", got->retry_count);
		note_number("retries", got->rnr_retry_count);
	}
	rdma_ack_cm_event(event);
	return id;
}

static void note_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	NEED(!ibv_query_qp(qp, &attr,
			   required_mask(IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS) |
				   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
				   IBV_QP_ACCESS_FLAGS,
			   &init));
	note("qp_rights", rights_name(attr.qp_access_flags & REMOTE_RIGHTS));
	note_number("qp_depths", attr.max_dest_rd_atomic);
	note_number("qp_depths", attr.max_rd_atomic);
	note_number("qp_retries", attr.retry_cnt);
	note_number("qp_retries", attr.rnr_retry);
	note_number("qp_rnr_timer", attr.min_rnr_timer);
	note_number("qp_timeout", attr.timeout);
}

static bool tell_peer(bool succeeded)
{
	bool told = succeeded;

	swap_with_peer(&told, sizeof(told));
	return succeeded && told;
}

static void ask(struct rdma_cm_id *id, struct exchange *exchange)
{
	if (exchange->ack_timeout)
		NEED(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
				      &exchange->ack_timeout, 1));
	if (tell_peer(note_status("connect", rdma_connect(id, &exchange->request))) &&
	    tell_peer(true) &&
	    note_message(RDMA_CM_EVENT_ESTABLISHED, exchange->reply.private_data_len) &&
	    exchange->notes_qp)
		note_qp(id->qp);
	meet_peer();
}

static void answer(struct exchange *exchange)
{
	struct rdma_cm_id *id = NULL;

	if (tell_peer(true)) {
		id = note_message(RDMA_CM_EVENT_CONNECT_REQUEST,
				  exchange->request.private_data_len);
		NEED(id);
		give_qp(id);
		if (exchange->answer == DESTROY) {
			destroy_id(id);
			id = NULL;
			tell_peer(true);
		} else if (exchange->answer == REJECT) {
			tell_peer(note_status(
				"reject",
				rdma_reject(id, private_data, exchange->reply.private_data_len)));
		} else if (tell_peer(note_status("accept", rdma_accept(id, &exchange->reply))) &&
			   id->qp_type == IBV_QPT_RC) {
			pass_cm_event(RDMA_CM_EVENT_ESTABLISHED);
			if (exchange->notes_qp)
				note_qp(id->qp);
		}
	}
	meet_peer();
	if (id)
		destroy_id(id);
}

static void run(struct exchange exchange)
{
	struct rdma_cm_id *id = prepare_ids(exchange.space, probe.is_subject);

	if (probe.is_subject)
		ask(id, &exchange);
	else
		answer(&exchange);
	destroy_id(id);
}

static void try_private_data(enum rdma_port_space space)
{
	/* Around the limits of REQ, SIDR_REP, REJ, SIDR_REQ and REP. */
	static const uint8_t lengths[] = { 1, 56, 57, 136, 137, 148, 149, 180, 181, 196, 197, 250 };
	struct exchange exchange;

	FOR_EACH(length, lengths) {
		exchange = plain(space);
		exchange.request.private_data_len = *length;
		run(exchange);
		report_both("%s connect with %u bytes", space_name(space), *length);
		exchange = plain(space);
		exchange.reply.private_data_len = *length;
		run(exchange);
		report_both("%s accept with %u bytes", space_name(space), *length);
		exchange.answer = REJECT;
		run(exchange);
		report_both("%s reject with %u bytes", space_name(space), *length);
	}
	exchange = plain(space);
	exchange.answer = DESTROY;
	run(exchange);
	report_both("%s request destroyed", space_name(space));
}

static void try_parameters(void)
{
	static const uint8_t depths[][4] = { { 0, 0, 0, 0 },   { 1, 2, 2, 1 },	 { 4, 4, 1, 2 },
					     { 1, 1, 4, 4 },   { 0, 4, 4, 0 },	 { 200, 1, 1, 1 },
					     { 1, 200, 1, 1 }, { 1, 1, 200, 1 }, { 1, 1, 1, 200 } };
	static const uint8_t retries[][3] = { { 0, 0, 0 }, { 3, 5, 6 }, { 8, 9, 10 } };
	struct exchange exchange = plain(RDMA_PS_TCP);

	exchange.notes_qp = !probe.is_iwarp;
	FOR_EACH(depth, depths) {
		exchange.request.responder_resources = (*depth)[0];
		exchange.request.initiator_depth = (*depth)[1];
		exchange.reply.responder_resources = (*depth)[2];
		exchange.reply.initiator_depth = (*depth)[3];
		run(exchange);
		report_both("depths %u,%u answered with %u,%u", (*depth)[0], (*depth)[1],
			    (*depth)[2], (*depth)[3]);
	}
	if (probe.is_iwarp)
		return;
	exchange = plain(RDMA_PS_TCP);
	exchange.notes_qp = true;
	FOR_EACH(retry, retries) {
		exchange.request.retry_count = (*retry)[0];
		exchange.request.rnr_retry_count = (*retry)[1];
		exchange.reply.rnr_retry_count = (*retry)[2];
		run(exchange);
		report_both("retries %u,%u answered with %u", (*retry)[0], (*retry)[1],
			    (*retry)[2]);
	}
	exchange.ack_timeout = 12;
	run(exchange);
	report_both("ACK timeout %u", exchange.ack_timeout);
}

static void try_no_listener(enum rdma_port_space space)
{
	struct rdma_cm_id *id = prepare_ids(space, probe.is_subject);
	struct rdma_conn_param parameters = connection_parameters();

	if (!probe.is_subject)
		destroy_id(id);
	meet_peer();
	if (probe.is_subject) {
		if (note_status("connect", rdma_connect(id, &parameters)))
			note_cm_event(CERTAIN);
		note_state(id->qp);
		destroy_id(id);
	}
	report_both("%s with no listener", space_name(space));
}

/* The subject ends a connection. Each end has a receive posted. */
static void try_ending(bool active, bool destroys)
{
	const bool is_active = probe.is_subject == active;
	struct rdma_cm_id *id = connect_ids(prepare_ids(RDMA_PS_TCP, is_active), is_active);

	NEED(!post_receive(id->qp, buffer_sge(0, PAGE)));
	meet_peer();
	if (probe.is_subject && destroys) {
		destroy_id(id);
	} else {
		if (probe.is_subject)
			note_status("disconnect", rdma_disconnect(id));
		note_completion("receive", id->qp->recv_cq,
				probe.is_subject || probe.is_iwarp ? LIKELY : UNLIKELY, NULL);
		note_cm_event(CERTAIN);
		note_state(id->qp);
		if (!probe.is_subject && !probe.is_iwarp)
			note_status("disconnect", rdma_disconnect(id));
		if (!probe.is_iwarp && active && !destroys) {
			pass_cm_event(RDMA_CM_EVENT_TIMEWAIT_EXIT);
			note("last", "TIMEWAIT_EXIT");
		}
		destroy_id(id);
	}
	report_both("the %s end %s", active ? "active" : "passive",
		    destroys ? "is destroyed" : "disconnects");
}

void try_cm_exchanges(void)
{
	FOR_EACH(byte, private_data)
		*byte = random_between(1, 255);
	try_private_data(RDMA_PS_TCP);
	try_no_listener(RDMA_PS_TCP);
	if (!probe.is_iwarp) {
		try_private_data(RDMA_PS_UDP);
		try_no_listener(RDMA_PS_UDP);
	}
	try_parameters();
	for (int active = 0; active < 2; active++) {
		try_ending(active, false);
		try_ending(active, true);
	}
}
