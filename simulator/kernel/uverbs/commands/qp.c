// SPDX-License-Identifier: MIT
/* Commands that create and destroy queue pairs, and attach them to multicast groups. */
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/observe/check/privilege.h"

/* What a new QP is made of. The first is an XRC domain for an XRC target. */
struct qp_objects {
	struct object *pd, *send_cq, *receive_cq, *srq;
};

static bool has_qp_type(const struct call *call, unsigned int type)
{
	const unsigned int abilities = call_limits(call)->device_cap_flags;

	switch (type) {
	case IBV_QPT_UC:
	case IBV_QPT_UD:
		return call->file->context.device.adapter->spec.link != LINK_IWARP;
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		return abilities & IBV_DEVICE_XRC;
	case IBV_QPT_RAW_PACKET:
		return abilities & IBV_DEVICE_MANAGED_FLOW_STEERING;
	case IBV_QPT_DRIVER:
		return call->file->context.model->driver->driver_qp_type;
	default:
		return type == IBV_QPT_RC;
	}
}

static bool is_qp_type(unsigned int type)
{
	return type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD ||
	       type == IBV_QPT_RAW_PACKET || type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV ||
	       type == IBV_QPT_DRIVER;
}

static int check_creation(const struct call *call, const struct ib_uverbs_ex_create_qp *command)
{
	const struct ibv_device_attr *limits = call_limits(call);
	const bool iwarp = call->file->context.device.adapter->spec.link == LINK_IWARP;
	const unsigned int type = command->qp_type;
	const bool xrc = type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV;
	const uint32_t flags =
		(type == IBV_QPT_UD || type == IBV_QPT_RAW_PACKET) &&
				call->file->context.device.type->can_block_own_multicast
			? IBV_QP_CREATE_BLOCK_SELF_MCAST_LB
			: 0;

	if (!is_qp_type(type))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "%s() was given qp_type %u, which is no type; use IBV_QPT_*",
				   call->name, type);
	if (!has_qp_type(call, type))
		return call_unsupported(call, iwarp ? "QPs other than RC, being iWARP"
						    : "QPs of that type");
	if (type == IBV_QPT_RAW_PACKET &&
	    check_net_raw(call->name, "making a raw packet QP", "run with that capability"))
		return -EPERM;
	if (command->comp_mask || (command->create_flags & ~flags))
		return call_unsupported(call, "QPs with RSS or those creation flags");
	if (type != IBV_QPT_XRC_RECV &&
	    (call_check_limit(call, "max_send_wr", command->max_send_wr, 0, limits->max_qp_wr) ||
	     call_check_limit(call, "max_send_sge", command->max_send_sge, 0, limits->max_sge)))
		return -EINVAL;
	if (!xrc &&
	    (call_check_limit(call, "max_recv_wr", command->max_recv_wr, 0, limits->max_qp_wr) ||
	     call_check_limit(call, "max_recv_sge", command->max_recv_sge, 0, limits->max_sge)))
		return -EINVAL;
	return 0;
}

static int get_objects(const struct call *call, const struct ib_uverbs_ex_create_qp *command,
		       struct qp_objects *found)
{
	int error;

	if (command->qp_type == IBV_QPT_XRC_RECV)
		return object_get(call, OBJECT_XRCD, command->pd_handle, &found->pd);
	error = object_get(call, OBJECT_PD, command->pd_handle, &found->pd)
			?: object_get(call, OBJECT_CQ, command->send_cq_handle, &found->send_cq);
	if (error || command->qp_type == IBV_QPT_XRC_SEND)
		return error;
	error = object_get(call, OBJECT_CQ, command->recv_cq_handle, &found->receive_cq);
	if (error || !command->is_srq)
		return error;
	error = object_get(call, OBJECT_SRQ, command->srq_handle, &found->srq);
	if (error || !found->srq->srq->xrc_entry)
		return error;
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "%s() was given an XRC SRQ, which no QP can be attached to; "
			   "give it a plain one",
			   call->name);
}

