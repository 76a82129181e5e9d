// SPDX-License-Identifier: MIT
/* UD: the sender's address in a completion, the GRH, Q_Keys, address handles and what is dropped.
 */
#include <endian.h>

#include "tests/verbs/failure.h"

#define LENGTH 100
#define PEERS 3

static struct ibv_send_wr datagram(struct link *link, struct ibv_sge *sge, uint32_t seed)
{
	*sge = end_sge(link->end, 4096, LENGTH);
	fill_pattern(link->end->buffer + 4096, LENGTH, seed);
	return link_request(link, IBV_WR_SEND, seed, sge, 1);
}

static void send_request(struct link *link, struct ibv_send_wr *wr)
{
	post_request(link, wr);
	expect_sent(link, wr->wr_id, IBV_WR_SEND);
}

static struct ibv_wc receive(struct link *link, uint32_t seed)
{
	struct ibv_wc wc = expect_received(link, 0, LENGTH);

	check_pattern(link->end->buffer + GRH_SIZE, LENGTH, seed);
	return wc;
}

/* One datagram over a path of the sender's choice. Only the receiver gets a completion back. */
static struct ibv_wc send_over(struct link *link, struct ibv_ah_attr path)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr = datagram(link, &sge, 1);

	if (!link->end->active)
		post_recv(link, 0, 0, LENGTH);
	end_sync(link->end);
	if (!link->end->active)
		return receive(link, 1);
	wr.wr.ud.ah = end_ah(link->end, path);
	send_request(link, &wr);
	return (struct ibv_wc){ 0 };
}

static void completion_names_the_sender(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_ah_attr path = link_path(link);

	path.sl = 5;
	struct ibv_wc wc = send_over(link, path);

	if (e->active)
		return;
	assert_int_equal(wc.src_qp, link->remote.qpn);
	assert_int_equal(wc.pkey_index, 0);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_GRH), path.is_global);
	if (has(e, TRAIT_LIDS)) {
		assert_int_equal(wc.slid, link->remote.lid);
		assert_int_equal(wc.sl, 5);
		assert_int_equal(wc.dlid_path_bits, 0);
	}
}

/* RoCE v2 over IPv4 puts the IP header in the last 20 bytes of the GRH's place. */
static void check_ipv4_header(const struct link *link, const uint8_t *header)
{
	assert_int_equal(header[0], 0x45);
	assert_int_equal(header[1], 0x28);
	assert_int_equal(header[8], 9);
	assert_int_equal(header[9], IPPROTO_UDP);
	assert_memory_equal(&header[12], &link->remote.gid.raw[12], 4);
	assert_memory_equal(&header[16], &link->end->gid.raw[12], 4);
}

static void grh_contents(struct end *e)
{
	enum {
		TRANSPORT_HEADERS = 12 + 8,
		ICRC = 4,
		NEXT_IS_BTH = 0x1b
	};
	struct link *link = LINK_OPEN(e, .global = true);
	struct ibv_ah_attr path = link_path(link);
	const struct ibv_grh *grh = (struct ibv_grh *)e->buffer;

	path.grh.traffic_class = 0x28;
	path.grh.flow_label = 0xabcde;
	path.grh.hop_limit = 9;
	struct ibv_wc wc = send_over(link, path);

	if (e->active)
		return;
	assert_true(wc.wc_flags & IBV_WC_GRH);
	if (!has(e, TRAIT_LIDS)) {
		check_ipv4_header(link, e->buffer + 20);
		return;
	}
	assert_int_equal(be32toh(grh->version_tclass_flow), 0x628abcde);
	assert_int_equal(be16toh(grh->paylen), TRANSPORT_HEADERS + LENGTH + ICRC);
	assert_int_equal(grh->next_hdr, NEXT_IS_BTH);
	assert_int_equal(grh->hop_limit, 9);
	assert_memory_equal(&grh->sgid, &link->remote.gid, sizeof(grh->sgid));
	assert_memory_equal(&grh->dgid, &e->gid, sizeof(grh->dgid));
}

/* The argument says whether the first datagram has a GRH. */
static void reply_from_the_completion(struct end *e)
{
	struct link *link = LINK_OPEN(e, .global = e->scenario->arg);
	struct ibv_sge sge;

	if (e->active)
		post_recv(link, 0, 0, LENGTH);
	struct ibv_wc wc = send_over(link, link_path(link));

	if (e->active) {
		receive(link, 2);
		return;
	}
	struct ibv_send_wr wr = datagram(link, &sge, 2);

	wr.wr.ud.ah =
		MUST(ibv_create_ah_from_wc(e->pd, &wc, (struct ibv_grh *)e->buffer, END_PORT));
	wr.wr.ud.remote_qpn = wc.src_qp;
	send_request(link, &wr);
	OK(ibv_destroy_ah(wr.wr.ud.ah));
}

