// SPDX-License-Identifier: MIT
// The simulated machine's program. A call that the peer can make fail is not checked.
#include "fuzz/program.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>

enum {
	TIMEOUT_MS = 1000
};

static struct rdma_event_channel *channel;

void program_start(struct program *program, struct adapter *adapter, bool datagram,
		   struct input *in)
{
	struct sockaddr_in address = address_of(SIMULATED, SERVICE_PORT);

	if (!channel) {
		CHECK((channel = rdma_create_event_channel()));
		CHECK(!fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	}
	*program = (struct program){ .ledger.side = &program->side, .datagram = datagram };
	side_create(&program->side, adapter, take_bool(in), datagram ? IBV_QPT_UD : IBV_QPT_RC, in);
	CHECK(!rdma_create_id(channel, &program->listener, NULL,
			      datagram ? RDMA_PS_UDP : RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(program->listener, (struct sockaddr *)&address));
	CHECK(!rdma_listen(program->listener, 2));
}

/* With a QP in the id, librdmacm gives it the attributes that the peer has sent. */
static struct rdma_conn_param take_offer(struct program *program, struct rdma_cm_id *id,
					 struct input *in)
{
	static const uint8_t zeros[UINT8_MAX];
	struct rdma_conn_param offer = { .private_data = zeros };

	offer.private_data_len = take_below(in, 57);
	offer.responder_resources = 2 - take_below(in, 3);
	offer.initiator_depth = 2 - take_below(in, 3);
	id->qp = program->side.qp;
	return offer;
}

void program_connect(struct program *program, enum machine machine, struct input *in)
{
	struct sockaddr_in address = address_of(machine, SERVICE_PORT);
	struct rdma_conn_param offer;
	struct rdma_cm_id *id;

	if (program->id_count == PROGRAM_MAX_IDS)
		return;
	CHECK(!rdma_create_id(channel, &id, NULL, program->listener->ps));
	program->ids[program->id_count++] = id;
	CHECK(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, TIMEOUT_MS));
	program_take_events(program, in);
	CHECK(!rdma_resolve_route(id, TIMEOUT_MS));
	program_take_events(program, in);
	offer = take_offer(program, id, in);
	rdma_connect(id, &offer);
	await_simulator();
}

static void answer(struct program *program, struct rdma_cm_id *id, struct input *in)
{
	struct rdma_conn_param offer = take_offer(program, id, in);

	if (program->id_count == PROGRAM_MAX_IDS) {
		CHECK(!rdma_destroy_id(id));
		return;
	}
	program->ids[program->id_count++] = id;
	if (!take_rarely(in))
		rdma_accept(id, &offer);
	else if (take_bool(in))
		rdma_reject(id, offer.private_data, offer.private_data_len);
}

void program_take_events(struct program *program, struct input *in)
{
	struct rdma_cm_event *event;

	while (!rdma_get_cm_event(channel, &event)) {
		const enum rdma_cm_event_type type = event->event;
		struct rdma_cm_id *id = event->id;

		CHECK(type <= RDMA_CM_EVENT_TIMEWAIT_EXIT);
		rdma_ack_cm_event(event);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
			answer(program, id, in);
	}
	await_simulator();
}

void program_hang_up(struct program *program, struct input *in)
{
	struct rdma_cm_id **id;

	if (!program->id_count)
		return;
	id = &program->ids[program->id_count - 1 - take_below(in, program->id_count)];
	if (*id && take_bool(in)) {
		CHECK(!rdma_destroy_id(*id));
		*id = NULL;
	} else if (*id) {
		rdma_disconnect(*id);
	}
	await_simulator();
}

void program_stop(struct program *program)
{
	CHECK(!rdma_destroy_id(program->listener));
	for (unsigned int i = 0; i < program->id_count; i++)
		CHECK(!program->ids[i] || !rdma_destroy_id(program->ids[i]));
	side_destroy(&program->side);
}
