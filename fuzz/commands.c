// SPDX-License-Identifier: MIT
// Fuzzes the uverbs commands of each adapter, through write() and through the ioctl. A command
// starts out plausible and is then edited. Addresses in it are confined to an arena, since the
// kernel rightly does as it is told with any memory of the process. Between commands
// the arena is edited and doorbells are rung, to try the rings that the commands have described.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "fuzz/methods.h"
#include "fuzz/session.h"
#include "kernel-abi/cxgb3.h"
#include "kernel-abi/kick.h"
#include "kernel-abi/mlx4.h"
#include "kernel-abi/mlx5.h"
#include "kernel-abi/mthca.h"

enum {
	ARENA_SIZE = 4 << 20,
	SLICE = 64 << 10, /* an address of n in a command stands for the arena's slice n */
	DRIVER_IN = 32,
	ADDRESS_WORDS = 6,
	DRIVER_OUT = 48,
	TO_MODIFY = 5, /* its place among the kinds */
	BEGINNING = TO_MODIFY + 3,
};

#define SIZE(name) sizeof(struct name)
#define EXTENDED IB_USER_VERBS_CMD_FLAG_EXTENDED

#define NAMES(object, structure, field)                   \
	{                                                 \
		object, offsetof(struct structure, field) \
	}
#define ABOUT(object, structure, field)         \
	SIZE(structure),                        \
	{                                       \
		NAMES(object, structure, field) \
	}

