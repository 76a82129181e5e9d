// SPDX-License-Identifier: MIT
/* cxgb3 against a scripted peer on a plain socket: what softhca itself never sends, sound or not.
 */
#include <endian.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/wire/iwarp_frames.h"

enum {
	MESSAGE = 50,
	SINK = 0x1234,
	SERVER_MSS = 535,
};

static int open_socket(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	return fd;
}

static void expect_failure(struct cm_end *cm, const char *rule)
{
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(qp_state(cm), IBV_QPS_ERR);
	expect_finding(rule, NULL);
	allow_leftovers(cm->end);
}

/* The script is the client, end 0. */

static int call(const struct cm_end *cm)
{
	const int peer = open_socket();

	OK(connect(peer, &cm->server.any, sizeof(cm->server.ipv4)));
	return peer;
}

static struct cm_end *prepare_server(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (!e->active)
		cm_end_listen(cm, 0);
	end_sync(e);
	return cm;
}

/* The server gets -1, with one receive posted. The client has its region in *region. */
static int connect_to_server(struct cm_end *cm, struct remote *region)
{
	int peer = -1;

	if (cm->end->active) {
		say(peer = call(cm), start(REQUEST, CRC, 1, 0));
		hear(peer, start(REPLY, CRC, 1, 0));
	} else {
		cm_end_request(cm);
		cm_end_receive(cm, 0, MESSAGE);
		cm_end_establish(cm);
	}
	*region = end_swap_region(cm->end, cm->mr ?: cm->end->mr);
	return peer;
}

/* The argument is the revision. The reply turns CRCs on, and lowers the ORD to our IRD. */
static void is_answered_in_its_revision(struct end *e)
{
	struct cm_end *cm = prepare_server(e);
	const bool enhanced = e->scenario->arg == 2;
	int peer;

	if (!e->active) {
		cm_end_request(cm);
		assert_int_equal(cm->seen.length, 7);
		check_pattern(cm->seen.data, 7, 1);
		cm_end_receive(cm, 0, 2 * MESSAGE);
		cm_end_establish(cm);
		assert_int_equal(expect_wc(cm->cq, 1, IBV_WC_SUCCESS).byte_len, 2 * MESSAGE);
		check_pattern(e->buffer + MESSAGE, MESSAGE, 1);
		OK(cm_end_post(cm, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, MESSAGE));
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
		return;
	}
	peer = call(cm);
	spell(peer, with_data(enhanced ? with_word(start(REQUEST, ENHANCED, 2, 11), 0x00010002)
				       : start(REQUEST, 0, 1, 7),
			      7));
	hear(peer, enhanced ? with_word(start(REPLY, CRC | ENHANCED, 2, 4), 0x00020001)
			    : start(REPLY, CRC, 1, 0));
	spell(peer, sealed(with_data(untagged(SEND & ~LAST, 0, 1, 0), MESSAGE)));
	spell(peer, sealed(with_data(untagged(SEND, 0, 1, MESSAGE), MESSAGE)));
	hear(peer, sealed(with_data(untagged(SEND, 0, 1, 0), MESSAGE)));
	OK(shutdown(peer, SHUT_WR));
	hear_end(peer, 0);
}

/* The argument is the control of the empty message by which the client says that it is ready. */
static void peer_to_peer_server_waits(struct end *e)
{
	const long rtr = e->scenario->arg;
	const uint32_t depths = 0x80020002 | (rtr == SEND    ? 0x40000000
					      : rtr == WRITE ? 0x8000
							     : 0x4000);
	struct cm_end *cm = prepare_server(e);
	int peer;

	if (!e->active) {
		cm_end_request(cm);
		cm_end_establish(cm);
		fill_pattern(e->buffer, MESSAGE, 1);
		OK(cm_end_post(cm, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, MESSAGE));
		end_sync(e);
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
		return;
	}
	say(peer = call(cm), with_word(start(REQUEST, CRC | ENHANCED, 2, 4), depths));
	hear(peer, with_word(start(REPLY, CRC | ENHANCED, 2, 4), depths));
	end_sync(e);
	hear_nothing(peer);
	say(peer, sealed(rtr == SEND	? untagged(SEND, 0, 1, 0)
			 : rtr == WRITE ? tagged(WRITE, 1, 0)
					: read_request(1, (struct remote){ 0, 1 }, 0,
						       (struct remote){ 0, 1 })));
	if (rtr == READ)
		hear(peer, sealed(tagged(RESPONSE, 1, 0)));
	hear(peer, sealed(with_data(untagged(SEND, 0, 1, 0), MESSAGE)));
	OK(close(peer));
}

