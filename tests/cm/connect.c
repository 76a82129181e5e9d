// SPDX-License-Identifier: MIT
/* Making, refusing and ending connections. */
#include <stdio.h>

#include "tests/cm/cm_end.h"

enum {
	REQUEST_DATA = 56,
	ACCEPT_DATA = 196,
	REJECT_DATA = 148,
	REASON_NO_LISTENER = 8,
	REASON_STALE = 10,
	REASON_CONSUMER = 28,
};

static void expect_rejected(struct cm_end *cm, int reason, int iwarp_error)
{
	expect_event(cm, RDMA_CM_EVENT_REJECTED, cm->iwarp ? -iwarp_error : reason);
}

/* The argument is a length, or -1 for the most that each message holds. */
static size_t data_length(const struct cm_end *cm, size_t most)
{
	if (cm->end->scenario->arg >= 0)
		return cm->end->scenario->arg;
	return cm->iwarp ? UINT8_MAX : most;
}

static void private_data_arrives_whole(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	offer_data(cm, data_length(cm, e->active ? REQUEST_DATA : ACCEPT_DATA));
	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active)
		check_data(cm, data_length(cm, REQUEST_DATA), REQUEST_DATA);
	cm_end_establish(cm);
	if (e->active)
		check_data(cm, data_length(cm, ACCEPT_DATA), ACCEPT_DATA);
	else
		assert_int_equal(cm->seen.length, 0);
	cm_end_talk(cm);
}

static void reject_carries_data(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (e->active) {
		expect_rejected(cm, REASON_CONSUMER, ECONNREFUSED);
		check_data(cm, data_length(cm, REJECT_DATA), REJECT_DATA);
	} else {
		offer_data(cm, data_length(cm, REJECT_DATA));
		OK(rdma_reject(cm->id, cm->param.private_data, cm->param.private_data_len));
	}
	end_sync(e);
	expect_no_event(cm);
}

static void too_much_data_is_refused(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	if (e->active) {
		offer_data(cm, REQUEST_DATA + 1);
		FAILS(rdma_connect(cm->id, &cm->param), EINVAL);
		offer_data(cm, REQUEST_DATA);
	}
	cm_end_request(cm);
	if (e->active) {
		expect_rejected(cm, REASON_CONSUMER, 0);
		return;
	}
	offer_data(cm, ACCEPT_DATA + 1);
	FAILS(rdma_reject(cm->id, cm->param.private_data, REJECT_DATA + 1), EINVAL);
	FAILS(rdma_accept(cm->id, &cm->param), EINVAL);
	expect_finding("limit", "197 bytes of private data");
}

static void both_ends_agree_on_addresses(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	const struct rdma_addr *mine = &cm->id->route.addr;
	struct rdma_addr theirs;

	end_swap(e, e->peer, mine, &theirs, sizeof(theirs));
	assert_int_equal(mine->src_sin.sin_addr.s_addr, e->address[e->index].s_addr);
	assert_memory_equal(&mine->dst_sin, &theirs.src_sin, sizeof(theirs.src_sin));
	assert_int_equal(cm->id->route.num_paths, !cm->iwarp);
	if (!cm->iwarp) {
		assert_memory_equal(&mine->addr.ibaddr.sgid, &e->gid, sizeof(e->gid));
		assert_memory_equal(&mine->addr.ibaddr.dgid, &theirs.addr.ibaddr.sgid,
				    sizeof(e->gid));
		assert_int_equal(ntohs(cm->id->route.path_rec->slid), e->port.lid);
	}
}

static void parameters_reach_the_qps(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const struct rdma_conn_param *heard = &cm->seen.event.param.conn;
	uint8_t timeout = 11, service = 0x20;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	cm->param = (struct rdma_conn_param){ .responder_resources = e->active ? 1 : 3,
					      .initiator_depth = e->active ? 3 : 1,
					      .retry_count = e->active ? 5 : 2,
					      .rnr_retry_count = e->active ? 4 : 200 };
	if (e->active) {
		cm->id = new_id(cm);
		OK(rdma_set_option(cm->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
				   1));
		OK(rdma_set_option(cm->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service, 1));
	}
	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active) {
		assert_int_equal(heard->responder_resources, 3);
		assert_int_equal(heard->initiator_depth, 1);
	}
	cm_end_establish(cm);
	OK(ibv_query_qp(cm->id->qp, &attr, IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_TIMEOUT, &init));
	assert_int_equal(attr.dest_qp_num, end_swap_number(e, cm->id->qp->qp_num));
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
	struct cm_end *cm = cm_end_open(e);

	if (!e->active && e->scenario->arg)
		OK(rdma_bind_addr(cm->listener = new_id(cm), &cm->server.any));
	end_sync(e);
	if (!e->active)
		return;
	cm_end_resolve(cm, cm->id = new_id(cm));
	cm_end_request(cm);
	expect_rejected(cm, REASON_NO_LISTENER, ECONNRESET);
	expect_finding("connection", e->scenario->arg || !has(e, TRAIT_SHARED_FABRIC)
					     ? "nobody listens on that port"
					     : "nobody on host");
	FAILS(rdma_connect(cm->id, &cm->param), EINVAL);
}

