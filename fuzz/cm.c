// SPDX-License-Identifier: MIT
// Fuzzes the RDMA CM's commands on two channels of one host. Each starts out plausible, naming a
// live id and a simulated address, and is then edited. A second host accepts iWARP requests.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <rdma/rdma_user_cm.h>
#include <unistd.h>

#include "fuzz/peer.h"

enum {
	MAX_COMMANDS = 64,
	MAX_IDS = 8,
	CHANNELS = 2,
	PATH_BOTH_WAYS =
		1 << 0 | 1 << 1 | 1 << 3 | 1 << 5, /* GMP, primary, outbound and its reverse */
	CONNECT_REQUEST = 4,
	NUMBERS = 26
};

union payload {
	struct rdma_ucm_create_id create;
	struct rdma_ucm_destroy_id destroy;
	struct rdma_ucm_bind_ip bind_ip;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_ip resolve_ip;
	struct rdma_ucm_resolve_addr resolve;
	struct rdma_ucm_resolve_route route;
	struct rdma_ucm_query query;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_init_qp_attr qp_attr;
	struct rdma_ucm_get_event event;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_join_ip_mcast join_ip;
	struct rdma_ucm_join_mcast join;
	struct rdma_ucm_migrate_id migrate;
	uint32_t words[2];
	uint64_t addresses[2];
};

static struct session {
	int channels[CHANNELS];
	struct id {
		uint32_t number;
		unsigned int channel;
	} ids[MAX_IDS];
	unsigned int id_count;
	uint32_t group;
	struct side t3; /* an iWARP connection needs a real QP */
	union {
		uint32_t number;
		struct rdma_ucm_event_resp event;
		uint8_t bytes[1024];
	} reply;
	uint8_t option_value[1024];
} session;

/* Returns the address's size. An AF_IB address needs the room of a sockaddr_storage. */
static uint16_t take_address(struct input *in, void *to, size_t room)
{
	static const char *const texts[] = { "127.77.0.1", "127.79.0.1",    PEER_ADDRESS,
					     "0.0.0.0",	   "127.0.0.1",	    "127.77.0.2",
					     "127.78.0.1", "127.83.0.1",    "224.0.1.1",
					     "::",	   "::1",	    "::ffff:127.77.0.1",
					     "fd77::1",	   "fd77:0:0:2::1", "ff0e::1" };
	const uint32_t choice = take_below(in, COUNT_OF(texts) + 1);
	struct sockaddr_in ipv4 = { AF_INET, htons(take_bool(in) ? 0 : PEER_PORT), { 0 }, { 0 } };
	struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6, .sin6_port = ipv4.sin_port };
	struct sockaddr_ib ib = { .sib_family = AF_IB,
				  .sib_pkey = 0xffff,
				  .sib_sid_mask = ~0ULL,
				  .sib_sid = htobe64((uint64_t)RDMA_PS_IB << 16 | PEER_PORT) };

	if (choice == COUNT_OF(texts)) {
		ib.sib_addr.sib_addr8[15] = take_bool(in);
		memcpy(to, &ib, room < sizeof(ib) ? room : sizeof(ib));
		return sizeof(ib);
	}
	if (inet_pton(AF_INET, texts[choice], &ipv4.sin_addr)) {
		memcpy(to, &ipv4, sizeof(ipv4));
		return sizeof(ipv4);
	}
	inet_pton(AF_INET6, texts[choice], &ipv6.sin6_addr);
	memcpy(to, &ipv6, sizeof(ipv6));
	return sizeof(ipv6);
}

#define TAKE_ADDRESS(in, field) take_address(in, &(field), sizeof(field))

static struct rdma_ucm_conn_param take_parameters(struct input *in)
{
	const bool valid = !take_rarely(in);

	return (struct rdma_ucm_conn_param){ .qp_num = session.t3.qp->qp_num,
					     .valid = valid,
					     .private_data_len = take_number(in) };
}

static void suggest_option(struct input *in, struct rdma_ucm_set_option *option,
			   const struct id *id)
{
	const struct ib_path_rec_data path = { .flags = PATH_BOTH_WAYS };

	*option = (struct rdma_ucm_set_option){ .id = id->number, .level = take_bool(in) };
	option->optname = take_number(in);
	if (option->level == RDMA_OPTION_IB) {
		option->optlen = sizeof(path);
		memcpy(session.option_value, &path, sizeof(path));
	} else {
		option->optlen = take_bool(in) ? sizeof(int) : 1;
	}
	take_edits(in, session.option_value, option->optlen);
}

