// SPDX-License-Identifier: MIT
/* Commands for address handles, which a provider sends to have a RoCE path resolved. */
#include <stdio.h>

#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/transport/objects/path.h"

static int resolve(const struct call *call, const struct ib_uverbs_ah_attr *attr,
		   uint8_t mac[static ETH_ALEN])
{
	const struct fabric_adapter *adapter = call->file->context.device.adapter;
	struct ibv_ah_attr path = { .grh.sgid_index = attr->grh.sgid_index,
				    .is_global = attr->is_global,
				    .port_num = attr->port_num };
	char subject[64];

	if (call_check_limit(call, "port_num", attr->port_num, 1, adapter->spec.ports))
		return -EINVAL;
	if (adapter->spec.link != LINK_ROCE)
		return 0;
	snprintf(subject, sizeof(subject), "%s cannot make an address handle", adapter->name);
	if (!attr->is_global)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "%s: RoCE needs a GRH; set is_global, and the GIDs in grh",
				   subject);
	memcpy(path.grh.dgid.raw, attr->grh.dgid, sizeof(path.grh.dgid));
	return path_resolve(&adapter->ports[attr->port_num - 1], &path, subject, mac);
}

int command_create_ah(const struct call *call)
{
	const struct ib_uverbs_create_ah *command = call->in;
	const struct driver_ops *driver = call->file->context.model->driver;
	struct ib_uverbs_create_ah_resp *response = call->out;
	uint8_t mac[ETH_ALEN] = { 0 };
	struct object *object, *pd;
	int error;

	if (!driver->create_ah)
		return call_unsupported(call, "command for address handles");
	error = object_get(call, OBJECT_PD, command->pd_handle, &pd)
			?: resolve(call, &command->attr, mac)
			?: driver->create_ah(mac, &call->driver);
	if (error)
		return error;
	object = object_new(call, OBJECT_AH);
	if (!object)
		return -ENOMEM;
	object_use(object, pd);
	response->ah_handle = object->handle;
	return 0;
}

/* The address itself is with the provider, which copies it into each WQE. */
int ah_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	(void)object;
	return 0;
}

int command_destroy_ah(const struct call *call)
{
	const struct ib_uverbs_destroy_ah *command = call->in;

	return object_destroy(call, OBJECT_AH, command->ah_handle, NULL);
}