/* The response sizes are those of Linux's structures. begin() relies on the first six. */
static const struct kind {
	uint32_t number;
	enum object makes;
	uint16_t out, in;
	struct {
		enum object object;
		uint8_t offset;
	} handles[4];
} kinds[] = {
	{ IB_USER_VERBS_CMD_GET_CONTEXT, DESCRIPTOR, 8, .in = SIZE(ib_uverbs_get_context) },
	{ IB_USER_VERBS_CMD_ALLOC_PD, PD, 4, .in = SIZE(ib_uverbs_alloc_pd) },
	{ IB_USER_VERBS_CMD_REG_MR, MR, 12, ABOUT(PD, ib_uverbs_reg_mr, pd_handle) },
	{ IB_USER_VERBS_CMD_CREATE_CQ, CQ, 8, .in = SIZE(ib_uverbs_create_cq) },
	{ IB_USER_VERBS_CMD_CREATE_QP,
	  QP,
	  32,
	  SIZE(ib_uverbs_create_qp),
	  { NAMES(PD, ib_uverbs_create_qp, pd_handle),
	    NAMES(CQ, ib_uverbs_create_qp, send_cq_handle),
	    NAMES(CQ, ib_uverbs_create_qp, recv_cq_handle),
	    NAMES(SRQ, ib_uverbs_create_qp, srq_handle) } },
	{ IB_USER_VERBS_CMD_MODIFY_QP, NONE, 0, ABOUT(QP, ib_uverbs_modify_qp, qp_handle) },
	{ IB_USER_VERBS_CMD_QUERY_QP, NONE, 128, ABOUT(QP, ib_uverbs_query_qp, qp_handle) },
	{ IB_USER_VERBS_CMD_DESTROY_QP, NONE, 4, ABOUT(QP, ib_uverbs_destroy_qp, qp_handle) },
	{ IB_USER_VERBS_CMD_QUERY_DEVICE, NONE, 176, .in = SIZE(ib_uverbs_query_device) },
	{ IB_USER_VERBS_CMD_QUERY_PORT, NONE, 40, .in = SIZE(ib_uverbs_query_port) },
	{ IB_USER_VERBS_CMD_DEALLOC_PD, NONE, 0, ABOUT(PD, ib_uverbs_dealloc_pd, pd_handle) },
	{ IB_USER_VERBS_CMD_REREG_MR,
	  NONE,
	  8,
	  SIZE(ib_uverbs_rereg_mr),
	  { NAMES(MR, ib_uverbs_rereg_mr, mr_handle), NAMES(PD, ib_uverbs_rereg_mr, pd_handle) } },
	{ IB_USER_VERBS_CMD_DEREG_MR, NONE, 0, ABOUT(MR, ib_uverbs_dereg_mr, mr_handle) },
	{ IB_USER_VERBS_CMD_ALLOC_MW, MW, 8, ABOUT(PD, ib_uverbs_alloc_mw, pd_handle) },
	{ IB_USER_VERBS_CMD_DEALLOC_MW, NONE, 0, ABOUT(MW, ib_uverbs_dealloc_mw, mw_handle) },
	{ IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, DESCRIPTOR, 4,
	  .in = SIZE(ib_uverbs_create_comp_channel) },
	{ IB_USER_VERBS_CMD_RESIZE_CQ, NONE, 8, ABOUT(CQ, ib_uverbs_resize_cq, cq_handle) },
	{ IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, NONE, 0, ABOUT(CQ, ib_uverbs_req_notify_cq, cq_handle) },
	{ IB_USER_VERBS_CMD_DESTROY_CQ, NONE, 8, ABOUT(CQ, ib_uverbs_destroy_cq, cq_handle) },
	{ IB_USER_VERBS_CMD_ATTACH_MCAST, NONE, 0, ABOUT(QP, ib_uverbs_attach_mcast, qp_handle) },
	{ IB_USER_VERBS_CMD_DETACH_MCAST, NONE, 0, ABOUT(QP, ib_uverbs_detach_mcast, qp_handle) },
	{ IB_USER_VERBS_CMD_CREATE_SRQ, SRQ, 16, ABOUT(PD, ib_uverbs_create_srq, pd_handle) },
	{ IB_USER_VERBS_CMD_MODIFY_SRQ, NONE, 0, ABOUT(SRQ, ib_uverbs_modify_srq, srq_handle) },
	{ IB_USER_VERBS_CMD_QUERY_SRQ, NONE, 16, ABOUT(SRQ, ib_uverbs_query_srq, srq_handle) },
	{ IB_USER_VERBS_CMD_DESTROY_SRQ, NONE, 4, ABOUT(SRQ, ib_uverbs_destroy_srq, srq_handle) },
	{ IB_USER_VERBS_CMD_OPEN_XRCD, XRCD, 4, .in = SIZE(ib_uverbs_open_xrcd) },
	{ IB_USER_VERBS_CMD_CLOSE_XRCD, NONE, 0, ABOUT(XRCD, ib_uverbs_close_xrcd, xrcd_handle) },
	{ IB_USER_VERBS_CMD_CREATE_XSRQ,
	  SRQ,
	  16,
	  SIZE(ib_uverbs_create_xsrq),
	  { NAMES(PD, ib_uverbs_create_xsrq, pd_handle),
	    NAMES(XRCD, ib_uverbs_create_xsrq, xrcd_handle),
	    NAMES(CQ, ib_uverbs_create_xsrq, cq_handle) } },
	{ IB_USER_VERBS_CMD_OPEN_QP, QP, 32, ABOUT(XRCD, ib_uverbs_open_qp, pd_handle) },
	{ IB_USER_VERBS_CMD_CREATE_AH, NONE, 4, ABOUT(PD, ib_uverbs_create_ah, pd_handle) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, NONE, PART_MAX,
	  .in = SIZE(ib_uverbs_ex_query_device) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ, CQ, 16, .in = SIZE(ib_uverbs_ex_create_cq) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_QP,
	  QP,
	  40,
	  SIZE(ib_uverbs_ex_create_qp),
	  { NAMES(PD, ib_uverbs_ex_create_qp, pd_handle),
	    NAMES(CQ, ib_uverbs_ex_create_qp, send_cq_handle),
	    NAMES(CQ, ib_uverbs_ex_create_qp, recv_cq_handle),
	    NAMES(SRQ, ib_uverbs_ex_create_qp, srq_handle) } },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP, NONE, 8,
	  ABOUT(QP, ib_uverbs_ex_modify_qp, base.qp_handle) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_FLOW, FLOW, 8,
	  ABOUT(QP, ib_uverbs_create_flow, qp_handle) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_DESTROY_FLOW, NONE, 0,
	  ABOUT(FLOW, ib_uverbs_destroy_flow, flow_handle) },
	{ EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_CQ, NONE, 0,
	  ABOUT(CQ, ib_uverbs_ex_modify_cq, cq_handle) },
};

