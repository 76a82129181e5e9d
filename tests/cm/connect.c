// SPDX-License-Identifier: MIT
/* Making, refusing and ending connections. */
#include <stdio.h>

#include "tests/cm/party.h"

enum {
	REQUEST_DATA = 56,
	ACCEPT_DATA = 196,
	REJECT_DATA = 148,
	REASON_NO_LISTENER = 8,
	REASON_STALE = 10,
	REASON_CONSUMER = 28,
};

static void expect_rejected(struct party *p, int reason, int iwarp_error)
{
	expect_event(p, RDMA_CM_EVENT_REJECTED, p->iwarp ? -iwarp_error : reason);
}

/* The argument is a length, or -1 for the most that each message holds. */
static size_t data_length(const struct party *p, size_t most)
{
	if (p->end->scenario->arg >= 0)
		return p->end->scenario->arg;
	return p->iwarp ? UINT8_MAX : most;
}

static void private_data_arrives_whole(struct end *e)
{
	struct party *p = party_open(e);

	offer_data(p, data_length(p, e->active ? REQUEST_DATA : ACCEPT_DATA));
	party_prepare(p);
	party_request(p);
	if (!e->active)
		check_data(p, data_length(p, REQUEST_DATA), REQUEST_DATA);
	party_establish(p);
	if (e->active)
		check_data(p, data_length(p, ACCEPT_DATA), ACCEPT_DATA);
	else
		assert_int_equal(p->seen.length, 0);
	party_talk(p);
}

static void reject_carries_data(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	if (e->active) {
		expect_rejected(p, REASON_CONSUMER, ECONNREFUSED);
		check_data(p, data_length(p, REJECT_DATA), REJECT_DATA);
	} else {
		offer_data(p, data_length(p, REJECT_DATA));
		OK(rdma_reject(p->id, p->param.private_data, p->param.private_data_len));
	}
	end_sync(e);
	expect_no_event(p);
}

static void too_much_data_is_refused(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	if (e->active) {
		offer_data(p, REQUEST_DATA + 1);
		FAILS(rdma_connect(p->id, &p->param), EINVAL);
		offer_data(p, REQUEST_DATA);
	}
	party_request(p);
	if (e->active) {
		expect_rejected(p, REASON_CONSUMER, 0);
		return;
	}
	offer_data(p, ACCEPT_DATA + 1);
	FAILS(rdma_reject(p->id, p->param.private_data, REJECT_DATA + 1), EINVAL);
	FAILS(rdma_accept(p->id, &p->param), EINVAL);
	expect_finding("limit", "197 bytes of private data");
}

static void both_ends_agree_on_addresses(struct end *e)
{
	struct party *p = party_connected(e);
	const struct rdma_addr *mine = &p->id->route.addr;
	struct rdma_addr theirs;

	end_swap(e, e->peer, mine, &theirs, sizeof(theirs));
	assert_int_equal(mine->src_sin.sin_addr.s_addr, e->address[e->index].s_addr);
	assert_memory_equal(&mine->dst_sin, &theirs.src_sin, sizeof(theirs.src_sin));
	assert_int_equal(p->id->route.num_paths, !p->iwarp);
	if (!p->iwarp) {
		assert_memory_equal(&mine->addr.ibaddr.sgid, &e->gid, sizeof(e->gid));
		assert_memory_equal(&mine->addr.ibaddr.dgid, &theirs.addr.ibaddr.sgid,
				    sizeof(e->gid));
		assert_int_equal(ntohs(p->id->route.path_rec->slid), e->port.lid);
	}
}