static void one_qp_reaches_many(struct end *e)
{
	struct link *links[MAX_ENDS] = { NULL };
	struct ibv_sge sge;

	if (!e->active) {
		struct link *link = LINK_OPEN(e);

		post_recv(link, 0, 0, LENGTH);
		end_sync(e);
		receive(link, e->index);
		return;
	}
	for (unsigned peer = 1; peer <= PEERS; peer++)
		links[peer] = LINK_OPEN(e, .peer = peer);
	end_sync(e);
	for (unsigned peer = 1; peer <= PEERS; peer++) {
		struct ibv_send_wr wr = datagram(links[peer], &sge, peer);

		send_request(links[1], &wr);
	}
}

/* More handles than fit the page in which Tavor keeps them. */
static void many_handles(struct end *e)
{
	enum {
		COUNT = 300
	};
	struct link *link = LINK_OPEN(e);
	struct ibv_ah_attr path = link_path(link);
	struct ibv_ah *handles[COUNT];
	struct ibv_sge sge;

	for (size_t i = 0; i < COUNT; i++) {
		path.sl = i % 8;
		handles[i] = end_ah(e, path);
	}
	for (size_t i = 0; i < COUNT; i += 2)
		end_release(e, handles[i]);
	for (size_t i = 1; i < COUNT; i += 26) {
		struct ibv_send_wr wr = datagram(link, &sge, i);

		wr.wr.ud.ah = handles[i];
		post_recv(link, 0, 0, LENGTH);
		send_request(link, &wr);
		const struct ibv_wc wc = receive(link, i);

		/* Ethernet carries a service level only in a VLAN tag. */
		if (has(e, TRAIT_LIDS))
			assert_int_equal(wc.sl, i % 8);
	}
}

static void handle_without_a_grh(struct end *e)
{
	struct ibv_ah_attr path = { .dlid = 1, .port_num = END_PORT };

	if (has(e, TRAIT_LIDS)) {
		end_ah(e, path);
		return;
	}
	REFUSED(ibv_create_ah(e->pd, &path), EINVAL);
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding(NULL, "GRH");
}

/* A Q_Key with its top bit set stands for the sender's own. */
static void controlled_qkey(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge;
	struct ibv_send_wr wr = datagram(link, &sge, 1);

	wr.wr.ud.remote_qkey = 0x80000000;
	post_recv(link, 0, 0, LENGTH);
	send_request(link, &wr);
	receive(link, 1);
}

enum loss {
	WRONG_QKEY,
	NO_SUCH_QP,
	NO_SUCH_HOST,
	CONNECTED_QP
};

/* The sender sees success, the receive stays posted, and the next datagram takes it. */
static void dropped(struct end *e)
{
	struct link *link = LINK_OPEN(e), *connected = LINK_OPEN(e, .type = IBV_QPT_RC);
	struct ibv_sge sge;

	post_recv(link, 0, 0, LENGTH);
	post_recv(connected, 0, 0, 1000);
	end_sync(e);
	if (!e->active) {
		receive(link, 2);
		return;
	}
	struct ibv_send_wr wr = datagram(link, &sge, 1);

	switch ((enum loss)e->scenario->arg) {
	case WRONG_QKEY:
		wr.wr.ud.remote_qkey++;
		break;
	case NO_SUCH_QP:
		wr.wr.ud.remote_qpn ^= 0x5000;
		break;
	case NO_SUCH_HOST:
		wr.wr.ud.ah = end_ah(e, path_to_nowhere(link));
		break;
	case CONNECTED_QP:
		wr.wr.ud.remote_qpn = connected->remote.qpn;
		break;
	}
	send_request(link, &wr);
	allow_finding("dropped");
	wr = datagram(link, &sge, 2);
	send_request(link, &wr);
}

#define UD .type = IBV_QPT_UD

static const struct scenario scenarios[] = {
	PAIR(completion_names_the_sender, UD),
	PAIR(grh_contents, UD),
	PAIR(reply_from_the_completion, UD, .arg = false),
	PAIR(reply_from_the_completion, UD, .arg = true),
	GROUP(1 + PEERS, one_qp_reaches_many, UD),
	SOLO(many_handles, UD),
	SOLO(handle_without_a_grh, UD),
	SOLO(controlled_qkey, UD),
	PAIR(dropped, UD, .arg = WRONG_QKEY),
	PAIR(dropped, UD, .arg = NO_SUCH_QP),
	PAIR(dropped, UD, .arg = NO_SUCH_HOST),
	PAIR(dropped, UD, .arg = CONNECTED_QP),
};

HARNESS_MAIN(scenarios)
