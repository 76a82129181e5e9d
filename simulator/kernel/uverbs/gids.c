// SPDX-License-Identifier: MIT
/*
 * The ioctl methods that read GID tables. Programs probe with them, so a refusal is only a warning.
 * An empty entry is not even that, since ibv_query_gid() turns it into a success.
 */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/uverbs/dispatch.h"

static uint32_t table_length(const struct fabric_port *port)
{
	struct ibv_port_attr attr;

	hca_query_port(port, &attr);
	return attr.gid_tbl_len;
}

/* Fills as much as the caller's structure has. The rest of that stays zero. */
static bool read_entry(const struct fabric_adapter *adapter, uint32_t port_num, uint32_t index,
		       void *to, size_t size)
{
	const struct fabric_port *port = &adapter->ports[port_num - 1];
	struct ib_uverbs_gid_entry entry = { .gid_index = index, .port_num = port_num };
	union ibv_gid gid;

	if (!port_gid(port, index, &gid))
		return false;
	memcpy(entry.gid, gid.raw, sizeof(entry.gid));
	entry.gid_type = port_gid_type(port, index);
	if (port->link != LINK_INFINIBAND)
		entry.netdev_ifindex = interface_of(port).index;
	memcpy(to, &entry, MIN(size, sizeof(entry)));
	return true;
}

int method_query_gid_entry(struct method_call *call)
{
	const struct fabric_adapter *adapter = call->context->device.adapter;
	const uint64_t port = method_value(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT);
	const uint64_t index = method_value(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
	const size_t size =
		method_attribute(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY)->raw->len;
	void *entry;
	int error;

	if (!adapter_has_port(adapter, port)) {
		diag_warn(RULE_BAD_COMMAND,
			  "a query for a GID failed, as %s has no port %" PRIu64
			  "; count from 1 to "
			  "phys_port_cnt, which is %u",
			  adapter->name, port, adapter->spec.ports);
		return -EINVAL;
	}
	if (index >= table_length(&adapter->ports[port - 1])) {
		diag_warn(RULE_BAD_COMMAND,
			  "a query for a GID failed, as %s port %" PRIu64 " has no index %d; stay "
			  "below gid_tbl_len, which is %u",
			  adapter->name, port, (int)index, table_length(&adapter->ports[port - 1]));
		return -EINVAL;
	}
	entry = calloc(1, size);
	if (!entry)
		return -ENOMEM;
	error = read_entry(adapter, port, index, entry, size)
			? method_output(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, entry, size)
			: -ENODATA;
	free(entry);
	return error;
}

/* Stops at one more than there is room for, which the caller has allowed for. */
static uint64_t read_tables(const struct fabric_adapter *adapter, uint8_t *entries, size_t size,
			    size_t room)
{
	uint64_t count = 0;

	for (uint32_t port = 1; port <= adapter->spec.ports; port++) {
		const uint32_t length = table_length(&adapter->ports[port - 1]);

		for (uint32_t index = 0; index < length && count <= room; index++)
			count += read_entry(adapter, port, index, entries + count * size, size);
	}
	return count;
}

static int refuse_small_table(const struct method_call *call, size_t room)
{
	diag_warn(RULE_BAD_COMMAND,
		  "ibv_query_gid_table() failed, as %s has more GIDs than max_entries %zu; make "
		  "room for the gid_tbl_len of all ports",
		  call->context->device.adapter->name, room);
	return -EINVAL;
}

int method_query_gid_table(struct method_call *call)
{
	const uint64_t size = method_value(call, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
	const size_t length =
		method_attribute(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES)->raw->len;
	uint8_t *entries;
	uint64_t count;
	int error;

	if (!size || length % size)
		return command_malformed(EINVAL, "ibv_query_gid_table", "has a wrong entry size");
	if (!length)
		return refuse_small_table(call, 0);
	entries = calloc(1, length + size);
	if (!entries)
		return -ENOMEM;
	count = read_tables(call->context->device.adapter, entries, size, length / size);
	error = count > length / size
			? refuse_small_table(call, length / size)
			: method_output(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, entries,
					count * size);
	free(entries);
	return error
		       ?: method_output(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count,
					sizeof(count));
}
