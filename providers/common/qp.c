// SPDX-License-Identifier: MIT
// Creates, modifies, queries and destroys a queue pair in the kernel.
#include "providers/common/qp.h"

#include "providers/common/checked.h"
#include "providers/common/cq.h"
#include "providers/common/request.h"

struct ibv_qp_init_attr_ex qp_extend_attr(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	return (struct ibv_qp_init_attr_ex){
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
}

uint32_t transport_opcodes(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
		return OPCODES_SEND | OPCODES_WRITE | OPCODES_FETCH | OPCODES_WINDOW;
	case IBV_QPT_UC:
		return OPCODES_SEND | OPCODES_WRITE | OPCODES_WINDOW;
	case IBV_QPT_UD:
		return OPCODES_SEND & ~OPCODE_BIT(IBV_WR_SEND_WITH_INV);
	case IBV_QPT_RAW_PACKET:
		return OPCODE_BIT(IBV_WR_SEND);
	default:
		return 0;
	}
}

static bool qp_type_exists(enum ibv_qp_type type)
{
	return transport_opcodes(type) || type == IBV_QPT_XRC_RECV || type == IBV_QPT_DRIVER;
}

static void init_public_fields(struct ibv_qp *qp, struct ibv_context *context,
			       enum ibv_qp_type type)
{
	qp->context = context;
	qp->qp_type = type;
	pthread_mutex_init(&qp->mutex, NULL);
	pthread_cond_init(&qp->cond, NULL);
}

static int check_capacities(struct ibv_context *context, const struct ibv_qp_cap *cap)
{
	const struct ibv_device_attr *limits = &to_context(context)->limits;

	return check_limit(context, "a QP's max_send_wr", cap->max_send_wr, limits->max_qp_wr)
		       ?: check_limit(context, "a QP's max_recv_wr", cap->max_recv_wr, limits->max_qp_wr)
		       ?: check_limit(context, "a QP's max_send_sge", cap->max_send_sge, limits->max_sge)
		       ?: check_limit(context, "a QP's max_recv_sge", cap->max_recv_sge, limits->max_sge);
}

/* Stores only a change, since other threads may be posting while the QP goes to ERR. */
static void note_state(struct provider_qp *qp, enum ibv_qp_state state)
{
	bool in_reset = state == IBV_QPS_RESET &&
			qp->library.ibv.context->device->transport_type == IBV_TRANSPORT_IB;

	if (qp->in_reset != in_reset)
		qp->in_reset = in_reset;
}

int qp_prepare(struct provider_qp *qp, struct ibv_context *context,
	       const struct ibv_qp_init_attr_ex *attr, uint32_t types, uint32_t opcodes)
{
	struct ibv_qp *ibv = &qp->library.ibv;
	bool receives = attr->qp_type != IBV_QPT_XRC_SEND;

	if (!qp_type_exists(attr->qp_type))
		return refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "there are no QPs of type %u; set qp_type to one of IBV_QPT_*",
			      attr->qp_type);
	if ((uint32_t)attr->qp_type >= 32 || !(types & 1U << attr->qp_type))
		return refuse(context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
			      "the adapter has no QPs of type %u (%s); use RC or another adapter",
			      attr->qp_type, qp_type_name(attr->qp_type));
	init_public_fields(ibv, context, attr->qp_type);
	ibv->qp_context = attr->qp_context;
	/* An XRC_RECV QP has no use for it, but librdmacm takes it from here for its SRQ. */
	ibv->pd = attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL;
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return 0;

	if (!attr->send_cq || (receives && !attr->recv_cq))
		return refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "a QP's %s is NULL; give it a CQ, even for an empty queue",
			      attr->send_cq ? "recv_cq" : "send_cq");
	ibv->send_cq = attr->send_cq;
	ibv->recv_cq = receives ? attr->recv_cq : NULL;
	ibv->srq = receives ? attr->srq : NULL;
	qp->asked = attr->cap;
	if (!receives || attr->srq) {
		qp->asked.max_recv_wr = 0;
		qp->asked.max_recv_sge = 0;
	}
	qp->opcodes = transport_opcodes(attr->qp_type);
	/* Programs meet these as failed completions under the adapters' stock providers. */
	if (attr->qp_type == IBV_QPT_UC || attr->qp_type == IBV_QPT_UD)
		qp->opcodes |= OPCODES_WRITE | OPCODES_FETCH;
	qp->opcodes &= opcodes;
	qp->signal_all = attr->sq_sig_all;
	note_state(qp, IBV_QPS_RESET);
	qp->send.lock.elided = pd_is_single_threaded(attr->pd);
	qp->recv.lock.elided = qp->send.lock.elided;
	return check_capacities(context, &qp->asked);
}