static int make_qp(const struct call *call, const struct ib_uverbs_ex_create_qp *command,
		   const struct qp_objects *from, struct ibv_qp_cap *cap, struct qp **qp)
{
	struct hca_context *context = &call->file->context;
	struct qp_parameters parameters = {
		.type = command->qp_type,
		.pd = from->pd->kind == OBJECT_PD ? from->pd->pd : 0,
		.xrc_domain = from->pd->kind == OBJECT_XRCD ? from->pd->domain : 0,
		.handle = command->user_handle,
		.send_cq = from->send_cq ? from->send_cq->cq : NULL,
		.receive_cq = from->receive_cq ? from->receive_cq->cq : NULL,
		.srq = from->srq ? from->srq->srq : NULL,
		.signal_all = command->sq_sig_all,
		.blocks_own_multicast = command->create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
	};
	int error = parameters.type == IBV_QPT_DRIVER
			    ? context->model->driver->driver_qp_type(&parameters, &call->driver)
			    : 0;

	if (!error)
		error = qp_new(&context->device, &parameters, qp);
	if (error)
		return error;
	(*qp)->asked = *cap;
	error = context->model->driver->create_qp(*qp, cap, &call->driver);
	if (!error)
		qp_set_capacities(*qp, cap);
	while (error && qp_free(*qp, NULL))
		continue; /* only a request with a stale number can be at a new queue */
	return error;
}

/* Frees the XRC targets that were kept for other contexts, and that those have let go of. */
static void dismiss_keepers(const struct call *call)
{
	struct uverbs_file *file = call->file;

	file->has_keepers = false;
	for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
		const struct object *object = file->objects[handle];

		if (!object || object->kind != OBJECT_QP || !object->is_keeper)
			continue;
		if (xrc_target_abandon(object->qp) || object_destroy(call, OBJECT_QP, handle, NULL))
			file->has_keepers = true;
	}
}

/* Before an XRC target's last handle here goes. */
static int keep_for_others(const struct call *call, struct qp *qp)
{
	struct object *keeper = object_new(call, OBJECT_QP);

	if (!keeper)
		return -ENOMEM;
	if (!xrc_target_abandon(qp))
		return object_discard(call, keeper, 0);
	keeper->qp = qp;
	keeper->qpn = qp->state->number;
	keeper->is_keeper = call->file->has_keepers = true;
	qp->handles++;
	return 0;
}

static int create(const struct call *call, const struct ib_uverbs_ex_create_qp *command)
{
	struct ib_uverbs_create_qp_resp *response = call->out;
	struct ibv_qp_cap cap = { command->max_send_wr, command->max_recv_wr, command->max_send_sge,
				  command->max_recv_sge, command->max_inline_data };
	struct qp_objects from = { 0 };
	struct object *object;
	int error = check_creation(call, command) ?: get_objects(call, command, &from);

	if (error)
		return error;
	if (call->file->has_keepers)
		dismiss_keepers(call);
	object = object_new(call, OBJECT_QP);
	if (!object)
		return -ENOMEM;
	error = object_count(call, object, call_limits(call)->max_qp)
			?: make_qp(call, command, &from, &cap, &object->qp);
	if (error)
		return object_discard(call, object, error);
	object->qp->handles = 1;
	object->is_creator = true;
	object->qpn = object->qp->state->number;
	object_use(object, from.pd);
	object_use(object, from.send_cq);
	object_use(object, from.receive_cq);
	object_use(object, from.srq);
	*response = (struct ib_uverbs_create_qp_resp){ .qp_handle = object->handle,
						       .qpn = object->qpn,
						       .max_send_wr = cap.max_send_wr,
						       .max_recv_wr = cap.max_recv_wr,
						       .max_send_sge = cap.max_send_sge,
						       .max_recv_sge = cap.max_recv_sge,
						       .max_inline_data = cap.max_inline_data };
	/* The adapter makes a DCT only on its way to RTR, and the model answers the number then. */
	if (object->qp->state->type == QPT_DC_TARGET)
		response->qpn = 0;
	return 0;
}

int command_create_qp(const struct call *call)
{
	const struct ib_uverbs_create_qp *command = call->in;
	struct ib_uverbs_ex_create_qp extended = { 0 };

	/* The extended command is the plain one without its response address, and with more. */
	static_assert(offsetof(struct ib_uverbs_ex_create_qp, comp_mask) ==
			      sizeof(*command) - sizeof(command->response),
		      "create_qp");
	memcpy(&extended, (const uint8_t *)command + sizeof(command->response),
	       sizeof(*command) - sizeof(command->response));
	return create(call, &extended);
}