static void bad_requests_leave_the_listener_alone(struct end *e)
{
	struct cm_end *cm = prepare_server(e);
	struct remote region;
	int peer, idle = -1;

	if (e->active) {
		idle = call(cm);
		say(peer = call(cm), start("GET / HTTP/1.1\r\n", 0, 1, 0));
		hear_end(peer, ECONNRESET);
		say(peer = call(cm), start(REQUEST, CRC, 3, 0));
		hear_end(peer, ECONNRESET);
		say(peer = call(cm), start(REQUEST, CRC, 1, 513));
		hear_end(peer, ECONNRESET);
		say(peer = call(cm), start(REQUEST, CRC | ENHANCED, 2, 3));
		hear_end(peer, ECONNRESET);
		say(peer = call(cm), with_data(start(REQUEST, CRC, 1, 256), 256));
		hear(peer, start(REPLY, CRC | REJECT, 1, 0));
		hear_end(peer, 0);
		say(peer = call(cm), start(REQUEST, CRC | MARKERS, 1, 0));
		hear(peer, start(REPLY, CRC | REJECT, 1, 0));
		hear_end(peer, 0);
	}
	peer = connect_to_server(cm, &region);
	assert_int_equal(count_findings("connection", "is refused"), 6);
	expect_finding("connection", "markers");
	end_sync(e);
	if (e->active)
		OK(close(peer) | close(idle));
}

static void write_and_read_back(struct end *e)
{
	struct cm_end *cm = prepare_server(e);
	struct remote region;
	const int peer = connect_to_server(cm, &region);
	const size_t most = UINT16_MAX - 14 - 9; /* that the script's frame holds */

	if (!e->active) {
		await_pattern(e->buffer, most, 1);
		check_poison(e->buffer + most, 100);
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
		expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
		return;
	}
	say(peer, sealed(with_data(tagged(WRITE, region.rkey, region.addr), most)));
	say(peer, sealed(read_request(1, (struct remote){ 77, SINK }, MESSAGE + 1, region)));
	hear(peer, sealed(with_data(tagged(RESPONSE, SINK, 77), MESSAGE + 1)));
	OK(close(peer));
}

enum fault {
	BAD_CRC,
	SHORT_SEGMENT,
	DDP_VERSION,
	RDMAP_VERSION,
	UNKNOWN_OPCODE,
	TAGGED_SEND,
	WRONG_QUEUE,
	WRONG_MSN,
	WRONG_OFFSET,
	TOO_LONG,
	WRONG_KEY,
	WRITE_PAST_THE_END,
	READ_PAST_THE_END,
	READ_WITH_DATA,
	TOO_MANY_READS,
	UNASKED_RESPONSE,
	INVALIDATION,
};