struct command {
	uint32_t number;
	size_t in, out, driver_in, driver_out;
	union {
		uint8_t bytes[PART_MAX];
		uint32_t words[PART_MAX / 4];
		uint64_t addresses[PART_MAX / 8];
		struct mlx5_ib_alloc_ucontext_req_v2 mlx5_context;
		struct mlx5_ib_create_cq mlx5_cq;
		struct mlx5_ib_resize_cq mlx5_resize;
		struct mlx5_ib_create_qp mlx5_qp;
	} driver;
	union {
		uint8_t bytes[PART_MAX];
		uint64_t response;
		struct ib_uverbs_reg_mr reg_mr;
		struct ib_uverbs_rereg_mr rereg_mr;
		struct ib_uverbs_create_cq cq;
		struct ib_uverbs_ex_create_cq cq_ex;
		struct ib_uverbs_resize_cq resize;
		struct ib_uverbs_destroy_cq destroy_cq;
		struct ib_uverbs_create_xsrq xsrq;
		struct ib_uverbs_modify_srq modify_srq;
		struct ib_uverbs_alloc_mw window;
		struct ib_uverbs_create_flow flow;
		struct ib_uverbs_dereg_mr dereg_mr;
		struct ib_uverbs_create_qp qp;
		struct ib_uverbs_ex_create_qp qp_ex;
		struct ib_uverbs_modify_qp modify;
		struct ib_uverbs_open_qp open_qp;
		struct ib_uverbs_open_xrcd xrcd;
		struct ib_uverbs_attach_mcast group;
	};
};

struct session session;

/* Whether a 64-bit word of the adapter's own data can be an address. */
static bool is_address(const struct command *c, unsigned int word)
{
	static const uint8_t words[MODELS] = {
		[MLX4_ROCE] = 3, [ARBEL] = 6, [TAVOR] = 6, [CXGB3] = 1
	};

	if (!is_mlx5(session.adapter))
		return words[session.adapter->model] >> word & 1;
	switch (c->number & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_CREATE_CQ:
	case IB_USER_VERBS_CMD_CREATE_SRQ:
	case IB_USER_VERBS_CMD_CREATE_XSRQ:
	case IB_USER_VERBS_CMD_CREATE_QP:
		return word < 2 || word == offsetof(struct mlx5_ib_create_qp, sq_buf_addr) / 8;
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		return !word;
	default:
		return false;
	}
}

/* What libmlx5 would send, but for the addresses. */
static void suggest_mlx5(struct command *c)
{
	switch (c->number & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		c->driver.mlx5_context.max_cqe_version = 1;
		c->driver.mlx5_context.lib_caps = MLX5_LIB_CAP_DYN_UAR;
		break;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		c->driver.mlx5_cq.cqe_size = sizeof(struct mlx5_completion);
		break;
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		c->driver.mlx5_resize.cqe_size = sizeof(struct mlx5_completion);
		break;
	case IB_USER_VERBS_CMD_CREATE_QP:
		c->driver.mlx5_qp.sq_wqe_count = c->driver.mlx5_qp.rq_wqe_count = 4;
		c->driver.mlx5_qp.rq_wqe_shift = 4;
		break;
	default:
		break;
	}
}

static void suggest_transition(struct input *in, struct ib_uverbs_modify_qp *modify)
{
	const struct ibv_ah_attr *path = &session.adapter->path;

	modify->qp_state = take_below(in, IBV_QPS_UNKNOWN + 1);
	modify->attr_mask = rig_attribute_mask(session.qp_type, modify->qp_state);
	while (take_bool(in))
		modify->attr_mask ^= 1U << take_below(in, 32);
	modify->port_num = modify->alt_port_num = 1;
	modify->dest = (struct ib_uverbs_qp_dest){ .port_num = 1,
						   .dlid = path->dlid,
						   .is_global = path->is_global };
	memcpy(modify->dest.dgid, &path->grh.dgid, sizeof(modify->dest.dgid));
	modify->alt_dest = modify->dest;
	modify->path_mtu = IBV_MTU_1024;
	modify->dest_qp_num = session.qpn;
}

