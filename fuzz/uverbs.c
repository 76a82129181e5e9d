// SPDX-License-Identifier: MIT
// Fuzzes the uverbs commands of each adapter, through write() and through the ioctl. A command
// starts out plausible and is then edited. Addresses in it are confined to an arena, since the
// kernel rightly does as it is told with any memory of the process.
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/rig.h"

enum {
	ARENA_SIZE = 4 << 20,
	SLICE = 64 << 10, /* an address of n in a command stands for the arena's slice n */
	PART_MAX = 256,
	DRIVER_IN = 32,
	DRIVER_OUT = 48,
	MAX_COMMANDS = 48,
};

#define SIZE(name) sizeof(struct name)
#define EXTENDED IB_USER_VERBS_CMD_FLAG_EXTENDED

/* The response sizes are those of Linux's structures. */
static const struct kind {
	uint32_t number;
	uint16_t in, out;
} kinds[] = {
	{ IB_USER_VERBS_CMD_GET_CONTEXT, SIZE(ib_uverbs_get_context), 8 },
	{ IB_USER_VERBS_CMD_ALLOC_PD, SIZE(ib_uverbs_alloc_pd), 4 },
	{ IB_USER_VERBS_CMD_REG_MR, SIZE(ib_uverbs_reg_mr), 12 },
	{ IB_USER_VERBS_CMD_CREATE_CQ, SIZE(ib_uverbs_create_cq), 8 },
	{ IB_USER_VERBS_CMD_CREATE_QP, SIZE(ib_uverbs_create_qp), 32 },
	{ IB_USER_VERBS_CMD_MODIFY_QP, SIZE(ib_uverbs_modify_qp), 0 },
	{ IB_USER_VERBS_CMD_QUERY_QP, SIZE(ib_uverbs_query_qp), 128 },
	{ IB_USER_VERBS_CMD_DESTROY_QP, SIZE(ib_uverbs_destroy_qp), 4 },
	{ IB_USER_VERBS_CMD_QUERY_DEVICE, SIZE(ib_uverbs_query_device), 176 },
	{ IB_USER_VERBS_CMD_QUERY_PORT, SIZE(ib_uverbs_query_port), 40 },
	{ IB_USER_VERBS_CMD_DEALLOC_PD, SIZE(ib_uverbs_dealloc_pd), 0 },
	{ IB_USER_VERBS_CMD_REREG_MR, SIZE(ib_uverbs_rereg_mr), 8 },
	{ IB_USER_VERBS_CMD_DEREG_MR, SIZE(ib_uverbs_dereg_mr), 0 },
	{ IB_USER_VERBS_CMD_ALLOC_MW, SIZE(ib_uverbs_alloc_mw), 8 },
	{ IB_USER_VERBS_CMD_DEALLOC_MW, SIZE(ib_uverbs_dealloc_mw), 0 },
	{ IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, SIZE(ib_uverbs_create_comp_channel), 4 },
	{ IB_USER_VERBS_CMD_RESIZE_CQ, SIZE(ib_uverbs_resize_cq), 8 },
	{ IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, SIZE(ib_uverbs_req_notify_cq), 0 },
	{ IB_USER_VERBS_CMD_DESTROY_CQ, SIZE(ib_uverbs_destroy_cq), 8 },
	{ IB_USER_VERBS_CMD_ATTACH_MCAST, SIZE(ib_uverbs_attach_mcast), 0 },
	{ IB_USER_VERBS_CMD_DETACH_MCAST, SIZE(ib_uverbs_detach_mcast), 0 },
	{ IB_USER_VERBS_CMD_CREATE_SRQ, SIZE(ib_uverbs_create_srq), 16 },
	{ IB_USER_VERBS_CMD_MODIFY_SRQ, SIZE(ib_uverbs_modify_srq), 0 },
	{ IB_USER_VERBS_CMD_QUERY_SRQ, SIZE(ib_uverbs_query_srq), 16 },
	{ IB_USER_VERBS_CMD_DESTROY_SRQ, SIZE(ib_uverbs_destroy_srq), 4 },
	{ IB_USER_VERBS_CMD_OPEN_XRCD, SIZE(ib_uverbs_open_xrcd), 4 },
	{ IB_USER_VERBS_CMD_CLOSE_XRCD, SIZE(ib_uverbs_close_xrcd), 0 },
	{ IB_USER_VERBS_CMD_CREATE_XSRQ, SIZE(ib_uverbs_create_xsrq), 16 },
	{ IB_USER_VERBS_CMD_OPEN_QP, SIZE(ib_uverbs_open_qp), 32 },
	{ IB_USER_VERBS_CMD_CREATE_AH, SIZE(ib_uverbs_create_ah), 4 },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, SIZE(ib_uverbs_ex_query_device), PART_MAX },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ, SIZE(ib_uverbs_ex_create_cq), 16 },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_QP, SIZE(ib_uverbs_ex_create_qp), 40 },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP, SIZE(ib_uverbs_ex_modify_qp), 8 },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_CQ, SIZE(ib_uverbs_ex_modify_cq), 0 },
};