static const struct {
	uint16_t cause;
	const char *rule;
	enum quote quote;
} outcomes[] = {
	[BAD_CRC] = { 0x2002, "connection", QUOTE_NOTHING },
	[SHORT_SEGMENT] = { 0x1000, "connection", QUOTE_NOTHING },
	[DDP_VERSION] = { 0x1206, "connection", QUOTE_UNTAGGED },
	[RDMAP_VERSION] = { 0x0205, "connection", QUOTE_UNTAGGED },
	[UNKNOWN_OPCODE] = { 0x0206, "connection", QUOTE_UNTAGGED },
	[TAGGED_SEND] = { 0x1000, "connection", QUOTE_NOTHING },
	[WRONG_QUEUE] = { 0x1201, "connection", QUOTE_UNTAGGED },
	[WRONG_MSN] = { 0x1203, "limit", QUOTE_UNTAGGED },
	[WRONG_OFFSET] = { 0x1204, "connection", QUOTE_UNTAGGED },
	[TOO_LONG] = { 0x1205, "length", QUOTE_UNTAGGED },
	[WRONG_KEY] = { 0x0100, "protection", QUOTE_TAGGED },
	[WRITE_PAST_THE_END] = { 0x1101, "protection", QUOTE_TAGGED },
	[READ_PAST_THE_END] = { 0x0101, "protection", QUOTE_READ },
	[READ_WITH_DATA] = { 0x1205, "length", QUOTE_UNTAGGED },
	[TOO_MANY_READS] = { 0x1203, "limit", QUOTE_UNTAGGED },
	[UNASKED_RESPONSE] = { 0x0206, "connection", QUOTE_TAGGED },
	[INVALIDATION] = { 0x0209, "protection", QUOTE_UNTAGGED },
};

static struct frame *faulty(enum fault fault, struct remote region)
{
	const struct remote sink = { 0, SINK };

	switch (fault) {
	case SHORT_SEGMENT:
		return tagged(SEND, 0, 0);
	case DDP_VERSION:
		return untagged(SEND + 0x100, 0, 1, 0);
	case RDMAP_VERSION:
		return untagged(SEND + 0x40, 0, 1, 0);
	case UNKNOWN_OPCODE:
		return untagged(SEND | 0x0f, 0, 1, 0);
	case TAGGED_SEND:
		return untagged(SEND | 0x8000, 0, 1, 0);
	case WRONG_QUEUE:
		return untagged(SEND, 1, 1, 0);
	case WRONG_MSN:
		return untagged(SEND, 0, 2, 0);
	case WRONG_OFFSET:
		return with_data(untagged(SEND, 0, 1, 4), 4);
	case TOO_LONG:
		return with_data(untagged(SEND, 0, 1, 0), MESSAGE + 1);
	case WRONG_KEY:
		return with_data(tagged(WRITE, region.rkey ^ 1, region.addr), 4);
	case WRITE_PAST_THE_END:
		return with_data(tagged(WRITE, region.rkey, region.addr + END_BUFFER_SIZE - 3), 4);
	case READ_PAST_THE_END:
		return read_request(1, sink, END_BUFFER_SIZE + 1, region);
	case READ_WITH_DATA:
		return with_data(read_request(1, sink, 4, region), 4);
	case TOO_MANY_READS:
		return read_request(3, sink, 4, region);
	case UNASKED_RESPONSE:
		return with_data(tagged(RESPONSE, region.rkey, region.addr), 4);
	case INVALIDATION:
		return with_word(tagged(SEND_INVALIDATE, region.rkey, 1), 0);
	default:
		return with_data(untagged(SEND, 0, 1, 0), 4);
	}
}

static void bad_segment_is_terminated(struct end *e)
{
	const enum fault fault = e->scenario->arg;
	struct cm_end *cm = prepare_server(e);
	struct remote region;
	const int peer = connect_to_server(cm, &region);
	static struct frame offender;

	if (!e->active) {
		expect_failure(cm, outcomes[fault].rule);
		expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
		check_poison(e->buffer, END_BUFFER_SIZE);
		return;
	}
	/* All arrives at once, and the sound write that follows the fault is thrown away. */
	OK(setsockopt(peer, IPPROTO_TCP, TCP_CORK, &(int){ 1 }, sizeof(int)));
	for (uint32_t msn = 1; fault == TOO_MANY_READS && msn <= 2; msn++)
		say(peer, sealed(read_request(msn, (struct remote){ 0, SINK }, 4, region)));
	sealed(faulty(fault, region));
	current.bytes[current.length - 1] ^= fault == BAD_CRC;
	offender = current;
	say(peer, &offender);
	say(peer, sealed(with_data(tagged(WRITE, region.rkey, region.addr), 4)));
	OK(setsockopt(peer, IPPROTO_TCP, TCP_CORK, &(int){ 0 }, sizeof(int)));
	current = offender;
	hear_terminate(peer, outcomes[fault].cause, outcomes[fault].quote);
}

