// SPDX-License-Identifier: MIT
/* Commands that set and read a queue pair's attributes. */
#include <sys/param.h>

#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/observe/check/privilege.h"

#define CONTROLLED_QKEY 0x80000000U

/* The attributes that are spelled alike in the commands and in struct ibv_qp_attr. */
#define COPY_ATTRIBUTES(to, from)                                      \
	do {                                                           \
		(to)->qp_state = (from)->qp_state;                     \
		(to)->cur_qp_state = (from)->cur_qp_state;             \
		(to)->path_mtu = (from)->path_mtu;                     \
		(to)->path_mig_state = (from)->path_mig_state;         \
		(to)->qkey = (from)->qkey;                             \
		(to)->rq_psn = (from)->rq_psn;                         \
		(to)->sq_psn = (from)->sq_psn;                         \
		(to)->dest_qp_num = (from)->dest_qp_num;               \
		(to)->qp_access_flags = (from)->qp_access_flags;       \
		(to)->pkey_index = (from)->pkey_index;                 \
		(to)->alt_pkey_index = (from)->alt_pkey_index;         \
		(to)->max_rd_atomic = (from)->max_rd_atomic;           \
		(to)->max_dest_rd_atomic = (from)->max_dest_rd_atomic; \
		(to)->min_rnr_timer = (from)->min_rnr_timer;           \
		(to)->port_num = (from)->port_num;                     \
		(to)->timeout = (from)->timeout;                       \
		(to)->retry_cnt = (from)->retry_cnt;                   \
		(to)->rnr_retry = (from)->rnr_retry;                   \
		(to)->alt_port_num = (from)->alt_port_num;             \
		(to)->alt_timeout = (from)->alt_timeout;               \
	} while (0)

static struct ibv_ah_attr path_from_command(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr path = { .dlid = dest->dlid,
				    .sl = dest->sl & 15,
				    .src_path_bits = dest->src_path_bits,
				    .static_rate = dest->static_rate,
				    .is_global = dest->is_global != 0,
				    .port_num = dest->port_num };

	if (path.is_global) {
		path.grh = (struct ibv_global_route){ .flow_label = dest->flow_label,
						      .sgid_index = dest->sgid_index,
						      .hop_limit = dest->hop_limit,
						      .traffic_class = dest->traffic_class };
		memcpy(path.grh.dgid.raw, dest->dgid, sizeof(dest->dgid));
	}
	return path;
}

static struct ib_uverbs_qp_dest path_for_response(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_qp_dest dest = { .flow_label = path->grh.flow_label,
					  .dlid = path->dlid,
					  .sgid_index = path->grh.sgid_index,
					  .hop_limit = path->grh.hop_limit,
					  .traffic_class = path->grh.traffic_class,
					  .sl = path->sl,
					  .src_path_bits = path->src_path_bits,
					  .static_rate = path->static_rate,
					  .is_global = path->is_global,
					  .port_num = path->port_num };

	memcpy(dest.dgid, path->grh.dgid.raw, sizeof(dest.dgid));
	return dest;
}

int command_modify_qp(const struct call *call)
{
	const struct ib_uverbs_modify_qp *command = call->in;
	struct ibv_qp_attr attr = { .ah_attr = path_from_command(&command->dest),
				    .alt_ah_attr = path_from_command(&command->alt_dest),
				    .en_sqd_async_notify = command->en_sqd_async_notify };
	const struct driver_ops *driver = call->file->context.model->driver;
	struct qp *qp;
	int error = own_qp_of(call, command->qp_handle, &qp);

	if (error)
		return error;
	if (command->attr_mask & IBV_QP_RATE_LIMIT)
		return call_unsupported(call, "packet pacing");
	if ((command->attr_mask & IBV_QP_QKEY) && (command->qkey & CONTROLLED_QKEY) &&
	    check_net_raw(call->name, "since 6.4 a Q_Key with its top bit set",
			  "use a Q_Key below 0x80000000"))
		return -EPERM;
	COPY_ATTRIBUTES(&attr, command);
	if (driver->check_modify_qp && (command->attr_mask & IBV_QP_STATE))
		error = driver->check_modify_qp(qp, attr.qp_state, &call->driver);
	if (!error)
		error = qp_modify(qp, &attr, command->attr_mask);
	if (!error && driver->qp_modified)
		driver->qp_modified(qp, &call->driver);
	return error;
}

int command_modify_qp_ex(const struct call *call)
{
	struct ib_uverbs_ex_modify_qp_resp *response = call->out;

	response->response_length = MIN(call->out_length, sizeof(*response));
	return command_modify_qp(call);
}

int command_query_qp(const struct call *call)
{
	const struct ib_uverbs_query_qp *command = call->in;
	struct ib_uverbs_query_qp_resp *response = call->out;
	struct ibv_qp_attr attr;
	struct qp_state state;
	struct object *object;
	const int error = object_get(call, OBJECT_QP, command->qp_handle, &object);

	if (error)
		return error;
	if (object->qp) {
		if (qp_check_query(object->qp, command->attr_mask))
			return -EINVAL;
		if (qp_query(object->qp, &attr))
			return -ERESTART;
		response->sq_sig_all = object->qp->signal_all;
	} else if (qp_peek_xrc_target(call->file->context.device.adapter, object->qpn, &state)) {
		qp_state_attributes(&state, &attr);
	} else {
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"XRC_RECV QP %#x has ended with its creator's context; keep that open",
			object->qpn);
	}
	/* iWARP has one idle state, which Linux's drivers call INIT. */
	if (call->file->context.device.adapter->spec.link == LINK_IWARP &&
	    attr.qp_state == IBV_QPS_RESET)
		attr.qp_state = attr.cur_qp_state = IBV_QPS_INIT;
	COPY_ATTRIBUTES(response, &attr);
	response->dest = path_for_response(&attr.ah_attr);
	response->alt_dest = path_for_response(&attr.alt_ah_attr);
	response->sq_draining = attr.sq_draining;
	response->max_send_wr = attr.cap.max_send_wr;
	response->max_recv_wr = attr.cap.max_recv_wr;
	response->max_send_sge = attr.cap.max_send_sge;
	response->max_recv_sge = attr.cap.max_recv_sge;
	response->max_inline_data = attr.cap.max_inline_data;
	return 0;
}