struct command {
	uint32_t number;
	size_t in, out, driver_in, driver_out;
	union {
		uint8_t bytes[PART_MAX];
		uint32_t words[PART_MAX / 4];
		uint64_t addresses[PART_MAX / 8];
	} driver;
	union {
		uint8_t bytes[PART_MAX];
		uint64_t response;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_rereg_mr rereg_mr;
		struct ib_uverbs_create_cq cq;
		struct ib_uverbs_ex_create_cq cq_ex;
		struct ib_uverbs_resize_cq resize;
		struct ib_uverbs_create_qp qp;
		struct ib_uverbs_ex_create_qp qp_ex;
		struct ib_uverbs_modify_qp modify;
		struct ib_uverbs_open_qp open_qp;
		struct ib_uverbs_open_xrcd xrcd;
		struct ib_uverbs_attach_mcast group;
	};
};

static struct session {
	enum model model;
	int fd;
	uint8_t *arena;
	uint32_t response[2 * PART_MAX / 4];
	uint32_t pd, cq, qp, qpn, key; /* the latest of each */
	int descriptors[MAX_COMMANDS];
	unsigned int descriptor_count;
} session;

static void suggest_transition(struct input *in, struct ib_uverbs_modify_qp *modify)
{
	static const uint32_t masks[] = { [IBV_QPS_INIT] = RC_TO_INIT,
					  [IBV_QPS_RTR] = RC_TO_RTR,
					  [IBV_QPS_RTS] = RC_TO_RTS,
					  [IBV_QPS_UNKNOWN] = 0 };

	modify->qp_handle = session.qp;
	modify->qp_state = take_below(in, COUNT_OF(masks));
	modify->attr_mask = IBV_QP_STATE | masks[modify->qp_state];
	while (take_bool(in))
		modify->attr_mask ^= 1U << take_below(in, 32);
	modify->port_num = modify->alt_port_num = 1;
	modify->dest = (struct ib_uverbs_qp_dest){ .port_num = 1, .dlid = 1 };
	modify->alt_dest = modify->dest;
	modify->path_mtu = IBV_MTU_1024;
}

static void suggest_qp(struct input *in, struct command *c)
{
	const struct ib_uverbs_ex_create_qp qp = {
		.pd_handle = session.pd,
		.send_cq_handle = session.cq,
		.recv_cq_handle = session.cq,
		.max_send_wr = 4,
		.max_recv_wr = 4,
		.max_send_sge = 1,
		.max_recv_sge = 1,
		.qp_type = IBV_QPT_RC + take_below(in, 9),
	};

	memcpy(c->bytes + (c->number == IB_USER_VERBS_CMD_CREATE_QP ? sizeof(c->response) : 0), &qp,
	       sizeof(qp));
	if (session.model == MLX4)
		c->driver.bytes[16] = c->driver.bytes[17] = 6;
}

