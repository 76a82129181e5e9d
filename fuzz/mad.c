// SPDX-License-Identifier: MIT
// Fuzzes the connection manager's messages on QP 1 of a RoCE port. Each starts out as one of the
// connection at hand, in any order, and is then edited.
#include "simulator/kernel/cm/link/mad.h"

#include "fuzz/program.h"
#include "fuzz/roce_peer.h"

#define MANAGEMENT_QKEY 0x80010000

static struct adapter *adapter;
static struct program program;

/* The communication ids. Ours never repeats, since the simulator remembers earlier inputs'. */
static uint32_t ours, theirs;

static struct cm_request plausible_request(void)
{
	const union ibv_gid source = gid_of(HOSTILE), destination = gid_of(SIMULATED);
	struct cm_request request = { .source.ipv4 = address_of(HOSTILE, SERVICE_PORT),
				      .destination.ipv4 = address_of(SIMULATED, SERVICE_PORT),
				      .port_space = program.datagram ? RDMA_PS_UDP : RDMA_PS_TCP,
				      .qp_type = IBV_QPT_RC,
				      .path = { .mtu = IBV_MTU_1024, .hop_limit = 1 } };

	memcpy(request.path.sgid, &source, sizeof(source));
	memcpy(request.path.dgid, &destination, sizeof(destination));
	return request;
}

static void send_mad(struct input *in)
{
	static const uint8_t types[] = { MESSAGE_REQ,	   MESSAGE_MRA,	     MESSAGE_REP,
					 MESSAGE_RTU,	   MESSAGE_DREQ,     MESSAGE_DREP,
					 MESSAGE_SIDR_REQ, MESSAGE_SIDR_REP, MESSAGE_REJ };
	struct mad mad = { .message = { .type = types[take_below(in, COUNT_OF(types))],
					.reason = REJECT_CONSUMER,
					.from = ours,
					.to = theirs,
					.offer = { .qpn = 0x77,
						   .responder_resources = 2,
						   .initiator_depth = 2 },
					.request = plausible_request() },
			   .remote_qpn = program.side.qp->qp_num,
			   .datagram = program.datagram };
	uint8_t bytes[MAD_BYTES];

	if (take_rarely(in))
		mad.message.to = 0;
	mad_encode(bytes, &mad);
	if (take_bool(in))
		take_edits(in, bytes, sizeof(bytes));
	/* Here ASan would see a read past it. */
	mad_decode(bytes, &mad);
	roce_peer_send(in,
		       &(struct roce_packet){ .opcode = ROCE_UD | ROCE_SEND_ONLY,
					      .pkey = 0xffff,
					      .qpn = 1,
					      .qkey = MANAGEMENT_QKEY,
					      .source_qpn = 1,
					      .payload = bytes,
					      .length = sizeof(bytes) },
		       address_of(SIMULATED, 0).sin_addr);
}

/* A request that is not expected repeats one of an earlier input. */
static void listen_to_cm(bool expects_request)
{
	struct roce_packet packet;
	struct mad mad;

	while (roce_peer_receive(&packet)) {
		if (packet.qpn != 1 || packet.opcode != (ROCE_UD | ROCE_SEND_ONLY))
			continue;
		CHECK(packet.length == MAD_BYTES && mad_decode(packet.payload, &mad));
		if (mad.message.from && mad.message.to == (expects_request ? 0 : ours))
			theirs = mad.message.from;
	}
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, 16);

	if (action < 8)
		send_mad(in);
	else if (action < 12)
		program_take_events(&program, in);
	else if (action == 12)
		program_connect(&program, take_rarely(in) ? ABSENT : HOSTILE, in);
	else if (action < 15)
		program_hang_up(&program, in);
	else
		ours++;
	listen_to_cm(action == 12);
}

void fuzz_setup(char *const *argv)
{
	adapter = wire_setup(argv, MLX4_ROCE);
	roce_peer_setup();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };

	ours++;
	theirs = 0;
	program_start(&program, adapter, take_rarely(&in), &in);
	for (int i = 0; i < MAX_WIRE_STEPS && in.size; i++)
		step(&in);
	program_stop(&program);
	listen_to_cm(false);
	wire_check_aftermath(adapter);
	return 0;
}
