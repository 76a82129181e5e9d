// SPDX-License-Identifier: MIT
// Makes adapters, queue pairs and requests through the public verbs API.
#include "fuzz/rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	GUARD_SIZE = 64,
	MAX_DESCRIPTORS = 128,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

/* In the order of their devices. */
static enum model present[MODELS];
static unsigned int present_count;

/* The first region is whole pages and the second is not, so that both paths of DMA are taken. */
static struct ibv_mr *make_region(const struct adapter *adapter, unsigned int index)
{
	const size_t page = getpagesize(), size = 3 * page + REGION_SIZE;
	uint8_t *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	CHECK(memory != MAP_FAILED);
	memset(memory, FORBIDDEN, size);
	mr = ibv_reg_mr(adapter->pd, memory + page + index * 24, REGION_SIZE,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS);
	CHECK(mr);
	memset(mr->addr, 0, REGION_SIZE);
	return mr;
}

static void open_context(struct adapter *adapter)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	unsigned int index = 0;
	char name[24];

	CHECK(devices);
	while (index < present_count && present[index] != adapter->model)
		index++;
	snprintf(name, sizeof(name), "uverbs%u", index);
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp((*device)->dev_name, name))
			adapter->context = ibv_open_device(*device);
	ibv_free_device_list(devices);
	CHECK(adapter->context);
}

static bool has_xrc(const struct adapter *adapter)
{
	return is_mlx4(adapter) || is_mlx5(adapter);
}

static void open_adapter(struct adapter *adapter)
{
	struct ibv_xrcd_init_attr xrcd = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };
	struct ibv_ah_attr *path = &adapter->path;
	struct ibv_port_attr port;

	open_context(adapter);
	CHECK((adapter->pd = ibv_alloc_pd(adapter->context)));
	CHECK((adapter->channel = ibv_create_comp_channel(adapter->context)));
	CHECK(!fcntl(adapter->channel->fd, F_SETFL, O_NONBLOCK));
	CHECK(!has_xrc(adapter) || (adapter->xrcd = ibv_open_xrcd(adapter->context, &xrcd)));
	for (unsigned int i = 0; i < COUNT_OF(adapter->regions); i++)
		adapter->regions[i] = make_region(adapter, i);
	if (adapter->model == CXGB3)
		return;
	CHECK(!ibv_query_port(adapter->context, 1, &port));
	*path = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1, .grh.hop_limit = 1 };
	path->is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	CHECK(!ibv_query_gid(adapter->context, 1, 0, &path->grh.dgid));
	CHECK((adapter->ah = ibv_create_ah(adapter->pd, path)));
}

void rig_launch(char *const *argv, unsigned int models, enum network network)
{
	static const char *const names[] = { "mlx4",  "mlx4-roce", "mthca",    "mthca-tavor",
					     "cxgb3", "mlx5",	   "mlx5-roce" };
	char list[64], *end = list;

	for (enum model model = 0; model < MODELS; model++) {
		if (models >> model & 1) {
			end = stpcpy(stpcpy(end, ","), names[model]);
			present[present_count++] = model;
		}
	}
	launch(list + 1, network, argv);
}

struct adapter *rig_adapter(enum model model)
{
	static struct adapter adapters[MODELS];
	struct adapter *adapter = &adapters[model];

	adapter->model = model;
	if (!adapter->context)
		open_adapter(adapter);
	return adapter;
}

struct adapter *take_adapter(struct input *in)
{
	return rig_adapter(present[take_below(in, present_count)]);
}

void rig_check_guards(const struct adapter *adapter)
{
	for (unsigned int i = 0; i < COUNT_OF(adapter->regions); i++) {
		const uint8_t *start = adapter->regions[i]->addr;

		for (int at = 0; at < GUARD_SIZE; at++)
			CHECK(start[-1 - at] == FORBIDDEN && start[REGION_SIZE + at] == FORBIDDEN);
	}
}

void rig_check_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	CHECK(count < MAX_DESCRIPTORS);
}

enum ibv_qp_type take_type(struct input *in, const struct adapter *adapter)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
						  IBV_QPT_XRC_SEND };

	return types[take_below(in, adapter->model == CXGB3 ? 1 : 3 + has_xrc(adapter))];
}