static void suggest(struct input *in, struct command *c)
{
	const bool extended = c->number & EXTENDED;

	if (session.model == ARBEL || session.model == TAVOR)
		c->driver.words[0] = session.key;
	switch (c->number & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_REG_MR:
		c->reg_mr.length = SLICE;
		c->reg_mr.pd_handle = session.pd;
		break;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		if (extended)
			c->cq_ex = (struct ib_uverbs_ex_create_cq){ .cqe = 15, .comp_channel = -1 };
		else
			c->cq = (struct ib_uverbs_create_cq){ .cqe = 15, .comp_channel = -1 };
		if (session.descriptor_count && take_bool(in))
			c->cq.comp_channel = session.descriptors[session.descriptor_count - 1];
		break;
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		c->resize = (struct ib_uverbs_resize_cq){ .cq_handle = session.cq, .cqe = 31 };
		break;
	case IB_USER_VERBS_CMD_CREATE_QP:
		suggest_qp(in, c);
		break;
	case IB_USER_VERBS_CMD_MODIFY_QP:
		suggest_transition(in, &c->modify);
		break;
	case IB_USER_VERBS_CMD_OPEN_QP:
		c->open_qp.qpn = session.qpn;
		c->open_qp.qp_type = IBV_QPT_XRC_RECV;
		break;
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		c->xrcd.fd = take_bool(in) ? session.fd : -1;
		c->xrcd.oflags = O_CREAT;
		break;
	case IB_USER_VERBS_CMD_ATTACH_MCAST:
	case IB_USER_VERBS_CMD_DETACH_MCAST:
		c->group = (struct ib_uverbs_attach_mcast){ .gid = { 0xff },
							    .qp_handle = session.qp,
							    .mlid = 0xc001 };
		break;
	default:
		break;
	}
}

/* An address with its top bit set stays, being no process's. */
static uint64_t confine(uint64_t address)
{
	if (address >> 63)
		return address;
	return (uintptr_t)session.arena + ((address & 0xff) * SLICE + (address >> 8)) % ARENA_SIZE;
}

static void confine_addresses(struct command *c)
{
	/* Which 64-bit words of each adapter's own data can be addresses. */
	static const uint8_t address_words[MODELS] = {
		[MLX4] = 3, [ARBEL] = 6, [TAVOR] = 6, [CXGB3] = 1
	};

	for (unsigned int i = 0; i < 3; i++)
		if (address_words[session.model] >> i & 1)
			c->driver.addresses[i] = confine(c->driver.addresses[i]);
	if (c->number == IB_USER_VERBS_CMD_REG_MR)
		c->reg_mr.start = confine(c->reg_mr.start);
	if (c->number == IB_USER_VERBS_CMD_REREG_MR)
		c->rereg_mr.start = confine(c->rereg_mr.start);
}

/* A short plain command is cut from the end, so that what remains keeps its meaning. */
static bool send_by_write(struct input *in, const struct command *c, uint64_t response)
{
	struct ib_uverbs_cmd_hdr header = { .command = c->number };
	struct ib_uverbs_ex_cmd_hdr more = { response, c->driver_in / 8, c->driver_out / 8, 0 };
	uint8_t bytes[sizeof(header) + sizeof(more) + 2 * PART_MAX];
	size_t size = sizeof(header);

	if (c->number & EXTENDED) {
		header.in_words = c->in / 8;
		header.out_words = c->out / 8;
		size = (uint8_t *)mempcpy(bytes + size, &more, sizeof(more)) - bytes;
	}
	size = (uint8_t *)mempcpy(mempcpy(bytes + size, c->bytes, c->in), &c->driver,
				  c->driver_in) -
	       bytes;
	if (take_rarely(in))
		size = take_below(in, size);
	if (!(c->number & EXTENDED)) {
		header.in_words = size / 4;
		header.out_words = (c->out + c->driver_out) / 4;
	}
	memcpy(bytes, &header, sizeof(header));
	return write(session.fd, bytes, size) >= 0;
}

static struct ib_uverbs_attr input_attribute(uint16_t id, const void *bytes, size_t size)
{
	struct ib_uverbs_attr attribute = { .attr_id = id, .len = size, .data = (uintptr_t)bytes };

	if (size <= sizeof(attribute.data))
		memcpy(&attribute.data, bytes, sizeof(attribute.data));
	return attribute;
}