static void terminate_is_explained(struct end *e)
{
	struct cm_end *cm = prepare_server(e);
	struct remote region;
	const int peer = connect_to_server(cm, &region);

	if (e->active) {
		/* The copy of the offending header is optional, and siw sends it. */
		say(peer,
		    sealed(with_data(with_word(untagged(TERMINATE, 2, 1, 0), 0x1202c000), 20)));
		hear_end(peer, 0);
		return;
	}
	expect_failure(cm, "no-receive");
	expect_finding("no-receive", "TERMINATE 0x1202");
}

static void close_within_a_frame_is_a_reset(struct end *e)
{
	struct cm_end *cm = prepare_server(e);
	struct remote region;
	const int peer = connect_to_server(cm, &region);

	if (e->active) {
		say(peer, untagged(SEND, 0, 1, 0));
		OK(close(peer));
		return;
	}
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, -ECONNRESET);
	expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
}

/* The script is the server, end 1. */

/* The client has asked and gets -1. The server gets its listening socket. */
static int prepare_client(struct cm_end *cm)
{
	int listener = -1;

	if (!cm->end->active) {
		listener = open_socket();
		OK(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){ 2048 }, sizeof(int)));
		OK(setsockopt(listener, IPPROTO_TCP, TCP_MAXSEG, &(int){ SERVER_MSS },
			      sizeof(int)));
		OK(bind(listener, &cm->server.any, sizeof(cm->server.ipv4)));
		OK(listen(listener, 1));
	}
	end_sync(cm->end);
	if (cm->end->active) {
		cm_end_resolve(cm, cm->id = new_id(cm));
		cm_end_request(cm);
	}
	return listener;
}

static int take_call(int listener)
{
	const int peer = accept(listener, NULL, NULL);

	hear(peer, with_word(start(REQUEST, CRC | ENHANCED, 2, 4), 0x00020002));
	return peer;
}

/* The server takes one read at a time. It gets its socket, and the client's region. */
static int connect_to_client(struct cm_end *cm, struct remote *region)
{
	const int listener = prepare_client(cm);
	int peer = -1;

	if (cm->end->active) {
		cm_end_establish(cm);
	} else {
		peer = take_call(listener);
		say(peer, with_word(start(REPLY, CRC | ENHANCED, 2, 4), 0x00010002));
		OK(close(listener));
	}
	*region = end_swap_region(cm->end, cm->mr ?: cm->end->mr);
	return peer;
}

static void client_falls_back_to_revision_1(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const int listener = prepare_client(cm);
	int peer;

	if (e->active) {
		cm_end_establish(cm);
		OK(rdma_disconnect(cm->id));
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
		return;
	}
	OK(close(take_call(listener)));
	hear(peer = accept(listener, NULL, NULL), start(REQUEST, CRC, 1, 0));
	say(peer, start(REPLY, CRC, 1, 0));
	hear_end(peer, 0);
	OK(close(listener));
}

static void client_refuses_an_ord_above_its_ird(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const int listener = prepare_client(cm);
	int peer;

	if (e->active) {
		expect_event(cm, RDMA_CM_EVENT_CONNECT_ERROR, -ENOMEM);
		expect_finding("limit", "responder_resources");
		return;
	}
	peer = take_call(listener);
	say(peer, with_word(start(REPLY, CRC | ENHANCED, 2, 4), 0x00020003));
	hear_terminate(peer, 0x2006, QUOTE_NOTHING);
	OK(close(listener));
}

static void post_read(const struct cm_end *cm)
{
	OK(cm_end_post(cm,
		       (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { 99, SINK } },
		       MESSAGE));
}

static void reads_wait_for_the_peers_ird(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		post_read(cm);
		post_read(cm);
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		check_pattern(e->buffer, MESSAGE, 1);
	}
	for (uint32_t msn = 1; !e->active && msn <= 2; msn++) {
		hear(peer, sealed(read_request(msn, region, MESSAGE, (struct remote){ 99, SINK })));
		hear_nothing(peer);
		say(peer, sealed(with_data(tagged(RESPONSE, region.rkey, region.addr), MESSAGE)));
	}
	end_sync(e);
	if (!e->active)
		OK(close(peer));
}

