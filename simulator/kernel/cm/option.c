// SPDX-License-Identifier: MIT
/* An id's options, and when each may be set. */
#include "simulator/kernel/cm/option.h"

#include <errno.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/memory/user.h"

static int read_value(const struct rdma_ucm_set_option *command, size_t offset, void *value,
		      size_t size)
{
	if (copy_from_user(value, command->optval + offset, size))
		return diag_refuse(EFAULT, RULE_BAD_COMMAND,
				   "rdma_set_option cannot read its value at address %#llx",
				   (unsigned long long)command->optval);
	return 0;
}

static int refuse_length(const struct rdma_ucm_set_option *command, size_t size)
{
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "rdma_set_option gives option %u of level %u a length of %u; its value "
			   "has a size of %zu",
			   command->optname, command->level, command->optlen, size);
}

static int set_byte(struct cm_id *id, uint32_t name, uint8_t value)
{
	if (name == RDMA_OPTION_ID_TOS)
		id->type_of_service = value;
	else if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_SEND)
		id->ack_timeout = value;
	else
		return diag_refuse(
			EINVAL, RULE_CONNECTION,
			"RDMA_OPTION_ID_ACK_TIMEOUT on an id whose QP waits for no ACKs");
	return 0;
}

static int set_flag(struct cm_id *id, uint32_t name, bool value)
{
	if (name == RDMA_OPTION_ID_REUSEADDR) {
		if (value ? id->state == CM_LISTENING : id->state != CM_IDLE)
			return id_refuse_state(id, "RDMA_OPTION_ID_REUSEADDR",
					       "set it before binding");
		id->reusable = value;
	} else {
		if (id->state != CM_IDLE && id->state != CM_BOUND)
			return id_refuse_state(id, "RDMA_OPTION_ID_AFONLY",
					       "set it before listening or resolving");
		id->one_family = value;
		id->one_family_chosen = true;
	}
	registry_update(id);
	return 0;
}

static int set_path(struct cm_id *id, const struct rdma_ucm_set_option *command)
{
	struct ib_path_rec_data record;

	if (command->optlen % sizeof(record))
		return refuse_length(command, sizeof(record));
	for (size_t offset = 0; offset < command->optlen; offset += sizeof(record)) {
		const int error = read_value(command, offset, &record, sizeof(record));

		if (error)
			return error;
		if (record.flags == PATH_FLAGS)
			return route_set_path(id, &record);
	}
	return diag_refuse(EINVAL, RULE_CONNECTION,
			   "RDMA_OPTION_IB_PATH has no path with the flags GMP, PRIMARY and "
			   "BIDIRECTIONAL");
}

int option_set(struct cm_id *id, const struct rdma_ucm_set_option *command)
{
	const uint32_t name = command->optname;
	uint8_t byte;
	int flag;

	if (command->level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
		return set_path(id, command);
	if (command->level != RDMA_OPTION_ID || name > RDMA_OPTION_ID_ACK_TIMEOUT)
		return diag_refuse(ENOSYS, RULE_UNSUPPORTED,
				   "the RDMA CM has no option %u of level %u", name,
				   command->level);
	if (name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT) {
		if (command->optlen != sizeof(byte))
			return refuse_length(command, sizeof(byte));
		return read_value(command, 0, &byte, sizeof(byte)) ?: set_byte(id, name, byte);
	}
	if (command->optlen != sizeof(flag))
		return refuse_length(command, sizeof(flag));
	return read_value(command, 0, &flag, sizeof(flag)) ?: set_flag(id, name, flag);
}
