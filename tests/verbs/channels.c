// SPDX-License-Identifier: MIT
/* Completion channels: arming, solicited events, and the descriptor's behaviour. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/verbs/transfer.h"

static struct link *open_watched(struct end *e)
{
	return LINK_OPEN(e, .channel = end_channel(e));
}

static struct ibv_cq *watched_cq(const struct link *link)
{
	return link->end->active ? link->send_cq : link->recv_cq;
}

static void one_event_for_each_arming(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_cq *cq = watched_cq(link);

	TRANSFER(link, .length = 8);
	expect_no_cq_event(cq->channel);
	/* Several laps of the two-bit sequence number that an arming carries. */
	for (int i = 0; i < 11; i++) {
		OK(ibv_req_notify_cq(cq, 0));
		if (i % 2)
			OK(ibv_req_notify_cq(cq, 0));
		TRANSFER(link, .length = 8);
		expect_cq_event(cq);
		TRANSFER(link, .length = 8);
	}
	expect_no_cq_event(cq->channel);
}

/* The usual loop fetches an event, arms, and only then polls the completion that raised it. */
static void no_second_event_for_a_completion(struct end *e)
{
	const int solicited_only = (int)e->scenario->arg;
	struct link *link = open_watched(e);
	struct ibv_sge sge = end_sge(e, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	wr.send_flags |= IBV_SEND_SOLICITED;
	OK(ibv_req_notify_cq(link->recv_cq, solicited_only));
	for (int i = 0; i < 6; i++) {
		post_recv(link, 2, 64, 8);
		end_sync(e);
		if (e->active) {
			post_request(link, &wr);
			expect_sent(link, 1, IBV_WR_SEND);
			continue;
		}
		expect_cq_event(link->recv_cq);
		OK(ibv_req_notify_cq(link->recv_cq, solicited_only));
		expect_no_cq_event(link->options.channel);
		expect_received(link, 2, 8);
	}
}

static void solicited_only(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_cq *cq = watched_cq(link);

	for (int i = 0; i < 2; i++) {
		OK(ibv_req_notify_cq(cq, 1));
		TRANSFER(link, .length = 8);
		expect_no_cq_event(cq->channel);
		end_sync(e);
		TRANSFER(link, .length = 8, .flags = IBV_SEND_SOLICITED);
		if (!e->active)
			expect_cq_event(cq);
	}
	/* The flag means nothing to the sender's own completion. */
	expect_no_cq_event(cq->channel);
}

static void any_outranks_solicited(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_cq *cq = watched_cq(link);

	for (int first = 0; first < 2; first++) {
		OK(ibv_req_notify_cq(cq, first));
		OK(ibv_req_notify_cq(cq, !first));
		TRANSFER(link, .length = 8);
		expect_cq_event(cq);
	}
}

static void error_counts_as_solicited(struct end *e)
{
	struct link *link = open_watched(e);

	allow_finding("flushed");
	post_recv(link, 1, 0, 8);
	OK(ibv_req_notify_cq(link->recv_cq, 1));
	link_move(link, IBV_QPS_ERR);
	expect_cq_event(link->recv_cq);
	expect_wc(link->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
}

static void unsignalled_raises_nothing(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_sge sge = end_sge(e, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 1, &sge, 1);

	OK(ibv_req_notify_cq(watched_cq(link), 0));
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, 8, 1);
		wr.send_flags = 0;
		post_request(link, &wr);
	}
	await_pattern(e->buffer, 8, 1);
	end_sync(e);
	expect_no_cq_event(link->options.channel);
}

static void cqs_share_a_channel(struct end *e)
{
	struct ibv_comp_channel *channel = end_channel(e);
	struct link *links[3];

	for (size_t i = 0; i < COUNT_OF(links); i++) {
		links[i] = LINK_OPEN(e, .channel = channel);
		OK(ibv_req_notify_cq(watched_cq(links[i]), 0));
	}
	for (size_t i = COUNT_OF(links); i-- > 0;)
		link_prove(links[i]);
	for (size_t i = COUNT_OF(links); i-- > 0;)
		expect_cq_event(watched_cq(links[i]));
	expect_no_cq_event(channel);
}

static void descriptor(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_comp_channel *channel = link->options.channel;
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	const int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct ibv_cq *cq;
	void *context;

	OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &event));
	for (int i = 0; i < 3; i++) {
		OK(ibv_req_notify_cq(watched_cq(link), 0));
		assert_int_equal(ibv_get_cq_event(channel, &cq, &context), -1);
		assert_int_equal(errno, EAGAIN);
		link_prove(link);
		AWAIT(epoll_wait(epoll, &event, 1, 1) == 1);
		expect_cq_event(watched_cq(link));
	}
	OK(close(epoll));
}

/* The usual loop: arm, poll once more, sleep. A lost event would hang it. */
static void sleep_until_completion(struct ibv_cq *cq, uint64_t id)
{
	struct ibv_cq *source;
	struct ibv_wc wc;
	void *context;

	while (!ibv_poll_cq(cq, 1, &wc)) {
		OK(ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		OK(ibv_get_cq_event(cq->channel, &source, &context));
		ibv_ack_cq_events(source, 1);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, id);
}

static void sleeping_ping_pong(struct end *e)
{
	struct link *link = LINK_OPEN(e, .recv_cq = end_cq(e, 4, end_channel(e)));

	post_recv(link, !e->index, 64, 8);
	end_sync(e);
	for (unsigned turn = 0; turn < 1000; turn++) {
		if (turn % 2 == e->index) {
			fill_pattern(e->buffer, 8, turn);
			post_op(link, IBV_WR_SEND, turn, 0, 8);
			expect_sent(link, turn, IBV_WR_SEND);
		} else {
			sleep_until_completion(link->recv_cq, turn);
			check_pattern(e->buffer + 64, 8, turn);
			post_recv(link, turn + 2, 64, 8);
		}
	}
}

static void arming_survives_a_resize(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_cq *cq = watched_cq(link);

	link_prove(link);
	OK(ibv_req_notify_cq(cq, 0));
	OK(ibv_resize_cq(cq, 1000));
	expect_no_cq_event(cq->channel);
	link_prove(link);
	expect_cq_event(cq);
	OK(ibv_req_notify_cq(cq, 0));
	expect_no_cq_event(cq->channel);
	link_prove(link);
	expect_cq_event(cq);
}

static void event_dies_with_its_cq(struct end *e)
{
	struct link *link = open_watched(e);
	struct ibv_comp_channel *channel = link->options.channel;
	struct ibv_cq *cq = watched_cq(link);

	OK(ibv_req_notify_cq(cq, 0));
	link_prove(link);
	end_release(e, link);
	end_release(e, cq);
	expect_no_cq_event(channel);
}

static const struct scenario scenarios[] = {
	EACH_TYPE(PAIR, one_event_for_each_arming),
	PAIR(no_second_event_for_a_completion, .arg = false),
	PAIR(no_second_event_for_a_completion, .arg = true),
	EACH_TYPE(PAIR, solicited_only),
	PAIR(solicited_only, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(any_outranks_solicited),
	SOLO(error_counts_as_solicited, .needs = TRAIT_LOOPBACK),
	PAIR(unsignalled_raises_nothing),
	PAIR(cqs_share_a_channel),
	PAIR(descriptor),
	PAIR(sleeping_ping_pong),
	PAIR(arming_survives_a_resize, .needs = TRAIT_RESIZE_CQ),
	PAIR(event_dies_with_its_cq, .needs = TRAIT_IB_TRANSPORT),
};

HARNESS_MAIN(scenarios)