static bool send_by_ioctl(struct input *in, const struct command *c, uint64_t response)
{
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8, .data = c->number },
		input_attribute(UVERBS_ATTR_CORE_IN, c->bytes, c->in),
		{ .attr_id = UVERBS_ATTR_CORE_OUT, .len = c->out, .data = response },
		input_attribute(UVERBS_ATTR_UHW_IN, &c->driver, c->driver_in),
		{ .attr_id = UVERBS_ATTR_UHW_OUT, .len = c->driver_out, .data = response + c->out },
		{ .attr_id = 100, .flags = take_rarely(in) ? UVERBS_ATTR_F_MANDATORY : 0 },
	};
	struct ib_uverbs_ioctl_hdr header = { .length = sizeof(header) + sizeof(attributes),
					      .num_attrs = COUNT_OF(attributes) };
	uint64_t call[64] = { 0 };

	if (take_rarely(in))
		take_edits(in, &header, sizeof(header));
	memcpy(mempcpy(call, &header, sizeof(header)), attributes, sizeof(attributes));
	return !ioctl(session.fd, RDMA_VERBS_IOCTL, call);
}

static void remember(uint32_t number)
{
	const uint32_t *response = session.response;

	switch (number & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		session.descriptors[session.descriptor_count++] = response[0];
		break;
	case IB_USER_VERBS_CMD_ALLOC_PD:
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		session.pd = response[0];
		break;
	case IB_USER_VERBS_CMD_REG_MR:
		session.key = response[1];
		break;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		session.cq = response[0];
		break;
	case IB_USER_VERBS_CMD_CREATE_QP:
	case IB_USER_VERBS_CMD_OPEN_QP:
		session.qp = response[0];
		session.qpn = response[1];
		break;
	default:
		break;
	}
}

static void run_command(struct input *in, const struct kind *kind)
{
	struct command c = { kind->number, kind->in,   kind->out,
			     DRIVER_IN,	   DRIVER_OUT, .bytes = { 0 } };
	const uint64_t response = take_rarely(in) ? UINT64_C(1) << 63 : (uintptr_t)session.response;
	const bool by_ioctl = take_bool(in);

	suggest(in, &c);
	take_edits(in, c.bytes, c.in);
	take_edits(in, &c.driver, c.driver_in);
	confine_addresses(&c);
	if (take_rarely(in)) {
		c.out = take_below(in, PART_MAX);
		c.driver_out = take_below(in, PART_MAX);
		c.driver_in = take_below(in, DRIVER_IN + 1);
		if (by_ioctl)
			c.in = take_below(in, PART_MAX);
	}
	if (kind->out && !(c.number & EXTENDED))
		c.response = response;

	errno = 0;
	if (by_ioctl ? send_by_ioctl(in, &c, response) : send_by_write(in, &c, response))
		remember(c.number);
	else
		CHECK(errno);
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size }, nothing = { 0 };
	enum model model = take_below(&in, MODELS);
	char path[128];

	/* Opening it through the library keeps the device running between inputs. */
	snprintf(path, sizeof(path), "/dev/infiniband/%s",
		 rig_adapter(model)->context->device->dev_name);
	session = (struct session){ .model = model, .fd = open(path, O_RDWR | O_CLOEXEC) };
	/* A range that starts in the arena and runs past its end meets the slice that is left. */
	session.arena =
		mmap(NULL, ARENA_SIZE + SLICE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(session.fd >= 0 && session.arena != MAP_FAILED);
	CHECK(!mprotect(session.arena, ARENA_SIZE, PROT_READ | PROT_WRITE));

	for (unsigned int i = take_rarely(&in) ? 4 : 0; i < 4; i++)
		run_command(&nothing, &kinds[i]);
	for (unsigned int i = 4; i < MAX_COMMANDS && in.size; i++)
		run_command(&in, &kinds[take_below(&in, COUNT_OF(kinds))]);

	close(session.fd);
	while (session.descriptor_count)
		close(session.descriptors[--session.descriptor_count]);
	munmap(session.arena, ARENA_SIZE + SLICE);
	return 0;
}
