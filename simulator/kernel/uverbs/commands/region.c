// SPDX-License-Identifier: MIT
/* Commands and methods for protection domains, memory regions and windows. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "simulator/kernel/uverbs/dispatch.h"
#include "simulator/memory/backing/device.h"
#include "simulator/memory/backing/on_demand.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/check/privilege.h"

enum {
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS | IBV_ACCESS_MW_BIND |
		       IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB,
	/* Hints, which a kernel may ignore. */
	OPTIONAL_ACCESS = 0x3ff * IBV_ACCESS_OPTIONAL_FIRST,
	DEVICE_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS | IBV_ACCESS_ZERO_BASED,
	KNOWN_CHANGES = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD |
			IBV_REREG_MR_CHANGE_ACCESS,
};

/* One series for all contexts, since keys are the process's. */
static struct ids pd_numbers;
static uint32_t pd_count;

int command_alloc_pd(const struct call *call)
{
	const struct driver_ops *driver = call->file->context.model->driver;
	struct ib_uverbs_alloc_pd_resp *response = call->out;
	struct object *object = object_new(call, OBJECT_PD);
	int id, error;

	if (!object)
		return -ENOMEM;
	id = ids_take(&pd_numbers, call_limits(call)->max_pd);
	if (id < 0)
		return object_discard(call, object,
				      diag_refuse(ENOMEM, RULE_LIMIT,
						  "%s has room for %d PDs; deallocate some",
						  call_device(call), call_limits(call)->max_pd));
	object->pd = id + 1;
	pd_count++;
	error = driver->alloc_pd ? driver->alloc_pd(object->pd, &call->driver) : 0;
	if (error) {
		pd_end(call->file, object);
		return object_discard(call, object, error);
	}
	object_list(call, object, RESOURCE_PD, object->pd);
	response->pd_handle = object->handle;
	return 0;
}

int pd_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	ids_give(&pd_numbers, object->pd - 1);
	if (!--pd_count)
		ids_clear(&pd_numbers);
	return 0;
}

int command_dealloc_pd(const struct call *call)
{
	const struct ib_uverbs_dealloc_pd *command = call->in;

	return object_destroy(call, OBJECT_PD, command->pd_handle, NULL);
}

static int check_registration(const struct call *call, struct registration *wanted)
{
	wanted->is_relaxed |= !!(wanted->access & IBV_ACCESS_RELAXED_ORDERING);
	wanted->access &= ~OPTIONAL_ACCESS;
	if (wanted->access & ~KNOWN_ACCESS)
		return diag_refuse(
			EINVAL, RULE_PROTECTION,
			"%s() was given access %#x, with bits that mean nothing; use IBV_ACCESS_*",
			call->name, wanted->access);
	if (wanted->backing == BACKING_DEVICE &&
	    ((wanted->access & ~DEVICE_ACCESS) || !(wanted->access & IBV_ACCESS_ZERO_BASED)))
		return diag_refuse(
			EINVAL, RULE_PROTECTION,
			"%s() was given access %#x for device memory; give "
			"IBV_ACCESS_ZERO_BASED, and otherwise only local and remote rights",
			call->name, wanted->access);
	if (wanted->access & IBV_ACCESS_ON_DEMAND)
		wanted->backing = BACKING_ON_DEMAND;
	if (wanted->backing == BACKING_ON_DEMAND && !call->file->context.model->on_demand)
		return call_unsupported(call, "on-demand paging");
	if (wanted->length > call_limits(call)->max_mr_size)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "%s() asked %s for a region of %llu bytes; it grants up to %llu",
				   call->name, call_device(call),
				   (unsigned long long)wanted->length,
				   (unsigned long long)call_limits(call)->max_mr_size);
	return check_pinnable(call->name, wanted);
}

static int make_region(const struct call *call, struct object *pd, struct registration *wanted,
		       struct object **made)
{
	struct object *object = object_new(call, OBJECT_MR);
	int error;

	if (!object)
		return -ENOMEM;
	wanted->pd = pd->pd;
	wanted->constant_tag = call->file->context.device.type->constant_key_tag;
	error = object_count(call, object, call_limits(call)->max_mr)
			?: region_register(wanted, &object->region);
	if (error) {
		object_discard(call, object, error);
		return error;
	}
	object_use(object, pd);
	object_list(call, object, RESOURCE_MR, object->region->index);
	*made = object;
	return 0;
}

int command_reg_mr(const struct call *call)
{
	const struct ib_uverbs_reg_mr *command = call->in;
	const struct hca_model *model = call->file->context.model;
	struct ib_uverbs_reg_mr_resp *response = call->out;
	struct object *object, *pd;
	struct registration wanted = { .address = command->start,
				       .length = command->length,
				       .iova = command->hca_va,
				       .access = command->access_flags };
	int error = object_get(call, OBJECT_PD, command->pd_handle, &pd)
			    ?: check_registration(call, &wanted);

	if (!error && model->driver->reg_mr)
		error = model->driver->reg_mr(&call->driver);
	if (!error)
		error = make_region(call, pd, &wanted, &object);
	if (error)
		return error;
	response->mr_handle = object->handle;
	response->lkey = response->rkey = object->region->key;
	return 0;
}

