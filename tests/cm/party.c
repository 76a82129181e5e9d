// SPDX-License-Identifier: MIT
/* Steps that the CM's tests share. */
#include "tests/cm/party.h"

#include <poll.h>

#define MESSAGE 100
#define DATA_SEED 5

void drop_id(struct party *p)
{
	if (p->id->qp)
		rdma_destroy_qp(p->id);
	/* librdmacm frees its PD with its last id. */
	if (p->mr)
		OK(ibv_dereg_mr(p->mr));
	OK(rdma_destroy_id(p->id));
	p->mr = NULL;
	p->id = NULL;
}

static int party_close(void *party)
{
	struct party *p = party;

	if (p->id)
		drop_id(p);
	if (p->mr)
		OK(ibv_dereg_mr(p->mr));
	if (p->cq)
		OK(ibv_destroy_cq(p->cq));
	if (p->listener)
		OK(rdma_destroy_id(p->listener));
	rdma_destroy_event_channel(p->channel);
	free(p);
	return 0;
}

struct party *party_open(struct end *e)
{
	struct party *p = MUST(malloc(sizeof(*p)));

	*p = (struct party){
		.end = e,
		.iwarp = !has(e, TRAIT_IB_TRANSPORT),
		.space = e->scenario->type == IBV_QPT_UD ? RDMA_PS_UDP : RDMA_PS_TCP,
		.server.ipv4 = { .sin_family = AF_INET,
				 .sin_port = htons(SERVICE_PORT),
				 .sin_addr = e->address[e->scenario->ends > 1] },
		.channel = MUST(rdma_create_event_channel()),
		.param = { .responder_resources = 2,
			   .initiator_depth = 2,
			   .retry_count = 7,
			   .rnr_retry_count = 7 },
	};
	end_defer(e, party_close, p);
	return p;
}

union address address_of(const char *text, uint16_t port)
{
	union address address = { .ipv4 = { .sin_family = AF_INET, .sin_port = htons(port) } };

	if (inet_pton(AF_INET, text, &address.ipv4.sin_addr) == 1)
		return address;
	address.ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	assert_int_equal(inet_pton(AF_INET6, text, &address.ipv6.sin6_addr), 1);
	return address;
}

void check_address(const struct sockaddr *address, const char *text)
{
	const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
	char actual[INET6_ADDRSTRLEN];

	if (address->sa_family == AF_INET)
		MUST(inet_ntop(AF_INET, &ipv4->sin_addr, actual, sizeof(actual)));
	else
		MUST(inet_ntop(address->sa_family, &ipv6->sin6_addr, actual, sizeof(actual)));
	assert_string_equal(actual, text);
}

struct rdma_cm_id *new_id(const struct party *p)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(p->channel, &id, NULL, p->space));
	return id;
}

void add_qp(struct party *p, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = id->qp_type, .cap = { 4, 4, 1, 1, 0 } };

	if (!p->cq)
		p->cq = MUST(ibv_create_cq(id->verbs, 64, NULL, NULL, 0));
	attr.send_cq = attr.recv_cq = p->cq;
	OK(rdma_create_qp(id, NULL, &attr));
	if (!p->mr)
		p->mr = MUST(ibv_reg_mr(id->qp->pd, p->end->buffer, END_BUFFER_SIZE,
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
						IBV_ACCESS_REMOTE_WRITE));
}

enum ibv_qp_state qp_state(const struct party *p)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(p->id->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

static bool has_event(const struct party *p, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = p->channel->fd, .events = POLLIN }, 1, milliseconds) >
	       0;
}

void await_event(const struct party *p)
{
	AWAIT(has_event(p, 10));
}

const struct seen *next_event(struct party *p)
{
	struct rdma_cm_event *event;

	await_event(p);
	OK(rdma_get_cm_event(p->channel, &event));
	p->seen = (struct seen){ .event = *event, .length = event->param.conn.private_data_len };
	if (p->seen.length)
		memcpy(p->seen.data, event->param.conn.private_data, p->seen.length);
	OK(rdma_ack_cm_event(event));
	return &p->seen;
}