int qp_create(struct provider_qp *qp, const struct ibv_qp_init_attr_ex *attr,
	      struct ibv_qp_cap *cap, struct payload driver)
{
	struct ibv_qp *ibv = &qp->library.ibv;
	struct ib_uverbs_ex_create_qp extended = {
		.user_handle = (uintptr_t)ibv,
		.pd_handle = ibv->qp_type == IBV_QPT_XRC_RECV ? xrcd_handle(attr->xrcd)
							      : ibv->pd->handle,
		.send_cq_handle = ibv->send_cq ? ibv->send_cq->handle : 0,
		.recv_cq_handle = ibv->recv_cq ? ibv->recv_cq->handle : 0,
		.srq_handle = ibv->srq ? ibv->srq->handle : 0,
		.max_send_wr = cap->max_send_wr,
		.max_recv_wr = cap->max_recv_wr,
		.max_send_sge = cap->max_send_sge,
		.max_recv_sge = cap->max_recv_sge,
		.max_inline_data = cap->max_inline_data,
		.sq_sig_all = qp->signal_all,
		.qp_type = ibv->qp_type,
		.is_srq = ibv->srq != NULL,
		.create_flags =
			attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr->create_flags : 0,
	};
	struct ib_uverbs_ex_create_qp_resp response;
	int err;

	if (extended.create_flags) {
		err = command_run(ibv->context, EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_QP),
				  PAYLOAD(extended, response), driver);
	} else {
		/* After its response field, the plain command is the start of the extended one. */
		struct ib_uverbs_create_qp plain = { 0 };

		memcpy((uint8_t *)&plain + sizeof(plain.response), &extended,
		       sizeof(plain) - sizeof(plain.response));
		err = command_run(ibv->context, IB_USER_VERBS_CMD_CREATE_QP,
				  PAYLOAD(plain, response.base), driver);
	}
	if (err)
		return err;

	ibv->handle = response.base.qp_handle;
	ibv->qp_num = response.base.qpn;
	*cap = (struct ibv_qp_cap){
		.max_send_wr = response.base.max_send_wr,
		.max_recv_wr = response.base.max_recv_wr,
		.max_send_sge = response.base.max_send_sge,
		.max_recv_sge = response.base.max_recv_sge,
		.max_inline_data = response.base.max_inline_data,
	};
	return 0;
}

int qp_open(struct provider_qp *qp, struct ibv_context *context,
	    const struct ibv_qp_open_attr *attr)
{
	struct ibv_qp *ibv = &qp->library.ibv;
	struct ib_uverbs_open_qp request = { .user_handle = (uintptr_t)ibv };
	struct ib_uverbs_create_qp_resp response;
	int err = check_comp_mask(context, "opening a QP", attr->comp_mask,
				  IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
					  IBV_QP_OPEN_ATTR_TYPE,
				  IBV_QP_OPEN_ATTR_CONTEXT);

	if (err)
		return err;
	request.pd_handle = xrcd_handle(attr->xrcd);
	request.qpn = attr->qp_num;
	request.qp_type = attr->qp_type;
	init_public_fields(ibv, context, attr->qp_type);
	ibv->qp_context = attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL;
	ibv->qp_num = attr->qp_num;
	ibv->state = IBV_QPS_UNKNOWN;

	err = command_run(context, IB_USER_VERBS_CMD_OPEN_QP, PAYLOAD(request, response),
			  NO_PAYLOAD);
	if (!err)
		ibv->handle = response.qp_handle;
	return err;
}

static struct ib_uverbs_qp_dest encode_path(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_qp_dest dest = {
		.dlid = path->dlid,
		.sl = path->sl,
		.src_path_bits = path->src_path_bits,
		.static_rate = path->static_rate,
		.is_global = path->is_global,
		.port_num = path->port_num,
	};

	if (path->is_global) {
		memcpy(dest.dgid, path->grh.dgid.raw, sizeof(dest.dgid));
		dest.flow_label = path->grh.flow_label;
		dest.sgid_index = path->grh.sgid_index;
		dest.hop_limit = path->grh.hop_limit;
		dest.traffic_class = path->grh.traffic_class;
	}
	return dest;
}