int method_reg_dm_mr(const struct call *call)
{
	struct method_call *method = call->method;
	const uint64_t offset = method_value(method, UVERBS_ATTR_REG_DM_MR_OFFSET);
	struct registration wanted = {
		.backing = BACKING_DEVICE,
		.length = method_value(method, UVERBS_ATTR_REG_DM_MR_LENGTH),
		.access = method_value(method, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS),
	};
	struct object *object, *pd, *memory;
	int error = object_get(call, OBJECT_PD,
			       method_value(method, UVERBS_ATTR_REG_DM_MR_PD_HANDLE), &pd);

	if (!error)
		error = object_get_by_id(call, UVERBS_OBJECT_DM,
					 method_value(method, UVERBS_ATTR_REG_DM_MR_DM_HANDLE),
					 &memory);
	if (!error)
		error = check_registration(call, &wanted)
				?: device_memory_locate(memory->state, offset, wanted.length,
							&wanted.address);
	if (!error)
		error = make_region(call, pd, &wanted, &object);
	if (error)
		return error;
	object_use(object, memory);
	method_attribute(method, UVERBS_ATTR_REG_DM_MR_HANDLE)->value = object->handle;
	error = method_output(method, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, &object->region->key,
			      sizeof(uint32_t))
			?: method_output(method, UVERBS_ATTR_REG_DM_MR_RESP_RKEY,
					 &object->region->key, sizeof(uint32_t));
	if (error)
		object_end(call, object, NULL);
	return error;
}

int method_advise_mr(const struct call *call)
{
	struct method_call *method = call->method;
	const struct attribute *list = method_attribute(method, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	const uint64_t advice = method_value(method, UVERBS_ATTR_ADVISE_MR_ADVICE);

	static_assert(sizeof(struct ibv_sge) == sizeof(struct ib_uverbs_sge), "one layout");
	if (!call->file->context.model->on_demand)
		return call_unsupported(call, "on-demand paging");
	if (list->raw->len % sizeof(struct ibv_sge))
		return command_malformed(EINVAL, call->name,
					 "has a list that ends inside an entry");
	if (!list->raw->len)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "%s() was given an empty list; name at least one range",
				   call->name);
	if (advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return call_unsupported(call, "such advice");
	return on_demand_prefetch(&(struct prefetch){
		.pd = method_attribute(method, UVERBS_ATTR_ADVISE_MR_PD_HANDLE)->pd,
		.ranges = list->in,
		.count = list->raw->len / sizeof(struct ibv_sge),
		.for_writing = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE,
		.faults = advice != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
		.is_awaited = method_value(method, UVERBS_ATTR_ADVISE_MR_FLAGS) &
			      IB_UVERBS_ADVISE_MR_FLAG_FLUSH,
	});
}

int command_rereg_mr(const struct call *call)
{
	const struct ib_uverbs_rereg_mr *command = call->in;
	struct ib_uverbs_rereg_mr_resp *response = call->out;
	const bool moves = command->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct registration wanted;
	struct object *object, *pd, *memory;
	struct region *region;
	int error;

	if (!call->file->context.device.type->has_reregistration)
		return call_unsupported(call, "re-registration");
	if (!command->flags || (command->flags & ~KNOWN_CHANGES))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "%s() was given flags %#x; use IBV_REREG_MR_CHANGE_*",
				   call->name, command->flags);
	error = object_get(call, OBJECT_MR, command->mr_handle, &object);
	if (error)
		return error;
	pd = object->uses[0];
	if (command->flags & IBV_REREG_MR_CHANGE_PD)
		error = object_get(call, OBJECT_PD, command->pd_handle, &pd);
	if (error)
		return error;
	region = object->region;
	memory = moves ? NULL : object->uses[1];
	wanted = (struct registration){
		.backing = memory ? BACKING_DEVICE : BACKING_PINNED,
		.pd = pd->pd,
		.is_relaxed = region->fills_out_of_order &&
			      !(command->flags & IBV_REREG_MR_CHANGE_ACCESS),
		.address = moves ? command->start : region->address,
		.length = moves ? command->length : region->length,
		.iova = moves ? command->hca_va : region->iova,
		.access = command->flags & IBV_REREG_MR_CHANGE_ACCESS ? command->access_flags
								      : region->access,
	};
	error = check_registration(call, &wanted);
	transport_settle();
	if (!error)
		error = region_reregister(region, &wanted);
	if (error)
		return error;
	object_stop_using(object);
	object_use(object, pd);
	object_use(object, memory);
	response->lkey = response->rkey = region->key;
	return 0;
}

int region_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	transport_settle();
	check_region_ends(object->region->key);
	return region_destroy(object->region);
}

int command_dereg_mr(const struct call *call)
{
	const struct ib_uverbs_dereg_mr *command = call->in;

	return object_destroy(call, OBJECT_MR, command->mr_handle, NULL);
}

int command_alloc_mw(const struct call *call)
{
	const struct ib_uverbs_alloc_mw *command = call->in;
	struct ib_uverbs_alloc_mw_resp *response = call->out;
	struct object *object, *pd;
	int error;

	if (!(call_limits(call)->device_cap_flags & IBV_DEVICE_MEM_WINDOW))
		return call_unsupported(call, "memory windows");
	error = object_get(call, OBJECT_PD, command->pd_handle, &pd)
			?: call_check_limit(call, "window type", command->mw_type, IBV_MW_TYPE_1,
					    IBV_MW_TYPE_2);
	if (error)
		return error;
	object = object_new(call, OBJECT_MW);
	if (!object)
		return -ENOMEM;
	error = object_count(call, object, call_limits(call)->max_mw)
			?: window_allocate(pd->pd, command->mw_type, &object->region);
	if (error)
		return object_discard(call, object, error);
	object_use(object, pd);
	response->mw_handle = object->handle;
	response->rkey = object->region->key;
	return 0;
}

int command_dealloc_mw(const struct call *call)
{
	const struct ib_uverbs_dealloc_mw *command = call->in;

	return object_destroy(call, OBJECT_MW, command->mw_handle, NULL);
}