static void suggest(struct input *in, uint32_t command, union payload *p, const struct id *id)
{
	static const uint16_t spaces[] = { RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB };

	switch (command) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		p->create.ps = spaces[take_below(in, COUNT_OF(spaces))];
		p->create.qp_type = 2 + take_below(in, 3);
		break;
	case RDMA_USER_CM_CMD_BIND_IP:
		p->bind_ip.id = id->number;
		TAKE_ADDRESS(in, p->bind_ip.addr);
		break;
	case RDMA_USER_CM_CMD_BIND:
		p->bind.id = id->number;
		p->bind.addr_size = TAKE_ADDRESS(in, p->bind.addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		p->resolve_ip.id = id->number;
		TAKE_ADDRESS(in, p->resolve_ip.dst_addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		p->resolve.id = id->number;
		p->resolve.dst_size = TAKE_ADDRESS(in, p->resolve.dst_addr);
		p->resolve.src_size = take_bool(in) ? TAKE_ADDRESS(in, p->resolve.src_addr) : 0;
		break;
	case RDMA_USER_CM_CMD_CONNECT:
		p->connect = (struct rdma_ucm_connect){ .conn_param = take_parameters(in),
							.id = id->number };
		break;
	case RDMA_USER_CM_CMD_ACCEPT:
		p->accept = (struct rdma_ucm_accept){ .conn_param = take_parameters(in),
						      .id = id->number };
		break;
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		p->join_ip.id = id->number;
		TAKE_ADDRESS(in, p->join_ip.addr);
		break;
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		p->join.id = id->number;
		p->join.addr_size = TAKE_ADDRESS(in, p->join.addr);
		break;
	case RDMA_USER_CM_CMD_LEAVE_MCAST:
		p->destroy.id = session.group;
		break;
	case RDMA_USER_CM_CMD_MIGRATE_ID:
		p->migrate.id = id->number;
		p->migrate.fd = session.channels[id->channel];
		break;
	case RDMA_USER_CM_CMD_SET_OPTION:
		suggest_option(in, &p->option, id);
		break;
	case RDMA_USER_CM_CMD_DESTROY_ID:
	case RDMA_USER_CM_CMD_QUERY:
	case RDMA_USER_CM_CMD_QUERY_ROUTE:
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		p->query = (struct rdma_ucm_query){ .id = id->number, .option = take_below(in, 5) };
		break;
	default:
		p->words[0] = id->number;
		p->words[1] = 1 + take_below(in, 4);
		break;
	}
}

/* After the edits, since the kernel rightly writes wherever it is told to. */
static void set_pointers(struct input *in, uint32_t command, union payload *p)
{
	const uint32_t reply_first =
		1U << RDMA_USER_CM_CMD_DESTROY_ID | 1U << RDMA_USER_CM_CMD_QUERY_ROUTE |
		1U << RDMA_USER_CM_CMD_INIT_QP_ATTR | 1U << RDMA_USER_CM_CMD_GET_EVENT |
		1U << RDMA_USER_CM_CMD_JOIN_IP_MCAST | 1U << RDMA_USER_CM_CMD_LEAVE_MCAST |
		1U << RDMA_USER_CM_CMD_MIGRATE_ID | 1U << RDMA_USER_CM_CMD_QUERY |
		1U << RDMA_USER_CM_CMD_JOIN_MCAST;
	const bool bad = take_rarely(in);

	if (command == RDMA_USER_CM_CMD_CREATE_ID)
		p->create.response = bad ? 0 : (uintptr_t)&session.reply;
	else if (command == RDMA_USER_CM_CMD_SET_OPTION)
		p->option.optval = bad ? 0 : (uintptr_t)session.option_value;
	else if (reply_first >> command & 1)
		p->addresses[0] = bad ? 0 : (uintptr_t)&session.reply;
}

static void remember(uint32_t command, struct id *id, unsigned int channel)
{
	struct id *next = &session.ids[session.id_count % MAX_IDS];

	if (command == RDMA_USER_CM_CMD_CREATE_ID) {
		*next = (struct id){ session.reply.number, channel };
		session.id_count++;
	} else if (command == RDMA_USER_CM_CMD_GET_EVENT &&
		   session.reply.event.event == CONNECT_REQUEST) {
		*next = (struct id){ session.reply.event.id, channel };
		session.id_count++;
	} else if (command == RDMA_USER_CM_CMD_MIGRATE_ID) {
		id->channel = channel;
	} else if (command == RDMA_USER_CM_CMD_JOIN_MCAST ||
		   command == RDMA_USER_CM_CMD_JOIN_IP_MCAST) {
		session.group = session.reply.number;
	}
}

static void run_command(struct input *in, uint32_t command, unsigned int index)
{
	struct id *id = &session.ids[index];
	const unsigned int channel = id->channel ^ take_rarely(in);
	struct {
		struct rdma_ucm_cmd_hdr header;
		union payload payload;
	} message;

	memset(&message, 0, sizeof(message));
	message.header = (struct rdma_ucm_cmd_hdr){ command, sizeof(message.payload),
						    sizeof(session.reply) };
	suggest(in, command, &message.payload, id);
	if (take_rarely(in)) {
		take_edits(in, &message.payload, sizeof(message.payload));
		if (take_bool(in)) {
			/* Whole words, so that no pointer is cut in two. */
			message.header.in = take_below(in, sizeof(message.payload) / 8 + 2) * 8;
			message.header.out = take_below(in, sizeof(session.reply));
		}
	}
	set_pointers(in, command, &message.payload);

	/* Messages between ids go through the simulator's thread. */
	if (command == RDMA_USER_CM_CMD_GET_EVENT)
		await_simulator();
	errno = 0;
	if (write(session.channels[channel], &message, sizeof(message)) >= 0)
		remember(command, id, channel);
	else
		CHECK(errno);
}

/*
 * Takes two ids some way through the life of a connection, which few inputs would find by
 * themselves. The choices of each command are those of suggest(), after the one of the channel.
 */
static void start_connecting(struct input *in)
{
	enum {
		LISTENER,
		ACTIVE,
		PASSIVE
	};
	const uint8_t steps = take_below(in, 20), space = take_byte(in),
		      address = take_below(in, 3);
	const struct {
		uint8_t command, id, choices[2];
	} script[] = {
		{ RDMA_USER_CM_CMD_CREATE_ID, LISTENER, { 0, space } },
		{ RDMA_USER_CM_CMD_CREATE_ID, ACTIVE, { 0, space } },
		{ RDMA_USER_CM_CMD_BIND, LISTENER, { 0, address } },
		{ RDMA_USER_CM_CMD_LISTEN, LISTENER, { 0 } },
		{ RDMA_USER_CM_CMD_RESOLVE_ADDR, ACTIVE, { 0, address } },
		{ RDMA_USER_CM_CMD_GET_EVENT, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_RESOLVE_ROUTE, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_GET_EVENT, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_CONNECT, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_GET_EVENT, LISTENER, { 0 } },
		{ RDMA_USER_CM_CMD_ACCEPT, PASSIVE, { 0 } },
		{ RDMA_USER_CM_CMD_GET_EVENT, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_ACCEPT, ACTIVE, { 0, 0xff } },
		{ RDMA_USER_CM_CMD_GET_EVENT, PASSIVE, { 0 } },
		{ RDMA_USER_CM_CMD_DISCONNECT, ACTIVE, { 0 } },
		{ RDMA_USER_CM_CMD_GET_EVENT, PASSIVE, { 0 } },
		{ RDMA_USER_CM_CMD_DISCONNECT, PASSIVE, { 0 } },
	};

	for (unsigned int i = 0; i < steps && i < COUNT_OF(script); i++) {
		run_command(&(struct input){ script[i].choices, sizeof(script[i].choices) },
			    script[i].command, script[i].id);
	}
}

static int open_channel(void)
{
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC | O_NONBLOCK);

	CHECK(fd >= 0);
	return fd;
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(TAVOR), NO_NETWORK);
	peer_setup(argv);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };

	memset(&session, 0, sizeof(session));
	side_create(&session.t3, rig_adapter(CXGB3), 0, IBV_QPT_RC, &(struct input){ 0 });
	for (int i = 0; i < CHANNELS; i++)
		session.channels[i] = open_channel();

	start_connecting(&in);
	for (int i = 0; i < MAX_COMMANDS && in.size; i++) {
		const uint32_t command = take_below(&in, NUMBERS);

		run_command(&in, command, take_below(&in, session.id_count % MAX_IDS + 1));
	}
	for (int i = 0; i < CHANNELS; i++)
		close(session.channels[i]);
	side_destroy(&session.t3);
	rig_check_descriptors();
	return 0;
}