int command_create_qp_ex(const struct call *call)
{
	struct ib_uverbs_ex_create_qp_resp *response = call->out;

	response->response_length = sizeof(*response);
	return create(call, call->in);
}

int command_open_qp(const struct call *call)
{
	const struct ib_uverbs_open_qp *command = call->in;
	const struct device_context *device = &call->file->context.device;
	struct object *object, *domain;
	struct ib_uverbs_create_qp_resp *response = call->out;
	struct qp *own;

	/* Linux has no ENOENT here. */
	if (object_get(call, OBJECT_XRCD, command->pd_handle, &domain))
		return -EINVAL;
	object = object_new(call, OBJECT_QP);
	if (!object)
		return -ENOMEM;
	if (command->qp_type != IBV_QPT_XRC_RECV ||
	    !xrc_target_hold(device->adapter, command->qpn, domain->domain))
		return object_discard(call, object,
				      diag_refuse(EINVAL, RULE_BAD_COMMAND,
						  "the XRC domain has no XRC_RECV QP %#x; open the "
						  "domain with the file "
						  "that the QP's creator used",
						  command->qpn));
	own = qp_find(device->adapter, command->qpn);
	if (own && own->context == device && !own->xrc_is_abandoned) {
		xrc_target_release(device->adapter, command->qpn, domain->domain);
		object->qp = own;
		own->handles++;
	}
	object_use(object, domain);
	response->qp_handle = object->handle;
	response->qpn = object->qpn = command->qpn;
	return 0;
}

int qp_end(struct uverbs_file *file, struct object *object)
{
	struct qp *qp = object->qp;

	if (!qp) {
		xrc_target_release(file->context.device.adapter, object->qpn,
				   object->uses[0]->domain);
		return 0;
	}
	if (qp->handles == 1)
		return qp_free(qp, object->is_creator ? &object->events[0] : NULL);
	/* An XRC target may outlive its creator's handle, which its events name. */
	qp->handles--;
	if (object->is_creator)
		object->events[0] = event_sink_close(&qp->state->async);
	return 0;
}

int command_destroy_qp(const struct call *call)
{
	const struct ib_uverbs_destroy_qp *command = call->in;
	struct ib_uverbs_destroy_qp_resp *response = call->out;
	struct object *object;
	uint32_t events[2] = { 0 };
	int error = object_get(call, OBJECT_QP, command->qp_handle, &object);

	if (error)
		return error;
	if (object->qp && object->qp->groups)
		return diag_refuse(
			EBUSY, RULE_IN_USE,
			"QP %#x is still attached to %u multicast groups; detach it first",
			object->qpn, object->qp->groups);
	if (object->qp && object->qp->state->type == IBV_QPT_XRC_RECV && object->qp->handles == 1) {
		error = keep_for_others(call, object->qp);
		if (error)
			return error;
	}
	error = object_end(call, object, events);
	response->events_reported = events[0];
	return error;
}

static int change_group(const struct call *call,
			int (*change)(struct qp *qp, const union ibv_gid *gid, uint16_t lid))
{
	const struct ib_uverbs_attach_mcast *command = call->in;
	union ibv_gid gid;
	struct qp *qp;
	int error;

	static_assert(sizeof(*command) == sizeof(struct ib_uverbs_detach_mcast), "one layout");
	if (!call_limits(call)->max_mcast_grp)
		return call_unsupported(call, "multicast");
	error = own_qp_of(call, command->qp_handle, &qp);
	memcpy(gid.raw, command->gid, sizeof(gid.raw));
	return error ? error : change(qp, &gid, command->mlid);
}

int command_attach_mcast(const struct call *call)
{
	return change_group(call, group_attach);
}

int command_detach_mcast(const struct call *call)
{
	return change_group(call, group_detach);
}

int own_qp_of(const struct call *call, uint32_t handle, struct qp **qp)
{
	struct object *object;
	const int error = object_get(call, OBJECT_QP, handle, &object);

	if (error)
		return error;
	*qp = object->qp;
	if (*qp)
		return 0;
	return diag_refuse(
		EOPNOTSUPP, RULE_UNSUPPORTED,
		"%s() was given XRC_RECV QP %#x, which another context created; call it there",
		call->name, object->qpn);
}