/* The plain command is the extended one behind the address of a response. */
static void suggest_qp(struct input *in, struct command *c)
{
	uint8_t *start = c->bytes + (c->number & EXTENDED ? 0 : sizeof(c->response));
	struct ib_uverbs_ex_create_qp qp;

	memcpy(&qp, start, sizeof(qp));
	qp.max_send_wr = qp.max_recv_wr = 4;
	qp.max_send_sge = qp.max_recv_sge = 1;
	qp.qp_type = session.qp_type = IBV_QPT_RC + take_below(in, 9);
	if (is_mlx5(session.adapter) && qp.qp_type == IBV_QPT_UD + 1)
		qp.qp_type = IBV_QPT_DRIVER;
	qp.is_srq = take_bool(in);
	if (qp.qp_type == IBV_QPT_XRC_RECV)
		qp.pd_handle = session.handles[XRCD];
	memcpy(start, &qp, sizeof(qp));
	if (is_mlx4(session.adapter))
		c->driver.bytes[16] = c->driver.bytes[17] = 6; /* the ring's size and stride */
}

static void suggest_cq(struct input *in, struct command *c)
{
	const int channel = take_bool(in) ? (int)session.handles[DESCRIPTOR] : -1;

	if (c->number & EXTENDED)
		c->cq_ex = (struct ib_uverbs_ex_create_cq){ .cqe = 15, .comp_channel = channel };
	else
		c->cq = (struct ib_uverbs_create_cq){ .cqe = 15, .comp_channel = channel };
}

static void suggest_flow(struct input *in, struct command *c)
{
	static const struct {
		uint32_t type;
		uint16_t size, reserved;
	} headers[] = { { IBV_FLOW_SPEC_ETH, SIZE(ib_uverbs_flow_spec_eth), 0 },
			{ IBV_FLOW_SPEC_IPV4, SIZE(ib_uverbs_flow_spec_ipv4), 0 },
			{ IBV_FLOW_SPEC_TCP, SIZE(ib_uverbs_flow_spec_tcp_udp), 0 } };
	struct ib_uverbs_flow_attr *attr = &c->flow.flow_attr;

	attr->port = 1;
	attr->num_of_specs = take_below(in, COUNT_OF(headers) + 1);
	for (unsigned int i = 0; i < attr->num_of_specs; i++) {
		memcpy(c->bytes + c->in, &headers[i], sizeof(headers[i]));
		c->in += headers[i].size;
		attr->size += headers[i].size;
	}
}