static void listener_takes_its_requests_with_it(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	if (e->active) {
		cm_end_request(cm);
		expect_rejected(cm, REASON_CONSUMER, ECONNREFUSED);
		return;
	}
	await_event(cm);
	OK(rdma_destroy_id(cm->listener));
	cm->listener = NULL;
	expect_no_event(cm);
}

static void fetched_request_outlives_its_listener(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active)
		OK(rdma_destroy_id(cm->listener));
	cm->listener = NULL;
	cm_end_establish(cm);
	cm_end_talk(cm);
}

static void client_gives_up(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	end_sync(e);
	if (e->active)
		drop_id(cm);
	end_sync(e);
	if (e->active)
		return;
	FAILS(rdma_accept(cm->id, &cm->param), cm->iwarp ? ECONNRESET : EINVAL);
	expect_finding("connection", "withdrawn");
	expect_no_event(cm);
}

static void client_gives_up_after_the_accept(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (e->active) {
		await_event(cm);
		drop_id(cm);
	} else {
		OK(rdma_accept(cm->id, &cm->param));
		expect_rejected(cm, REASON_CONSUMER, 0);
	}
}

/* InfiniBand holds the second request until the first is fetched, and iWARP rejects it. */
static void backlog_counts_unfetched_requests(struct end *e)
{
	struct cm_end *cm = cm_end_open(e), *second = cm_end_open(e);

	if (!e->active)
		cm_end_listen(cm, 1);
	cm_end_prepare(cm);
	if (e->active) {
		cm_end_resolve(second, second->id = new_id(second));
		cm_end_request(cm);
	} else {
		await_event(cm);
	}
	end_sync(e);
	if (e->active)
		cm_end_request(second);
	if (e->active && cm->iwarp) {
		expect_rejected(second, 0, ECONNREFUSED);
		expect_finding("connection", "backlog");
	}
	end_sync(e);
	if (!e->active)
		cm_end_request(cm);
	if (!e->active && !cm->iwarp)
		OK(rdma_destroy_id(expect_event(cm, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id));
	if (e->active && !cm->iwarp)
		expect_rejected(second, REASON_CONSUMER, 0);
	cm_end_establish(cm);
}

/* The argument is the end that disconnects, or 2 for both at once. */
static void disconnect_then_timewait(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	const bool first = e->scenario->arg != e->peer;

	end_sync(e);
	if (first)
		OK(rdma_disconnect(cm->id));
	if (e->scenario->arg == e->index) {
		expect_no_event(cm);
		end_sync(e);
	}
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	if (!first) {
		assert_int_equal(qp_state(cm), IBV_QPS_RTS);
		end_sync(e);
		OK(rdma_disconnect(cm->id));
	}
	expect_event(cm, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	OK(rdma_disconnect(cm->id));
	expect_no_event(cm);
}

static void destroying_disconnects(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	end_sync(e);
	if (e->index == e->scenario->arg)
		drop_id(cm);
	else
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, cm->iwarp ? -ECONNRESET : 0);
}

static void move_external_qp(const struct cm_end *cm, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		OK(rdma_init_qp_attr(cm->id, &attr, &mask));
		OK(ibv_modify_qp(qp, &attr, mask));
	}
}

static void external_qp_and_ece(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct cm_end *cm = cm_end_open(e);
	struct ibv_ece ece = { .vendor_id = 0x2c9, .options = 10 + e->index };

	cm->param.qp_num = link->qp->qp_num;
	cm_end_prepare(cm);
	if (e->active) {
		rdma_destroy_qp(cm->id);
		OK(rdma_set_local_ece(cm->id, &ece));
		OK(rdma_connect(cm->id, &cm->param));
		expect_event(cm, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	} else {
		cm->id = expect_event(cm, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;
		OK(rdma_set_local_ece(cm->id, &ece));
	}
	assert_int_equal(cm->seen.event.param.conn.qp_num, link->remote.qpn);
	OK(rdma_get_remote_ece(cm->id, &ece));
	assert_int_equal(ece.options, 10 + e->peer);
	move_external_qp(cm, link->qp);
	if (e->active)
		OK(rdma_establish(cm->id));
	else
		cm_end_establish(cm);
	link_prove(link);
	expect_no_event(cm);
}

static void notify_forces_established(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active) {
		OK(rdma_accept(cm->id, &cm->param));
		OK(rdma_notify(cm->id, IBV_EVENT_COMM_EST));
		expect_event(cm, RDMA_CM_EVENT_ESTABLISHED, 0);
		FAILS(rdma_notify(cm->id, IBV_EVENT_COMM_EST), EISCONN);
	}
	end_sync(e);
	if (e->active)
		cm_end_establish(cm);
	cm_end_talk(cm);
	expect_no_event(cm);
}

static void qp_of_another_connection_is_stale(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e), *second = cm_end_open(e);

	end_sync(e);
	if (e->active) {
		cm_end_resolve(second, second->id = new_id(second));
		rdma_destroy_qp(second->id);
		second->param.qp_num = cm->id->qp->qp_num;
		cm_end_request(second);
		expect_rejected(second, REASON_STALE, 0);
		expect_finding("connection", "another connection to this QP");
	}
	/* The server's CM ends the old connection by itself. */
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	OK(rdma_disconnect(cm->id));
}