static struct ibv_ah_attr decode_path(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr path = {
		.grh.flow_label = dest->flow_label,
		.grh.sgid_index = dest->sgid_index,
		.grh.hop_limit = dest->hop_limit,
		.grh.traffic_class = dest->traffic_class,
		.dlid = dest->dlid,
		.sl = dest->sl,
		.src_path_bits = dest->src_path_bits,
		.static_rate = dest->static_rate,
		.is_global = dest->is_global,
		.port_num = dest->port_num,
	};

	memcpy(path.grh.dgid.raw, dest->dgid, sizeof(dest->dgid));
	return path;
}

int qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	/* Attributes outside the mask are often uninitialised. */
	struct ib_uverbs_modify_qp request = {
		.qp_handle = qp->handle,
		.attr_mask = mask,
		.qp_state = mask & IBV_QP_STATE ? attr->qp_state : 0,
		.cur_qp_state = mask & IBV_QP_CUR_STATE ? attr->cur_qp_state : 0,
		.en_sqd_async_notify =
			mask & IBV_QP_EN_SQD_ASYNC_NOTIFY ? attr->en_sqd_async_notify : 0,
		.qp_access_flags = mask & IBV_QP_ACCESS_FLAGS ? attr->qp_access_flags : 0,
		.pkey_index = mask & IBV_QP_PKEY_INDEX ? attr->pkey_index : 0,
		.port_num = mask & IBV_QP_PORT ? attr->port_num : 0,
		.qkey = mask & IBV_QP_QKEY ? attr->qkey : 0,
		.path_mtu = mask & IBV_QP_PATH_MTU ? attr->path_mtu : 0,
		.timeout = mask & IBV_QP_TIMEOUT ? attr->timeout : 0,
		.retry_cnt = mask & IBV_QP_RETRY_CNT ? attr->retry_cnt : 0,
		.rnr_retry = mask & IBV_QP_RNR_RETRY ? attr->rnr_retry : 0,
		.rq_psn = mask & IBV_QP_RQ_PSN ? attr->rq_psn : 0,
		.max_rd_atomic = mask & IBV_QP_MAX_QP_RD_ATOMIC ? attr->max_rd_atomic : 0,
		.min_rnr_timer = mask & IBV_QP_MIN_RNR_TIMER ? attr->min_rnr_timer : 0,
		.sq_psn = mask & IBV_QP_SQ_PSN ? attr->sq_psn : 0,
		.max_dest_rd_atomic =
			mask & IBV_QP_MAX_DEST_RD_ATOMIC ? attr->max_dest_rd_atomic : 0,
		.path_mig_state = mask & IBV_QP_PATH_MIG_STATE ? attr->path_mig_state : 0,
		.dest_qp_num = mask & IBV_QP_DEST_QPN ? attr->dest_qp_num : 0,
		.alt_pkey_index = mask & IBV_QP_ALT_PATH ? attr->alt_pkey_index : 0,
		.alt_port_num = mask & IBV_QP_ALT_PATH ? attr->alt_port_num : 0,
		.alt_timeout = mask & IBV_QP_ALT_PATH ? attr->alt_timeout : 0,
	};
	int err;

	if (mask & IBV_QP_AV)
		request.dest = encode_path(&attr->ah_attr);
	if (mask & IBV_QP_ALT_PATH)
		request.alt_dest = encode_path(&attr->alt_ah_attr);
	err = command_run(qp->context, IB_USER_VERBS_CMD_MODIFY_QP, PAYLOAD_IN(request),
			  NO_PAYLOAD);
	if (!err && (mask & IBV_QP_STATE))
		note_state(to_qp(qp), attr->qp_state);
	return err;
}

struct ibv_qp_cap qp_capacities(const struct provider_qp *qp)
{
	return (struct ibv_qp_cap){
		.max_send_wr = qp->send.depth,
		.max_recv_wr = qp->recv.depth,
		.max_send_sge = qp->send.usable_sge,
		.max_recv_sge = qp->recv.usable_sge,
		.max_inline_data = qp->max_inline,
	};
}

struct ibv_qp_cap qp_grant(struct provider_qp *qp)
{
	const struct ibv_qp *ibv = &qp->library.ibv;

	queue_grant(&qp->send, (struct softhca_queue){ .kind = SOFTHCA_SEND_QUEUE,
						       .device = ibv->context->device->name,
						       .number = ibv->qp_num,
						       .asked_depth = qp->asked.max_send_wr,
						       .asked_sge = qp->asked.max_send_sge });
	queue_grant(&qp->recv, (struct softhca_queue){ .kind = SOFTHCA_RECEIVE_QUEUE,
						       .device = ibv->context->device->name,
						       .number = ibv->qp_num,
						       .asked_depth = qp->asked.max_recv_wr,
						       .asked_sge = qp->asked.max_recv_sge });
	if (checked_strictly)
		qp->max_inline = min_u32(qp->max_inline, qp->asked.max_inline_data);
	return qp_capacities(qp);
}