static void silent_server_is_nudged(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		post_read(cm);
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	} else {
		hear(peer, sealed(read_request(1, region, MESSAGE, (struct remote){ 99, SINK })));
		hear(peer, sealed(tagged(WRITE, 1, 0)));
		say(peer, sealed(with_data(tagged(RESPONSE, region.rkey, region.addr), MESSAGE)));
	}
	end_sync(e);
	if (!e->active)
		OK(close(peer));
}

/* The argument changes the key (0), the address (1), or the length by one more (2) or less (3). */
static void response_must_match_its_read(struct end *e)
{
	const long what = e->scenario->arg;
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		post_read(cm);
		expect_failure(cm, "protection");
		expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
		check_poison(e->buffer, END_BUFFER_SIZE);
		return;
	}
	hear(peer, sealed(read_request(1, region, MESSAGE, (struct remote){ 99, SINK })));
	say(peer, sealed(with_data(tagged(RESPONSE, region.rkey + !what, region.addr + (what == 1)),
				   MESSAGE + (what == 2) - (what == 3))));
	hear_terminate(peer, what ? 0x1101 : 0x1100, QUOTE_TAGGED);
}

enum sink_flaw {
	SINK_DEREGISTERED,
	SINK_TOO_SHORT,
	SINK_IN_ANOTHER_PD,
	SINK_NOT_WRITABLE,
};

static void bad_sink_is_terminated(struct end *e)
{
	static const uint16_t causes[] = { [SINK_DEREGISTERED] = 0x1100,
					   [SINK_TOO_SHORT] = 0x1101,
					   [SINK_IN_ANOTHER_PD] = 0x1102,
					   [SINK_NOT_WRITABLE] = 0x0102 };
	const enum sink_flaw flaw = e->scenario->arg;
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		struct ibv_pd *pd =
			flaw == SINK_IN_ANOTHER_PD ? MUST(ibv_alloc_pd(cm->id->verbs)) : cm->mr->pd;
		struct ibv_mr *mr = MUST(ibv_reg_mr(
			pd, e->buffer, MESSAGE - (flaw == SINK_TOO_SHORT),
			IBV_ACCESS_LOCAL_WRITE |
				(flaw == SINK_NOT_WRITABLE ? 0 : IBV_ACCESS_REMOTE_WRITE)));
		struct ibv_sge sge = { (uintptr_t)e->buffer, MESSAGE, mr->lkey };
		struct ibv_send_wr *refused, wr = { .wr_id = 1,
						    .sg_list = &sge,
						    .num_sge = 1,
						    .opcode = IBV_WR_RDMA_READ,
						    .send_flags = IBV_SEND_SIGNALED,
						    .wr.rdma = { 99, SINK } };

		end_swap_region(e, mr);
		OK(ibv_post_send(cm->id->qp, &wr, &refused));
		if (flaw == SINK_DEREGISTERED)
			OK(ibv_dereg_mr(mr));
		end_sync(e);
		expect_failure(cm, flaw == SINK_NOT_WRITABLE ? "unsupported" : "protection");
		expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
		check_poison(e->buffer, END_BUFFER_SIZE);
		if (flaw != SINK_DEREGISTERED)
			OK(ibv_dereg_mr(mr));
		if (flaw == SINK_IN_ANOTHER_PD)
			OK(ibv_dealloc_pd(pd));
		return;
	}
	region = end_swap_region(e, &(struct ibv_mr){ 0 });
	hear(peer, sealed(read_request(1, region, MESSAGE, (struct remote){ 99, SINK })));
	end_sync(e);
	say(peer, sealed(with_data(tagged(RESPONSE, region.rkey, region.addr), MESSAGE)));
	hear_terminate(peer, causes[flaw], QUOTE_TAGGED);
}

