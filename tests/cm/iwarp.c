// SPDX-License-Identifier: MIT
/* The points on which iWARP is stricter than InfiniBand, and how its connections end. */
#include "tests/cm/cm_end.h"

#define MESSAGE 64
#define SEND ((struct ibv_send_wr){ .opcode = IBV_WR_SEND })

static void modify_does_not_connect(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_qp_attr attr;
	int mask;

	link_move(link, IBV_QPS_INIT);
	link_move(link, IBV_QPS_RTR);
	mask = link_attributes(link, IBV_QPS_RTS, &attr);
	assert_int_equal(ibv_modify_qp(link->qp, &attr, mask), EINVAL);
	expect_finding("iwarp-needs-cm", NULL);
}

static struct cm_end *server_sends_first(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	if (e->active)
		cm_end_receive(cm, 0, MESSAGE);
	else
		fill_pattern(e->buffer, MESSAGE, 1);
	end_sync(e);
	if (!e->active)
		OK(cm_end_post(cm, SEND, MESSAGE));
	expect_finding("iwarp-first-send", NULL);
	return cm;
}

static void first_send_of_the_server_is_a_warning(struct end *e)
{
	struct cm_end *cm = server_sends_first(e);

	expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	check_pattern(e->buffer, MESSAGE, 1);
	cm_end_talk(cm);
}

static void first_send_of_the_server_is_fatal_when_checked(struct end *e)
{
	struct cm_end *cm = server_sends_first(e);

	assert_int_equal(next_event(cm)->event.event, RDMA_CM_EVENT_DISCONNECTED);
	if (e->active) {
		assert_int_not_equal(next_wc(cm->cq).status, IBV_WC_SUCCESS);
		check_poison(e->buffer, MESSAGE);
	}
	/* Across a wire the client reports the TERMINATE. */
	allow_finding("connection");
	end_sync(e);
	/* Otherwise --check would give this end another exit status than the client's. */
	if (!e->active)
		end_die(e);
	end_await_death(e, e->peer);
}

static void first_send_of_the_client_passes_the_check(struct end *e)
{
	cm_end_talk(cm_end_connected(e));
}

static void missing_receive_ends_the_connection(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	if (e->active)
		cm_end_receive(cm, MESSAGE, MESSAGE);
	end_sync(e);
	if (e->active)
		OK(cm_end_post(cm, SEND, MESSAGE));
	assert_int_equal(next_event(cm)->event.event, RDMA_CM_EVENT_DISCONNECTED);
	expect_finding("no-receive", NULL);
	if (e->active)
		AWAIT(next_wc(cm->cq).status == IBV_WC_WR_FLUSH_ERR);
}

static void only_rc_exists(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 4, NULL);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 0 }, .qp_type = e->scenario->arg
	};

	assert_null(ibv_create_qp(e->pd, &attr));
	expect_finding("unsupported", NULL);
}

static void opcode_is_refused(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	if (e->active) {
		assert_int_not_equal(
			cm_end_post(cm, (struct ibv_send_wr){ .opcode = e->scenario->arg }, 8), 0);
		expect_finding("unsupported", NULL);
	}
	cm_end_talk(cm);
}

/* The argument is the access that the sink has beyond local write. */
static void read_sink_needs_remote_write(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	struct ibv_send_wr read = { .opcode = IBV_WR_RDMA_READ };
	struct remote remote;

	if (!e->active)
		fill_pattern(e->buffer, MESSAGE, 3);
	remote = end_swap_region(e, cm->mr);
	if (!e->active)
		return;
	OK(ibv_dereg_mr(cm->mr));
	cm->mr = MUST(ibv_reg_mr(cm->id->qp->pd, e->buffer, MESSAGE,
				 IBV_ACCESS_LOCAL_WRITE | e->scenario->arg));
	aim_request(&read, remote.addr, remote.rkey);
	OK(cm_end_post(cm, read, MESSAGE));
	if (e->scenario->arg) {
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		check_pattern(e->buffer, MESSAGE, 3);
		return;
	}
	assert_int_not_equal(next_wc(cm->cq).status, IBV_WC_SUCCESS);
	assert_int_equal(next_event(cm)->event.event, RDMA_CM_EVENT_DISCONNECTED);
	expect_finding(NULL, "REMOTE_WRITE");
	allow_finding("connection");
}