static void suggest(struct input *in, const struct kind *kind, struct command *c)
{
	for (size_t i = 0; i < COUNT_OF(kind->handles) && kind->handles[i].object; i++)
		memcpy(c->bytes + kind->handles[i].offset,
		       &session.handles[kind->handles[i].object], sizeof(uint32_t));
	if (session.adapter->model == ARBEL || session.adapter->model == TAVOR)
		c->driver.words[0] = session.key;
	if (is_mlx5(session.adapter))
		suggest_mlx5(c);
	for (unsigned int i = 0; i < ADDRESS_WORDS; i++)
		if (is_address(c, i) &&
		    (kind->makes == CQ || kind->makes == QP || kind->makes == SRQ))
			c->driver.addresses[i] = session.slices++;
	switch (c->number & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_REG_MR:
		c->reg_mr.length = SLICE;
		break;
	case IB_USER_VERBS_CMD_REREG_MR:
		c->rereg_mr.length = SLICE;
		c->rereg_mr.flags = take_below(in, 8);
		break;
	case IB_USER_VERBS_CMD_ALLOC_MW:
		c->window.mw_type = IBV_MW_TYPE_1 + take_bool(in);
		break;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		suggest_cq(in, c);
		break;
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		c->resize.cqe = 31;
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
	case IB_USER_VERBS_CMD_CREATE_XSRQ:
		c->xsrq.srq_type = IBV_SRQT_XRC;
		c->xsrq.max_wr = c->xsrq.max_sge = 3;
		break;
	case IB_USER_VERBS_CMD_MODIFY_SRQ:
		c->modify_srq.attr_mask = IBV_SRQ_LIMIT;
		break;
	case IB_USER_VERBS_EX_CMD_CREATE_FLOW:
		suggest_flow(in, c);
		break;
	case IB_USER_VERBS_CMD_ATTACH_MCAST:
	case IB_USER_VERBS_CMD_DETACH_MCAST:
		c->group.gid[0] = 0xff;
		c->group.mlid = 0xc001;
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
	for (unsigned int i = 0; i < ADDRESS_WORDS; i++)
		if (is_address(c, i))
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

	return call_ioctl(in, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, attributes,
			  sizeof(attributes));
}

static bool create_cq_by_method(struct input *in, const struct command *c, uint64_t response)
{
	const uint64_t flags = take_rarely(in) ? take_byte(in) : 0;
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_CREATE_CQ_HANDLE },
		input_attribute(UVERBS_ATTR_CREATE_CQ_CQE, &c->cq.cqe, 4),
		input_attribute(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, &c->cq.user_handle, 8),
		input_attribute(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, &c->cq.comp_vector, 4),
		input_attribute(UVERBS_ATTR_CREATE_CQ_FLAGS, &flags, 8),
		{ .attr_id = UVERBS_ATTR_CREATE_CQ_RESP_CQE, .len = 4, .data = response + 4 },
		input_attribute(UVERBS_ATTR_UHW_IN, &c->driver, c->driver_in),
		{ .attr_id = UVERBS_ATTR_UHW_OUT, .len = c->driver_out, .data = response + 8 },
		{ .attr_id = UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, .data_s64 = c->cq.comp_channel },
	};
	const bool made = call_method(in, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, attributes,
				      COUNT_OF(attributes) - (c->cq.comp_channel < 0));

	session.response[0] = attributes[0].data;
	return made;
}

static bool destroy_cq_by_method(struct input *in, const struct command *c, uint64_t response)
{
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_DESTROY_CQ_HANDLE, .data = c->destroy_cq.cq_handle },
		{ .attr_id = UVERBS_ATTR_DESTROY_CQ_RESP, .len = c->out, .data = response },
	};

	return call_method(in, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, attributes,
			   COUNT_OF(attributes));
}

static bool deregister_by_method(struct input *in, const struct command *c)
{
	struct ib_uverbs_attr handle = { .attr_id = UVERBS_ATTR_DESTROY_MR_HANDLE,
					 .data = c->dereg_mr.mr_handle };

	return call_method(in, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, &handle, 1);
}

static bool send_command(struct input *in, const struct command *c, bool by_ioctl,
			 uint64_t response)
{
	if (!by_ioctl)
		return send_by_write(in, c, response);
	if (c->number == IB_USER_VERBS_CMD_CREATE_CQ && take_bool(in))
		return create_cq_by_method(in, c, response);
	if (c->number == IB_USER_VERBS_CMD_DESTROY_CQ && take_bool(in))
		return destroy_cq_by_method(in, c, response);
	if (c->number == IB_USER_VERBS_CMD_DEREG_MR && take_bool(in))
		return deregister_by_method(in, c);
	return send_by_ioctl(in, c, response);
}

static void remember(enum object made)
{
	session.handles[made] = session.response[0];
	if (made == DESCRIPTOR)
		session.descriptors[session.descriptor_count++] = session.response[0];
	else if (made == MR)
		session.key = session.response[1];
	else if (made == QP)
		session.qpn = session.response[1];
}

