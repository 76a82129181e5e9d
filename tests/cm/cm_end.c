// SPDX-License-Identifier: MIT
/* Steps that the CM's tests share. */
#include "tests/cm/cm_end.h"

#include <poll.h>

#define MESSAGE 100
#define DATA_SEED 5

void drop_id(struct cm_end *cm)
{
	if (cm->id->qp)
		rdma_destroy_qp(cm->id);
	/* librdmacm frees its PD with its last id. */
	if (cm->mr)
		OK(ibv_dereg_mr(cm->mr));
	OK(rdma_destroy_id(cm->id));
	cm->mr = NULL;
	cm->id = NULL;
}

static int cm_end_close(void *object)
{
	struct cm_end *cm = object;

	if (cm->id)
		drop_id(cm);
	if (cm->mr)
		OK(ibv_dereg_mr(cm->mr));
	if (cm->cq)
		OK(ibv_destroy_cq(cm->cq));
	if (cm->listener)
		OK(rdma_destroy_id(cm->listener));
	rdma_destroy_event_channel(cm->channel);
	free(cm);
	return 0;
}

struct cm_end *cm_end_open(struct end *e)
{
	struct cm_end *cm = MUST(malloc(sizeof(*cm)));

	*cm = (struct cm_end){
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
	end_defer(e, cm_end_close, cm);
	return cm;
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

struct rdma_cm_id *new_id(const struct cm_end *cm)
{
	struct rdma_cm_id *id;

	OK(rdma_create_id(cm->channel, &id, NULL, cm->space));
	return id;
}

void add_qp(struct cm_end *cm, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = id->qp_type, .cap = { 4, 4, 1, 1, 0 } };

	if (!cm->cq)
		cm->cq = MUST(ibv_create_cq(id->verbs, 64, NULL, NULL, 0));
	attr.send_cq = attr.recv_cq = cm->cq;
	OK(rdma_create_qp(id, NULL, &attr));
	if (!cm->mr)
		cm->mr = MUST(ibv_reg_mr(id->qp->pd, cm->end->buffer, END_BUFFER_SIZE,
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
						 IBV_ACCESS_REMOTE_WRITE));
}

enum ibv_qp_state qp_state(const struct cm_end *cm)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(cm->id->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

static bool has_event(const struct cm_end *cm, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = cm->channel->fd, .events = POLLIN }, 1, milliseconds) >
	       0;
}

void await_event(const struct cm_end *cm)
{
	AWAIT(has_event(cm, 10));
}

const struct seen *next_event(struct cm_end *cm)
{
	struct rdma_cm_event *event;

	await_event(cm);
	OK(rdma_get_cm_event(cm->channel, &event));
	cm->seen = (struct seen){ .event = *event, .length = event->param.conn.private_data_len };
	if (cm->seen.length)
		memcpy(cm->seen.data, event->param.conn.private_data, cm->seen.length);
	OK(rdma_ack_cm_event(event));
	return &cm->seen;
}

const struct seen *expect_event(struct cm_end *cm, enum rdma_cm_event_type type, int status)
{
	const struct rdma_cm_event *event = &next_event(cm)->event;

	if (event->event != type || event->status != status)
		harness_fail("%s with status %d, instead of %s with %d",
			     rdma_event_str(event->event), event->status, rdma_event_str(type),
			     status);
	return &cm->seen;
}

void expect_no_event(const struct cm_end *cm)
{
	assert_false(has_event(cm, QUIET_MS));
}

void check_data(const struct cm_end *cm, size_t length, size_t padded)
{
	assert_int_equal(cm->seen.length, cm->iwarp ? length : padded);
	check_pattern(cm->seen.data, length, DATA_SEED + !cm->end->active);
	for (size_t i = length; i < cm->seen.length; i++)
		assert_int_equal(cm->seen.data[i], 0);
}

void offer_data(struct cm_end *cm, size_t length)
{
	uint8_t *data = end_memory(cm->end, UINT8_MAX);

	fill_pattern(data, length, DATA_SEED + cm->end->active);
	cm->param.private_data = data;
	cm->param.private_data_len = length;
}

void cm_end_listen(struct cm_end *cm, int backlog)
{
	cm->listener = new_id(cm);
	OK(rdma_bind_addr(cm->listener, &cm->server.any));
	OK(rdma_listen(cm->listener, backlog));
}

void cm_end_resolve(struct cm_end *cm, struct rdma_cm_id *id)
{
	OK(rdma_resolve_addr(id, NULL, &cm->server.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	OK(rdma_resolve_route(id, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	add_qp(cm, id);
}

void cm_end_prepare(struct cm_end *cm)
{
	if (!cm->end->active && !cm->listener)
		cm_end_listen(cm, 0);
	end_sync(cm->end);
	if (cm->end->active)
		cm_end_resolve(cm, cm->id = cm->id ?: new_id(cm));
}

void cm_end_request(struct cm_end *cm)
{
	if (cm->end->active) {
		OK(rdma_connect(cm->id, &cm->param));
		return;
	}
	cm->id = expect_event(cm, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;
	assert_ptr_equal(cm->seen.event.listen_id, cm->listener);
	add_qp(cm, cm->id);
}

void cm_end_establish(struct cm_end *cm)
{
	if (!cm->end->active)
		OK(rdma_accept(cm->id, &cm->param));
	if (cm->end->active || cm->space == RDMA_PS_TCP)
		expect_event(cm, RDMA_CM_EVENT_ESTABLISHED, 0);
}

struct cm_end *cm_end_connected(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	cm_end_establish(cm);
	return cm;
}

void cm_end_receive(const struct cm_end *cm, size_t offset, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)cm->end->buffer + offset, length, cm->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = 1, .sg_list = &sge, .num_sge = 1 }, *bad;

	OK(ibv_post_recv(cm->id->qp, &wr, &bad));
}

int cm_end_post(const struct cm_end *cm, struct ibv_send_wr wr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)cm->end->buffer, length, cm->mr->lkey };
	struct ibv_send_wr *bad;

	wr.wr_id = 1;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	return ibv_post_send(cm->id->qp, &wr, &bad);
}

void cm_end_talk(struct cm_end *cm)
{
	struct end *e = cm->end;

	memset(e->buffer + MESSAGE, POISON, MESSAGE);
	fill_pattern(e->buffer, MESSAGE, e->index);
	cm_end_receive(cm, MESSAGE, MESSAGE);
	end_sync(e);
	if (!e->active)
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	OK(cm_end_post(cm, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, MESSAGE));
	expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	if (e->active)
		expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	check_pattern(e->buffer + MESSAGE, MESSAGE, e->peer);
	end_sync(e);
}