const struct seen *expect_event(struct party *p, enum rdma_cm_event_type type, int status)
{
	const struct rdma_cm_event *event = &next_event(p)->event;

	if (event->event != type || event->status != status)
		harness_fail("%s with status %d, instead of %s with %d",
			     rdma_event_str(event->event), event->status, rdma_event_str(type),
			     status);
	return &p->seen;
}

void expect_no_event(const struct party *p)
{
	assert_false(has_event(p, QUIET_MS));
}

void check_data(const struct party *p, size_t length, size_t padded)
{
	assert_int_equal(p->seen.length, p->iwarp ? length : padded);
	check_pattern(p->seen.data, length, DATA_SEED + !p->end->active);
	for (size_t i = length; i < p->seen.length; i++)
		assert_int_equal(p->seen.data[i], 0);
}

void offer_data(struct party *p, size_t length)
{
	uint8_t *data = end_memory(p->end, UINT8_MAX);

	fill_pattern(data, length, DATA_SEED + p->end->active);
	p->param.private_data = data;
	p->param.private_data_len = length;
}

void party_listen(struct party *p, int backlog)
{
	p->listener = new_id(p);
	OK(rdma_bind_addr(p->listener, &p->server.any));
	OK(rdma_listen(p->listener, backlog));
}

void party_resolve(struct party *p, struct rdma_cm_id *id)
{
	OK(rdma_resolve_addr(id, NULL, &p->server.any, RESOLVE_MS));
	expect_event(p, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	OK(rdma_resolve_route(id, RESOLVE_MS));
	expect_event(p, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	add_qp(p, id);
}

void party_prepare(struct party *p)
{
	if (!p->end->active && !p->listener)
		party_listen(p, 0);
	end_sync(p->end);
	if (p->end->active)
		party_resolve(p, p->id = p->id ?: new_id(p));
}

void party_request(struct party *p)
{
	if (p->end->active) {
		OK(rdma_connect(p->id, &p->param));
		return;
	}
	p->id = expect_event(p, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;
	assert_ptr_equal(p->seen.event.listen_id, p->listener);
	add_qp(p, p->id);
}

void party_establish(struct party *p)
{
	if (!p->end->active)
		OK(rdma_accept(p->id, &p->param));
	if (p->end->active || p->space == RDMA_PS_TCP)
		expect_event(p, RDMA_CM_EVENT_ESTABLISHED, 0);
}

struct party *party_connected(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	party_request(p);
	party_establish(p);
	return p;
}

void party_receive(const struct party *p, size_t offset, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)p->end->buffer + offset, length, p->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = 1, .sg_list = &sge, .num_sge = 1 }, *bad;

	OK(ibv_post_recv(p->id->qp, &wr, &bad));
}

int party_post(const struct party *p, struct ibv_send_wr wr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)p->end->buffer, length, p->mr->lkey };
	struct ibv_send_wr *bad;

	wr.wr_id = 1;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	return ibv_post_send(p->id->qp, &wr, &bad);
}

void party_talk(struct party *p)
{
	struct end *e = p->end;

	memset(e->buffer + MESSAGE, POISON, MESSAGE);
	fill_pattern(e->buffer, MESSAGE, e->index);
	party_receive(p, MESSAGE, MESSAGE);
	end_sync(e);
	if (!e->active)
		expect_wc(p->cq, 1, IBV_WC_SUCCESS);
	OK(party_post(p, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, MESSAGE));
	expect_wc(p->cq, 1, IBV_WC_SUCCESS);
	if (e->active)
		expect_wc(p->cq, 1, IBV_WC_SUCCESS);
	check_pattern(e->buffer + MESSAGE, MESSAGE, e->peer);
	end_sync(e);
}