/* The server's window is too small for the message, which is still in the client's socket. */
static void completed_send_precedes_the_reset(struct end *e)
{
	const size_t length = 10000;
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		fill_pattern(e->buffer, length, 1);
		OK(cm_end_post(cm, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, length));
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
		drop_id(cm);
	}
	end_sync(e);
	if (!e->active) {
		hear_message(peer, SEND, region, length);
		hear_end(peer, ECONNRESET);
	}
}

/* The argument is the control. The server announces an MSS that is no multiple of 4. */
static void segments_fit_the_mss(struct end *e)
{
	const long control = e->scenario->arg;
	const struct remote sink = { 99, SINK };
	const size_t length = 10000;
	struct cm_end *cm = cm_end_open(e);
	struct remote region;
	const int peer = connect_to_client(cm, &region);

	if (e->active) {
		fill_pattern(e->buffer, length, 1);
		OK(cm_end_post(cm,
			       (struct ibv_send_wr){ .opcode = control == SEND ? IBV_WR_SEND
									       : IBV_WR_RDMA_WRITE,
						     .wr.rdma = { sink.addr, sink.rkey } },
			       length));
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	} else {
		hear_message(peer, control, sink, length);
		say(peer, sealed(read_request(1, sink, length, region)));
		hear_message(peer, RESPONSE, sink, length);
	}
	end_sync(e);
	if (!e->active)
		OK(close(peer));
}

#define BAD_SEGMENT(fault) PAIR(bad_segment_is_terminated, .arg = (fault))

static const struct scenario scenarios[] = {
	PAIR(is_answered_in_its_revision, .arg = 1),
	PAIR(is_answered_in_its_revision, .arg = 2),
	PAIR(peer_to_peer_server_waits, .arg = WRITE),
	PAIR(peer_to_peer_server_waits, .arg = READ),
	PAIR(peer_to_peer_server_waits, .arg = SEND),
	PAIR(bad_requests_leave_the_listener_alone),
	PAIR(write_and_read_back),
	BAD_SEGMENT(BAD_CRC),
	BAD_SEGMENT(SHORT_SEGMENT),
	BAD_SEGMENT(DDP_VERSION),
	BAD_SEGMENT(RDMAP_VERSION),
	BAD_SEGMENT(UNKNOWN_OPCODE),
	BAD_SEGMENT(TAGGED_SEND),
	BAD_SEGMENT(WRONG_QUEUE),
	BAD_SEGMENT(WRONG_MSN),
	BAD_SEGMENT(WRONG_OFFSET),
	BAD_SEGMENT(TOO_LONG),
	BAD_SEGMENT(WRONG_KEY),
	BAD_SEGMENT(WRITE_PAST_THE_END),
	BAD_SEGMENT(READ_PAST_THE_END),
	BAD_SEGMENT(READ_WITH_DATA),
	BAD_SEGMENT(TOO_MANY_READS),
	BAD_SEGMENT(UNASKED_RESPONSE),
	BAD_SEGMENT(INVALIDATION),
	PAIR(terminate_is_explained),
	PAIR(close_within_a_frame_is_a_reset),
	PAIR(client_falls_back_to_revision_1),
	PAIR(client_refuses_an_ord_above_its_ird),
	PAIR(silent_server_is_nudged),
	PAIR(reads_wait_for_the_peers_ird),
	PAIR(response_must_match_its_read, .arg = 0),
	PAIR(response_must_match_its_read, .arg = 1),
	PAIR(response_must_match_its_read, .arg = 2),
	PAIR(response_must_match_its_read, .arg = 3),
	PAIR(bad_sink_is_terminated, .arg = SINK_DEREGISTERED),
	PAIR(bad_sink_is_terminated, .arg = SINK_TOO_SHORT),
	PAIR(bad_sink_is_terminated, .arg = SINK_IN_ANOTHER_PD),
	PAIR(bad_sink_is_terminated, .arg = SINK_NOT_WRITABLE),
	PAIR(segments_fit_the_mss, .arg = SEND),
	PAIR(segments_fit_the_mss, .arg = WRITE),
	PAIR(completed_send_precedes_the_reset),
};

HARNESS_MAIN(scenarios)