static void no_datagrams_or_ipv6(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	union address group = address_of("239.1.2.3", 0);

	end_sync(e);
	if (!e->active)
		return;
	cm->space = RDMA_PS_UDP;
	OK(rdma_resolve_addr(cm->listener = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	FAILS(rdma_join_multicast(cm->listener, &group.any, NULL), ENOSYS);
	expect_finding("unsupported", "no multicast");
	cm->space = RDMA_PS_TCP;
	cm->server = address_of("fd77::2", SERVICE_PORT);
	cm_end_resolve(cm, cm->id = new_id(cm));
	FAILS(rdma_connect(cm->id, &cm->param), ENOSYS);
	expect_finding("unsupported", "only over IPv4");
}

static void no_loopback(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	union address loopback = address_of("127.0.0.1", SERVICE_PORT);

	FAILS(rdma_bind_addr(cm->id = new_id(cm), &loopback.any), EADDRNOTAVAIL);
	expect_finding("no-loopback", "cannot bind 127.0.0.1");
	cm_end_listen(cm, 0);
	cm_end_resolve(cm, cm->id);
	FAILS(rdma_connect(cm->id, &cm->param), ENOSYS);
	drop_id(cm);
	cm->server = loopback;
	cm_end_resolve(cm, cm->id = new_id(cm));
	FAILS(rdma_connect(cm->id, &cm->param), ENOSYS);
	expect_finding("no-loopback", "127.0.0.1:7471, which is this host");
	expect_finding("no-loopback", "--host");
}

static void loopback_uses_the_adapter_that_has_it(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm->server = address_of("127.0.0.1", SERVICE_PORT);
	cm_end_prepare(cm);
	cm_end_request(cm);
	cm_end_establish(cm);
	assert_string_equal(cm->id->verbs->device->name, "mlx4_0");
	cm_end_talk(cm);
}

static void qp_number_must_be_real(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (e->active) {
		expect_event(cm, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
		return;
	}
	cm->param.qp_num = cm->id->qp->qp_num;
	rdma_destroy_qp(cm->id);
	FAILS(rdma_accept(cm->id, &cm->param), EINVAL);
	expect_finding("connection", "no idle QP");
}

/* The argument is the end that disconnects. The other needs to do nothing. */
static void orderly_close_flushes_both_ends(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	cm_end_talk(cm);
	cm_end_receive(cm, 0, MESSAGE);
	end_sync(e);
	if (e->index == e->scenario->arg)
		OK(rdma_disconnect(cm->id));
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
	expect_no_event(cm);
}

/* This server does not poll, so the close waits as long as it ever does. */
static void close_waits_for_the_last_message(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	double start;

	if (!e->active)
		cm_end_receive(cm, 0, MESSAGE);
	end_sync(e);
	start = seconds_now();
	if (e->active) {
		OK(cm_end_post(cm, SEND, MESSAGE));
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		OK(rdma_disconnect(cm->id));
	}
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	if (e->active)
		assert_true(seconds_now() - start >= 0.4);
	else
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
}

/* The peer's close is not put off, though this end never polls the message before it. */
static void without_grace_it_does_not(struct end *e)
{
	struct cm_end *cm;

	OK(setenv("SOFTHCA_GRACE", "0", true));
	cm = cm_end_connected(e);
	if (!e->active)
		cm_end_receive(cm, 0, MESSAGE);
	end_sync(e);
	if (e->active) {
		OK(cm_end_post(cm, SEND, MESSAGE));
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		OK(rdma_disconnect(cm->id));
	}
	end_sync(e);
	if (!e->active) {
		/* Any command first handles the messages that have come. */
		OK(rdma_destroy_id(new_id(cm)));
		assert_int_not_equal(cm_end_post(cm, SEND, MESSAGE), 0);
		expect_finding("flushed", "after the connection ended");
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	}
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
}

static void destroying_the_qp_resets(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	end_sync(e);
	if (e->active)
		rdma_destroy_qp(cm->id);
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, -ECONNRESET);
}

static const struct scenario scenarios[] = {
	PAIR(modify_does_not_connect),
	PAIR(first_send_of_the_server_is_a_warning),
	PAIR(first_send_of_the_server_is_fatal_when_checked, .end_options = { "", "--check" }),
	PAIR(first_send_of_the_client_passes_the_check, .options = "--check"),
	PAIR(missing_receive_ends_the_connection),
	SOLO(only_rc_exists, .arg = IBV_QPT_UC),
	SOLO(only_rc_exists, .arg = IBV_QPT_UD),
	PAIR(opcode_is_refused, .arg = IBV_WR_SEND_WITH_IMM),
	PAIR(opcode_is_refused, .arg = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(opcode_is_refused, .arg = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(read_sink_needs_remote_write, .arg = IBV_ACCESS_REMOTE_WRITE),
	PAIR(read_sink_needs_remote_write, .arg = 0),
	PAIR(no_datagrams_or_ipv6, .needs = TRAIT_SHARED_FABRIC),
	SOLO(no_loopback),
	PAIR(loopback_uses_the_adapter_that_has_it, .options = "--host 1 --hca cxgb3,mlx4",
	     .needs = TRAIT_SHARED_FABRIC),
	PAIR(qp_number_must_be_real),
	PAIR(orderly_close_flushes_both_ends, .arg = 0),
	PAIR(orderly_close_flushes_both_ends, .arg = 1),
	PAIR(close_waits_for_the_last_message),
	PAIR(without_grace_it_does_not, .needs = TRAIT_SHARED_FABRIC),
	PAIR(destroying_the_qp_resets),
};

HARNESS_MAIN(scenarios)