static void create_srq(struct side *side, bool xrc)
{
	struct ibv_qp_cap *cap = &side->init.cap;
	struct ibv_srq_init_attr_ex init = {
		.attr = { cap->max_recv_wr, cap->max_recv_sge, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = side->adapter->pd,
	};

	if (xrc) {
		init.comp_mask |=
			IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		init.srq_type = IBV_SRQT_XRC;
		init.xrcd = side->adapter->xrcd;
		init.cq = side->cqs[1];
	}
	CHECK((side->srq = ibv_create_srq_ex(side->adapter->context, &init)));
}

static struct ibv_qp *create_xrc_responder(const struct adapter *adapter)
{
	return ibv_create_qp_ex(adapter->context,
				&(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
							       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
							       .xrcd = adapter->xrcd });
}

void side_create(struct side *side, struct adapter *adapter, unsigned int index,
		 enum ibv_qp_type type, struct input *in)
{
	const bool xrc = type == IBV_QPT_XRC_SEND;
	struct ibv_qp_cap *cap = &side->init.cap;
	struct ibv_srq_attr granted;

	*side = (struct side){ .adapter = adapter, .mr = adapter->regions[index] };
	for (unsigned int i = 0; i < COUNT_OF(side->cqs); i++)
		CHECK((side->cqs[i] =
			       ibv_create_cq(adapter->context, 63, NULL, adapter->channel, 0)));
	cap->max_send_wr = 1 + take_below(in, 7);
	cap->max_recv_wr = 1 + take_below(in, 7);
	cap->max_send_sge = 1 + take_below(in, MAX_SGES);
	cap->max_recv_sge = 1 + take_below(in, MAX_SGES);
	cap->max_inline_data = take_below(in, adapter->model == CXGB3 ? 65 : 256);
	if ((take_bool(in) && adapter->model != CXGB3) || xrc)
		create_srq(side, xrc);
	side->init.send_cq = side->cqs[0];
	side->init.recv_cq = side->cqs[1];
	side->init.srq = xrc ? NULL : side->srq;
	side->init.qp_type = type;
	side->init.sq_sig_all = take_rarely(in);
	CHECK((side->qp = ibv_create_qp(adapter->pd, &side->init)));
	CHECK((side->responder = xrc ? create_xrc_responder(adapter) : side->qp));
	if (side->srq) {
		CHECK(!ibv_query_srq(side->srq, &granted));
		cap->max_recv_wr = granted.max_wr;
		cap->max_recv_sge = granted.max_sge;
	}
}

void side_destroy(struct side *side)
{
	CHECK(side->responder == side->qp || !ibv_destroy_qp(side->responder));
	CHECK(!ibv_destroy_qp(side->qp));
	CHECK(!side->srq || !ibv_destroy_srq(side->srq));
	for (unsigned int i = 0; i < COUNT_OF(side->cqs); i++)
		CHECK(!ibv_destroy_cq(side->cqs[i]));
}

void side_move(struct side *side, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK(!ibv_modify_qp(side->qp, &attr, IBV_QP_STATE));
	CHECK(side->responder == side->qp || !ibv_modify_qp(side->responder, &attr, IBV_QP_STATE));
}

int rig_attribute_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	enum {
		RC_TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		UC_TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RC_TO_RTR = UC_TO_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		RC_TO_RTS = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int masks[][3] = {
		[IBV_QPT_RC] = { RC_TO_INIT, RC_TO_RTR, RC_TO_RTS },
		[IBV_QPT_UC] = { RC_TO_INIT, UC_TO_RTR, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
		[IBV_QPT_RAW_PACKET] = { IBV_QP_PORT, 0, 0 },
		[IBV_QPT_XRC_SEND] = { RC_TO_INIT, UC_TO_RTR, RC_TO_RTS },
		[IBV_QPT_XRC_RECV] = { RC_TO_INIT, RC_TO_RTR, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	};

	if (state < IBV_QPS_INIT || state > IBV_QPS_RTS)
		return IBV_QP_STATE;
	return IBV_QP_STATE | masks[type][state - IBV_QPS_INIT];
}

/* Returns false if the last step, from RTR to RTS, is refused. */
static bool connect_qp(struct ibv_qp *qp, const struct adapter *adapter, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qkey = RIG_QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = adapter->path,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = peer_qpn,
		.rq_psn = RIG_PSN,
		.sq_psn = RIG_PSN,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 1,
		.timeout = 1,
		.retry_cnt = adapter->retries,
		.rnr_retry = adapter->retries,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state < IBV_QPS_RTS; attr.qp_state++)
		CHECK(!ibv_modify_qp(qp, &attr, rig_attribute_mask(qp->qp_type, attr.qp_state)));
	return !ibv_modify_qp(qp, &attr, rig_attribute_mask(qp->qp_type, IBV_QPS_RTS));
}

/* A packet that was sent before the QP's reset may arrive in RTR, and rightly fail it. */
static void connect_qp_to_foreigner(struct ibv_qp *qp, const struct adapter *adapter, uint32_t qpn)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (connect_qp(qp, adapter, qpn))
		return;
	CHECK(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	CHECK(attr.qp_state == IBV_QPS_ERR);
}

void side_connect(struct side *side, const struct side *peer)
{
	side->peer_qpn = peer->responder->qp_num;
	side->peer_rkey = peer->mr->rkey;
	side->peer_address = (uintptr_t)peer->mr->addr;
	CHECK(connect_qp(side->qp, side->adapter, side->peer_qpn));
	if (side->responder != side->qp) {
		CHECK(!ibv_get_srq_num(peer->srq, &side->peer_srqn));
		CHECK(connect_qp(side->responder, side->adapter, peer->qp->qp_num));
	}
}

void side_connect_to(struct side *side, uint32_t foreign_qpn)
{
	side->peer_qpn = foreign_qpn;
	connect_qp_to_foreigner(side->qp, side->adapter, foreign_qpn);
	if (side->responder != side->qp)
		connect_qp_to_foreigner(side->responder, side->adapter, foreign_qpn);
}

/* Short enough that a whole list fits a region at any remote offset that a request may have. */
int take_sges(struct input *in, const struct side *side, struct ibv_sge *sges, uint32_t most)
{
	const int count = (take_byte(in) + 1) % (MIN(most, MAX_SGES) + 1);

	for (int i = 0; i < count; i++) {
		sges[i].lkey = side->mr->lkey;
		sges[i].length = take_byte(in);
		sges[i].addr = (uintptr_t)side->mr->addr + take_below(in, REGION_SIZE - 254);
		if (side->qp->qp_type == IBV_QPT_RAW_PACKET)
			sges[i].addr -= (sges[i].addr - (uintptr_t)side->mr->addr) % FRAME_SIZE;
	}
	return count;
}

static void aim(struct input *in, const struct side *side, struct ibv_send_wr *wr)
{
	const uint64_t address = side->peer_address + take_below(in, REGION_SIZE - MAX_SGES * 255);

	wr->qp_type.xrc.remote_srqn = side->peer_srqn;
	if (side->qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = side->adapter->ah;
		wr->wr.ud.remote_qpn = side->peer_qpn;
		wr->wr.ud.remote_qkey = RIG_QKEY;
	} else if (wr->opcode < IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = side->peer_rkey;
	} else {
		wr->wr.atomic.remote_addr = address & ~UINT64_C(7);
		wr->wr.atomic.rkey = side->peer_rkey;
		wr->wr.atomic.compare_add = take_number(in);
		wr->wr.atomic.swap = take_number(in);
	}
}

void take_request(struct input *in, const struct side *side, struct request *request)
{
	struct ibv_send_wr *wr = &request->wr;
	uint32_t length = 0;

	*wr = (struct ibv_send_wr){ .sg_list = request->sges };
	wr->opcode = take_below(in, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	wr->send_flags = take_below(in, 2 * IBV_SEND_INLINE);
	wr->imm_data = take_number(in);
	wr->num_sge = take_sges(in, side, request->sges, side->init.cap.max_send_sge);
	if (wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->num_sge = 1;
		request->sges[0] = (struct ibv_sge){ (uintptr_t)side->mr->addr +
							     take_byte(in) * sizeof(uint64_t),
						     sizeof(uint64_t), side->mr->lkey };
	}
	for (int i = 0; i < wr->num_sge; i++)
		length += request->sges[i].length;
	if (wr->opcode >= IBV_WR_RDMA_READ || length > side->init.cap.max_inline_data)
		wr->send_flags &= ~IBV_SEND_INLINE;
	aim(in, side, wr);
}

int side_post_receive(struct side *side, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	return side->srq ? ibv_post_srq_recv(side->srq, wr, &bad)
			 : ibv_post_recv(side->qp, wr, &bad);
}