static void reply_with_the_qp_of_another_connection_is_stale(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e), *second = cm_end_open(e);

	end_sync(e);
	if (e->active) {
		cm_end_resolve(second, second->id = new_id(second));
		cm_end_request(second);
		expect_rejected(second, REASON_STALE, 0);
		expect_finding("connection", "which another connection has");
	} else {
		struct rdma_cm_id *id =
			expect_event(cm, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;

		OK(rdma_migrate_id(second->id = id, second->channel));
		second->param.qp_num = cm->id->qp->qp_num;
		OK(rdma_accept(id, &second->param));
		expect_rejected(second, REASON_STALE, 0);
		expect_finding("connection", "another connection to this QP");
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
		OK(rdma_disconnect(cm->id));
	}
	if (e->active)
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void calls_out_of_order_are_explained(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm->id = new_id(cm);
	FAILS(rdma_disconnect(cm->id), EINVAL);
	OK(rdma_resolve_addr(cm->id, NULL, &cm->server.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	FAILS(rdma_connect(cm->id, &cm->param), EINVAL);
	expect_finding("connection", "rdma_connect on id 0, whose state is address-resolved");
	FAILS(rdma_listen(cm->id, 0), EINVAL);
	FAILS(rdma_accept(cm->id, &cm->param), EINVAL);
	FAILS(rdma_reject(cm->id, NULL, 0), EINVAL);
	FAILS(rdma_establish(cm->id), EINVAL);
	FAILS(rdma_resolve_route(cm->id, 0), EINVAL);
	FAILS(rdma_bind_addr(cm->id, &cm->server.any), EINVAL);
}

static void listener_is_no_connection(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	int mask;

	OK(rdma_bind_addr(cm->listener = new_id(cm), &cm->server.any));
	OK(rdma_init_qp_attr(cm->listener, &attr, &mask));
	assert_true(mask & IBV_QP_ACCESS_FLAGS);
	OK(rdma_listen(cm->listener, 0));
	attr.qp_state = IBV_QPS_INIT;
	FAILS(rdma_init_qp_attr(cm->listener, &attr, &mask), EINVAL);
	expect_finding("connection", "the new id of a CONNECT_REQUEST");
	assert_int_equal(rdma_disconnect(cm->listener), cm->iwarp ? -1 : 0);
	if (cm->iwarp)
		OK(rdma_notify(cm->listener, IBV_EVENT_COMM_EST));
}

static void given_path_is_used(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct ibv_path_data data = { .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
					       IBV_PATH_FLAG_BIDIRECTIONAL };

	cm_end_prepare(cm);
	if (e->active) {
		const struct ibv_sa_path_rec *found = cm->id->route.path_rec;

		data.path = (struct ibv_path_record){ .dgid = found->dgid,
						      .sgid = found->sgid,
						      .dlid = found->dlid,
						      .slid = found->slid,
						      .pkey = found->pkey,
						      .qosclass_sl = htons(3),
						      .mtu = 0x80 | IBV_MTU_512,
						      .packetlifetime = 0x80 | 14 };
		drop_id(cm);
		OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
		expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
		OK(rdma_set_option(cm->id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data,
				   sizeof(data)));
		expect_event(cm, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
		add_qp(cm, cm->id);
	}
	cm_end_request(cm);
	cm_end_establish(cm);
	assert_int_equal(cm->id->route.path_rec->mtu, IBV_MTU_512);
	assert_int_equal(cm->id->route.path_rec->sl, 3);
	cm_end_talk(cm);
}

static void status_lists_both_ends(struct end *e)
{
	char text[16384] = "", server[64];
	FILE *status;

	cm_end_connected(e);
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
	PAIR(reply_with_the_qp_of_another_connection_is_stale,
	     .needs = TRAIT_IB_TRANSPORT | TRAIT_SHARED_FABRIC),
	SOLO(calls_out_of_order_are_explained),
	SOLO(listener_is_no_connection),
	PAIR(given_path_is_used, IB),
	PAIR(status_lists_both_ends, .apart = LAYOUT_HOSTS, .needs = TRAIT_SHARED_FABRIC),
};

HARNESS_MAIN(scenarios)