static void parameters_reach_the_qps(struct end *e)
{
	struct party *p = party_open(e);
	const struct rdma_conn_param *heard = &p->seen.event.param.conn;
	uint8_t timeout = 11, service = 0x20;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	p->param = (struct rdma_conn_param){ .responder_resources = e->active ? 1 : 3,
					     .initiator_depth = e->active ? 3 : 1,
					     .retry_count = e->active ? 5 : 2,
					     .rnr_retry_count = e->active ? 4 : 200 };
	if (e->active) {
		p->id = new_id(p);
		OK(rdma_set_option(p->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
		OK(rdma_set_option(p->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, 1));
	}
	party_prepare(p);
	party_request(p);
	if (!e->active) {
		assert_int_equal(heard->responder_resources, 3);
		assert_int_equal(heard->initiator_depth, 1);
	}
	party_establish(p);
	OK(ibv_query_qp(p->id->qp, &attr, IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_TIMEOUT, &init));
	assert_int_equal(attr.dest_qp_num, end_swap_number(e, p->id->qp->qp_num));
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, e->active ? 7 : 4);
	assert_int_equal(attr.timeout, e->active || !has(e, TRAIT_LIDS) ? timeout : 17);
	assert_int_equal(attr.path_mtu, e->port.active_mtu);
	assert_int_equal(attr.ah_attr.is_global, !has(e, TRAIT_LIDS));
	if (attr.ah_attr.is_global) {
		assert_int_equal(attr.ah_attr.grh.sgid_index, e->gid_index);
		assert_int_equal(attr.ah_attr.grh.traffic_class, service);
	}
}

/* The argument says whether the port is at least bound. */
static void nobody_listens(struct end *e)
{
	struct party *p = party_open(e);

	if (!e->active && e->scenario->arg)
		OK(rdma_bind_addr(p->listener = new_id(p), &p->server.any));
	end_sync(e);
	if (!e->active)
		return;
	party_resolve(p, p->id = new_id(p));
	party_request(p);
	expect_rejected(p, REASON_NO_LISTENER, ECONNRESET);
	expect_finding("connection", e->scenario->arg || !has(e, TRAIT_SHARED_FABRIC)
					     ? "nobody listens on that port"
					     : "nobody on host");
	FAILS(rdma_connect(p->id, &p->param), EINVAL);
}

static void listener_takes_its_requests_with_it(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	if (e->active) {
		party_request(p);
		expect_rejected(p, REASON_CONSUMER, ECONNREFUSED);
		return;
	}
	await_event(p);
	OK(rdma_destroy_id(p->listener));
	p->listener = NULL;
	expect_no_event(p);
}

static void fetched_request_outlives_its_listener(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	if (!e->active)
		OK(rdma_destroy_id(p->listener));
	p->listener = NULL;
	party_establish(p);
	party_talk(p);
}

static void client_gives_up(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	end_sync(e);
	if (e->active)
		drop_id(p);
	end_sync(e);
	if (e->active)
		return;
	FAILS(rdma_accept(p->id, &p->param), p->iwarp ? ECONNRESET : EINVAL);
	expect_finding("connection", "withdrawn");
	expect_no_event(p);
}

static void client_gives_up_after_the_accept(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	if (e->active) {
		await_event(p);
		drop_id(p);
	} else {
		OK(rdma_accept(p->id, &p->param));
		expect_rejected(p, REASON_CONSUMER, 0);
	}
}

/* InfiniBand holds the second request until the first is fetched, and iWARP rejects it. */
static void backlog_counts_unfetched_requests(struct end *e)
{
	struct party *p = party_open(e), *second = party_open(e);

	if (!e->active)
		party_listen(p, 1);
	party_prepare(p);
	if (e->active) {
		party_resolve(second, second->id = new_id(second));
		party_request(p);
	} else {
		await_event(p);
	}
	end_sync(e);
	if (e->active)
		party_request(second);
	if (e->active && p->iwarp) {
		expect_rejected(second, 0, ECONNREFUSED);
		expect_finding("connection", "backlog");
	}
	end_sync(e);
	if (!e->active)
		party_request(p);
	if (!e->active && !p->iwarp)
		OK(rdma_destroy_id(expect_event(p, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id));
	if (e->active && !p->iwarp)
		expect_rejected(second, REASON_CONSUMER, 0);
	party_establish(p);
}

/* The argument is the end that disconnects, or 2 for both at once. */
static void disconnect_then_timewait(struct end *e)
{
	struct party *p = party_connected(e);
	const bool first = e->scenario->arg != e->peer;

	end_sync(e);
	if (first)
		OK(rdma_disconnect(p->id));
	if (e->scenario->arg == e->index) {
		expect_no_event(p);
		end_sync(e);
	}
	expect_event(p, RDMA_CM_EVENT_DISCONNECTED, 0);
	if (!first) {
		assert_int_equal(qp_state(p), IBV_QPS_RTS);
		end_sync(e);
		OK(rdma_disconnect(p->id));
	}
	expect_event(p, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	OK(rdma_disconnect(p->id));
	expect_no_event(p);
}

static void destroying_disconnects(struct end *e)
{
	struct party *p = party_connected(e);

	end_sync(e);
	if (e->index == e->scenario->arg)
		drop_id(p);
	else
		expect_event(p, RDMA_CM_EVENT_DISCONNECTED, p->iwarp ? -ECONNRESET : 0);
}

static void move_external_qp(const struct party *p, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		OK(rdma_init_qp_attr(p->id, &attr, &mask));
		OK(ibv_modify_qp(qp, &attr, mask));
	}
}

static void external_qp_and_ece(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct party *p = party_open(e);
	struct ibv_ece ece = { .vendor_id = 0x2c9, .options = 10 + e->index };

	p->param.qp_num = link->qp->qp_num;
	party_prepare(p);
	if (e->active) {
		rdma_destroy_qp(p->id);
		OK(rdma_set_local_ece(p->id, &ece));
		OK(rdma_connect(p->id, &p->param));
		expect_event(p, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	} else {
		p->id = expect_event(p, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;
		OK(rdma_set_local_ece(p->id, &ece));
	}
	assert_int_equal(p->seen.event.param.conn.qp_num, link->remote.qpn);
	OK(rdma_get_remote_ece(p->id, &ece));
	assert_int_equal(ece.options, 10 + e->peer);
	move_external_qp(p, link->qp);
	if (e->active)
		OK(rdma_establish(p->id));
	else
		party_establish(p);
	link_prove(link);
	expect_no_event(p);
}

static void notify_forces_established(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	if (!e->active) {
		OK(rdma_accept(p->id, &p->param));
		OK(rdma_notify(p->id, IBV_EVENT_COMM_EST));
		expect_event(p, RDMA_CM_EVENT_ESTABLISHED, 0);
		FAILS(rdma_notify(p->id, IBV_EVENT_COMM_EST), EISCONN);
	}
	end_sync(e);
	if (e->active)
		party_establish(p);
	party_talk(p);
	expect_no_event(p);
}

static void qp_of_another_connection_is_stale(struct end *e)
{
	struct party *p = party_connected(e), *second = party_open(e);

	end_sync(e);
	if (e->active) {
		party_resolve(second, second->id = new_id(second));
		rdma_destroy_qp(second->id);
		second->param.qp_num = p->id->qp->qp_num;
		party_request(second);
		expect_rejected(second, REASON_STALE, 0);
		expect_finding("connection", "another connection to this QP");
	}
	/* The server's CM ends the old connection by itself. */
	expect_event(p, RDMA_CM_EVENT_DISCONNECTED, 0);
	OK(rdma_disconnect(p->id));
}

static void calls_out_of_order_are_explained(struct end *e)
{
	struct party *p = party_open(e);

	p->id = new_id(p);
	FAILS(rdma_disconnect(p->id), EINVAL);
	OK(rdma_resolve_addr(p->id, NULL, &p->server.any, RESOLVE_MS));
	expect_event(p, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	FAILS(rdma_connect(p->id, &p->param), EINVAL);
	expect_finding("connection", "rdma_connect on id 0, whose state is address-resolved");
	FAILS(rdma_listen(p->id, 0), EINVAL);
	FAILS(rdma_accept(p->id, &p->param), EINVAL);
	FAILS(rdma_reject(p->id, NULL, 0), EINVAL);
	FAILS(rdma_establish(p->id), EINVAL);
	FAILS(rdma_resolve_route(p->id, 0), EINVAL);
	FAILS(rdma_bind_addr(p->id, &p->server.any), EINVAL);
}

static void listener_is_no_connection(struct end *e)
{
	struct party *p = party_open(e);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	int mask;

	OK(rdma_bind_addr(p->listener = new_id(p), &p->server.any));
	OK(rdma_init_qp_attr(p->listener, &attr, &mask));
	assert_true(mask & IBV_QP_ACCESS_FLAGS);
	OK(rdma_listen(p->listener, 0));
	attr.qp_state = IBV_QPS_INIT;
	FAILS(rdma_init_qp_attr(p->listener, &attr, &mask), EINVAL);
	expect_finding("connection", "the new id of a CONNECT_REQUEST");
	assert_int_equal(rdma_disconnect(p->listener), p->iwarp ? -1 : 0);
	if (p->iwarp)
		OK(rdma_notify(p->listener, IBV_EVENT_COMM_EST));
}

static void given_path_is_used(struct end *e)
{
	struct party *p = party_open(e);
	struct ibv_path_data data = { .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
					       IBV_PATH_FLAG_BIDIRECTIONAL };

	party_prepare(p);
	if (e->active) {
		const struct ibv_sa_path_rec *found = p->id->route.path_rec;

		data.path = (struct ibv_path_record){ .dgid = found->dgid,
						      .sgid = found->sgid,
						      .dlid = found->dlid,
						      .slid = found->slid,
						      .pkey = found->pkey,
						      .qosclass_sl = htons(3),
						      .mtu = 0x80 | IBV_MTU_512,
						      .packetlifetime = 0x80 | 14 };
		drop_id(p);
		OK(rdma_resolve_addr(p->id = new_id(p), NULL, &p->server.any, RESOLVE_MS));
		expect_event(p, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
		OK(rdma_set_option(p->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data,
				   sizeof(data)));
		expect_event(p, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
		add_qp(p, p->id);
	}
	party_request(p);
	party_establish(p);
	assert_int_equal(p->id->route.path_rec->mtu, IBV_MTU_512);
	assert_int_equal(p->id->route.path_rec->sl, 3);
	party_talk(p);
}

static void status_lists_both_ends(struct end *e)
{
	char text[16384] = "", server[64];
	FILE *status;

	party_connected(e);
	end_sync(e);
	status = MUST(popen(SOFTHCA_COMMAND " status", "r"));
	assert_true(fread(text, 1, sizeof(text) - 1, status) > 0);
	OK(pclose(status));
	snprintf(server, sizeof(server), "%s:%d", inet_ntoa(e->address[1]), SERVICE_PORT);
	assert_non_null(strstr(MUST(strstr(text, "Listeners")), server));
	assert_non_null(strstr(MUST(strstr(text, "established")) + 1, "established"));
}

#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(private_data_arrives_whole, .arg = 0),
	PAIR(private_data_arrives_whole, .arg = 9),
	PAIR(private_data_arrives_whole, .arg = -1),
	PAIR(reject_carries_data, .arg = 9),
	PAIR(reject_carries_data, .arg = -1),
	PAIR(too_much_data_is_refused, IB),
	PAIR(both_ends_agree_on_addresses),
	PAIR(parameters_reach_the_qps, IB),
	PAIR(nobody_listens, .arg = false),
	PAIR(nobody_listens, .arg = true, .apart = LAYOUT_HOSTS),
	PAIR(listener_takes_its_requests_with_it),
	PAIR(fetched_request_outlives_its_listener),
	/* A wire may take longer than the side channel to bring the withdrawal. */
	PAIR(client_gives_up, .needs = TRAIT_SHARED_FABRIC),
	PAIR(client_gives_up_after_the_accept, IB),
	PAIR(backlog_counts_unfetched_requests),
	PAIR(disconnect_then_timewait, IB, .arg = 0, .apart = LAYOUT_HOSTS),
	PAIR(disconnect_then_timewait, IB, .arg = 1, .apart = LAYOUT_HOSTS),
	PAIR(disconnect_then_timewait, IB, .arg = 2, .apart = LAYOUT_HOSTS),
	PAIR(destroying_disconnects, .arg = 0),
	PAIR(destroying_disconnects, .arg = 1),
	PAIR(external_qp_and_ece, IB),
	PAIR(notify_forces_established, IB),
	PAIR(qp_of_another_connection_is_stale, IB),
	SOLO(calls_out_of_order_are_explained),
	SOLO(listener_is_no_connection),
	PAIR(given_path_is_used, IB),
	PAIR(status_lists_both_ends, .apart = LAYOUT_HOSTS, .needs = TRAIT_SHARED_FABRIC),
};

HARNESS_MAIN(scenarios)