static void run_command(struct input *in, const struct kind *kind)
{
	const size_t driver_in = is_mlx5(session.adapter) ? SIZE(mlx5_ib_create_qp) : DRIVER_IN;
	struct command c = { kind->number, kind->in,   kind->out,
			     driver_in,	   DRIVER_OUT, .bytes = { 0 } };
	const uint64_t response = take_rarely(in) ? UINT64_C(1) << 63 : (uintptr_t)session.response;
	const bool by_ioctl = take_bool(in);

	suggest(in, kind, &c);
	take_edits(in, c.bytes, c.in);
	take_edits(in, &c.driver, c.driver_in);
	confine_addresses(&c);
	if (take_rarely(in)) {
		c.out = take_below(in, PART_MAX);
		c.driver_out = take_below(in, PART_MAX);
		c.driver_in = take_below(in, driver_in + 1);
		if (by_ioctl)
			c.in = take_below(in, PART_MAX);
	}
	if (kind->out && !(c.number & EXTENDED))
		c.response = response;

	errno = 0;
	if (send_command(in, &c, by_ioctl, response))
		remember(kind->makes);
	else
		CHECK(errno);
}

/* The T3's rings are left to wqe_t3, since no command has a say in them, and mlx5's to wqe_mlx5. */
static void ring_doorbell(struct input *in)
{
	__typeof__(softhca_kick_attach) *attach = dlsym(RTLD_DEFAULT, "softhca_kick_attach");
	struct kick_hook *hook = attach(session.fd, 0, NULL);
	const __be32 qpn = htobe32(session.qpn << 8 | take_byte(in));
	const __be32 pair[2] = { htobe32(take_number(in)), qpn };

	if (!hook || session.adapter->model == CXGB3)
		return;
	if (is_mlx4(session.adapter))
		hook->kick(hook, MLX4_REG_SEND, (const uint8_t *)&qpn, sizeof(qpn));
	else
		hook->kick(hook, take_bool(in) ? MTHCA_REG_RECEIVE : MTHCA_REG_SEND,
			   (const uint8_t *)pair, sizeof(pair));
}

/* Makes a context, a PD, a region, a CQ and a QP, and connects that to itself, or stops sooner. */
static void begin(unsigned int steps)
{
	for (unsigned int i = 0; i < steps; i++) {
		/* The first two choices are run_command()'s own. */
		const uint8_t choices[] = { 0, 0,
					    i < TO_MODIFY ? 0 : IBV_QPS_INIT + i - TO_MODIFY };

		run_command(&(struct input){ choices, sizeof(choices) }, &kinds[MIN(i, TO_MODIFY)]);
	}
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, COUNT_OF(kinds) + 6);

	if (action < COUNT_OF(kinds))
		run_command(in, &kinds[action]);
	else if (action % 2 && is_mlx5(session.adapter))
		call_mlx5_method(in);
	else if (action % 2)
		ring_doorbell(in);
	else
		take_edits(in, session.arena + take_below(in, 8) * SLICE, 512);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	const struct adapter *adapter = take_adapter(&in);
	char path[128];

	/* Opening it through the library keeps the device running between inputs. */
	snprintf(path, sizeof(path), "/dev/infiniband/%s", adapter->context->device->dev_name);
	session = (struct session){ .adapter = adapter, .fd = open(path, O_RDWR | O_CLOEXEC) };
	/* A range that starts in the arena and runs past its end meets the slice that is left. */
	session.arena =
		mmap(NULL, ARENA_SIZE + SLICE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(session.fd >= 0 && session.arena != MAP_FAILED);
	CHECK(!mprotect(session.arena, ARENA_SIZE, PROT_READ | PROT_WRITE));

	begin(BEGINNING - take_below(&in, BEGINNING + 1));
	for (unsigned int i = BEGINNING; i < MAX_COMMANDS && in.size; i++)
		step(&in);

	close(session.fd);
	while (session.descriptor_count)
		close(session.descriptors[--session.descriptor_count]);
	munmap(session.arena, ARENA_SIZE + SLICE);
	rig_check_descriptors();
	return 0;
}