struct ibv_qp_init_attr qp_creation_attr(const struct provider_qp *qp)
{
	const struct ibv_qp *ibv = &qp->library.ibv;

	return (struct ibv_qp_init_attr){
		.qp_context = ibv->qp_context,
		.send_cq = ibv->send_cq,
		.recv_cq = ibv->recv_cq,
		.srq = ibv->srq,
		.cap = qp_capacities(qp),
		.qp_type = ibv->qp_type,
		.sq_sig_all = qp->signal_all,
	};
}

int provider_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init_attr)
{
	/* The plain command has no rate limit, and callers often ask for everything. */
	struct ib_uverbs_query_qp request = { .qp_handle = qp->handle,
					      .attr_mask = mask & ~IBV_QP_RATE_LIMIT };
	struct ib_uverbs_query_qp_resp response;
	struct ibv_qp_attr known;
	int err = command_run(qp->context, IB_USER_VERBS_CMD_QUERY_QP, PAYLOAD(request, response),
			      NO_PAYLOAD);

	if (err)
		return -err;
	known = (struct ibv_qp_attr){
		.cap = qp_capacities(to_qp(qp)),
		.ah_attr = decode_path(&response.dest),
		.alt_ah_attr = decode_path(&response.alt_dest),
		.qp_state = response.qp_state,
		.cur_qp_state = response.cur_qp_state,
		.qp_access_flags = response.qp_access_flags,
		.pkey_index = response.pkey_index,
		.port_num = response.port_num,
		.qkey = response.qkey,
		.path_mtu = response.path_mtu,
		.timeout = response.timeout,
		.retry_cnt = response.retry_cnt,
		.rnr_retry = response.rnr_retry,
		.rq_psn = response.rq_psn,
		.max_rd_atomic = response.max_rd_atomic,
		.min_rnr_timer = response.min_rnr_timer,
		.sq_psn = response.sq_psn,
		.max_dest_rd_atomic = response.max_dest_rd_atomic,
		.path_mig_state = response.path_mig_state,
		.dest_qp_num = response.dest_qp_num,
		.alt_pkey_index = response.alt_pkey_index,
		.alt_port_num = response.alt_port_num,
		.alt_timeout = response.alt_timeout,
		.sq_draining = response.sq_draining,
	};
	/* A program built before rate_limit existed has a shorter structure. */
	memcpy(attr, &known, offsetof(struct ibv_qp_attr, rate_limit));
	*init_attr = qp_creation_attr(to_qp(qp));
	return 0;
}

int qp_destroy(struct ibv_qp *qp, uint32_t *events)
{
	struct ib_uverbs_destroy_qp request = { .qp_handle = qp->handle };
	struct ib_uverbs_destroy_qp_resp response = { 0 };
	int err = command_run(qp->context, IB_USER_VERBS_CMD_DESTROY_QP, PAYLOAD(request, response),
			      NO_PAYLOAD);

	*events = response.events_reported;
	return err;
}

void qp_for_each_cq(struct ibv_qp *qp, qp_cq_fn *action)
{
	if (qp->send_cq)
		action(qp->send_cq, qp);
	if (qp->recv_cq && qp->recv_cq != qp->send_cq)
		action(qp->recv_cq, qp);
}

void qp_forget(struct ibv_qp *qp, qp_cq_fn *purge)
{
	qp_for_each_cq(qp, purge);
	number_table_clear(&to_context(qp->context)->qps, qp->qp_num);
}

void qp_await_acknowledgements(struct ibv_qp *qp, uint32_t events)
{
	await_acknowledgements(&qp->mutex, &qp->cond, &qp->events_completed, events);
}

/* Attaching and detaching have the same request. */
static int change_membership(struct ibv_qp *qp, uint32_t opcode, const union ibv_gid *gid,
			     uint16_t lid)
{
	struct ib_uverbs_attach_mcast request = { .qp_handle = qp->handle, .mlid = lid };

	memcpy(request.gid, gid->raw, sizeof(request.gid));
	return command_run(qp->context, opcode, PAYLOAD_IN(request), NO_PAYLOAD);
}

int provider_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return -change_membership(qp, IB_USER_VERBS_CMD_ATTACH_MCAST, gid, lid);
}

int provider_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return -change_membership(qp, IB_USER_VERBS_CMD_DETACH_MCAST, gid, lid);
}
