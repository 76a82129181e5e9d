// SPDX-License-Identifier: MIT
/* Reads RDMA netlink's requests, and answers those about adapters, ports and counters. */
#include "simulator/kernel/netlink/nldev.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "simulator/fabric/address.h"
#include "simulator/faults/faults.h"
#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/sysfs/counters.h"
#include "simulator/kernel/sysfs/sysfs.h"

/* Newer than some distributions' headers. */
enum {
	COMMAND_STAT_GET_STATUS = RDMA_NLDEV_CMD_RES_SRQ_GET + 1,
	COMMAND_NEWDEV,
	COMMAND_DELDEV,
	ATTRIBUTE_COUNTER_INDEX = RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK + 1,
};

static unsigned int command_of(const struct nldev_request *request)
{
	return RDMA_NL_GET_OP(request->header.nlmsg_type);
}

bool nldev_get_u32(const struct nldev_request *request, enum rdma_nldev_attr type, uint32_t *value)
{
	const struct nldev_attribute *attribute = &request->attributes[type];

	if (attribute->length < sizeof(*value))
		return false;
	memcpy(value, attribute->value, sizeof(*value));
	return true;
}

static bool has_string(const struct nldev_request *request, enum rdma_nldev_attr type,
		       const char *text)
{
	const struct nldev_attribute *attribute = &request->attributes[type];

	return attribute->value &&
	       strnlen((const char *)attribute->value, attribute->length) == strlen(text) &&
	       !memcmp(attribute->value, text, strlen(text));
}

int nldev_refuse_lack(const struct nldev_request *request, const char *what)
{
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "RDMA netlink's command %u lacks %s; see <rdma/rdma_netlink.h>",
			   command_of(request), what);
}

void nldev_begin(const struct nldev_request *request, const struct fabric_adapter *adapter,
		 struct reply *reply)
{
	reply_begin(reply, request->header.nlmsg_type, nldev_is_dump(request) ? NLM_F_MULTI : 0,
		    request->header.nlmsg_seq);
	if (!adapter)
		return;
	reply_u32(reply, RDMA_NLDEV_ATTR_DEV_INDEX, adapter->index);
	reply_string(reply, RDMA_NLDEV_ATTR_DEV_NAME, adapter->name);
}

static int describe_adapter(const struct nldev_request *request,
			    const struct fabric_adapter *adapter, struct reply *reply)
{
	static const char *const protocols[] = {
		[LINK_INFINIBAND] = "ib", [LINK_ROCE] = "roce", [LINK_IWARP] = "iw"
	};
	struct ibv_device_attr attr;

	hca_query_device(adapter, &attr);
	nldev_begin(request, adapter, reply);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, attr.phys_port_cnt);
	reply_u64(reply, RDMA_NLDEV_ATTR_CAP_FLAGS, attr.device_cap_flags);
	reply_string(reply, RDMA_NLDEV_ATTR_FW_VERSION,
		     hca_model(adapter->spec.model)->identity.firmware);
	reply_u64(reply, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(attr.node_guid));
	reply_u64(reply, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(attr.sys_image_guid));
	reply_u8(reply, RDMA_NLDEV_ATTR_DEV_NODE_TYPE,
		 adapter->spec.link == LINK_IWARP ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA);
	reply_u8(reply, RDMA_NLDEV_ATTR_DEV_DIM, false);
	reply_string(reply, RDMA_NLDEV_ATTR_DEV_PROTOCOL, protocols[adapter->spec.link]);
	return 0;
}

/* A dump covers all adapters, even if it names one. */
static int for_adapters(const struct nldev_request *request, struct reply *reply,
			int (*describe)(const struct nldev_request *request,
					const struct fabric_adapter *adapter, struct reply *reply))
{
	int error = 0;

	if (!nldev_is_dump(request))
		return request->adapter ? describe(request, request->adapter, reply)
					: nldev_refuse_lack(request, "a device's index");
	for (unsigned int i = 0; !error && i < request->host->adapter_count; i++)
		error = describe(request, &request->host->adapters[i], reply);
	return error;
}

static int get_adapters(const struct nldev_request *request, struct reply *reply)
{
	return for_adapters(request, reply, describe_adapter);
}

static int get_summaries(const struct nldev_request *request, struct reply *reply)
{
	return for_adapters(request, reply, nldev_summarise);
}

static void describe_port(const struct nldev_request *request, const struct fabric_port *port,
			  struct reply *reply)
{
	const struct interface interface = interface_of(port);
	struct ibv_port_attr attr;
	union ibv_gid gid;

	hca_query_port(port, &attr);
	nldev_begin(request, request->adapter, reply);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port->number);
	if (port->link == LINK_INFINIBAND) {
		port_gid(port, 0, &gid);
		reply_u64(reply, RDMA_NLDEV_ATTR_CAP_FLAGS, attr.port_cap_flags);
		reply_u64(reply, RDMA_NLDEV_ATTR_SUBNET_PREFIX, be64toh(gid.global.subnet_prefix));
		reply_u32(reply, RDMA_NLDEV_ATTR_LID, attr.lid);
		reply_u32(reply, RDMA_NLDEV_ATTR_SM_LID, attr.sm_lid);
		reply_u8(reply, RDMA_NLDEV_ATTR_LMC, attr.lmc);
	} else {
		reply_u32(reply, RDMA_NLDEV_ATTR_NDEV_INDEX, interface.index);
		reply_string(reply, RDMA_NLDEV_ATTR_NDEV_NAME, interface.name);
	}
	reply_u8(reply, RDMA_NLDEV_ATTR_PORT_STATE, attr.state);
	reply_u8(reply, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, attr.phys_state);
}

static int get_ports(const struct nldev_request *request, struct reply *reply)
{
	if (!request->adapter || !(request->port || nldev_is_dump(request)))
		return nldev_refuse_lack(request, "the index of a device or its port");
	faults_catch_up();
	for (unsigned int i = 0; i < request->adapter->spec.ports; i++) {
		if (nldev_is_dump(request) || request->port == &request->adapter->ports[i])
			describe_port(request, &request->adapter->ports[i], reply);
	}
	return 0;
}

/* Every network namespace sees the adapters, and a child gets its own copy of registered pages. */
static int get_system(const struct nldev_request *request, struct reply *reply)
{
	nldev_begin(request, NULL, reply);
	reply_u8(reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
	reply_u8(reply, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
	return 0;
}

/* For numbers as small as ours, glibc's encoding is Linux's. */
static void describe_character_device(const struct nldev_request *request, const char *name,
				      dev_t number, uint32_t abi, struct reply *reply)
{
	nldev_begin(request, NULL, reply);
	reply_u64(reply, RDMA_NLDEV_ATTR_CHARDEV, number);
	reply_u64(reply, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi);
	reply_string(reply, RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
}

static int get_character_device(const struct nldev_request *request, struct reply *reply)
{
	const struct fabric_adapter *adapter = request->adapter;
	const struct hca_identity *identity;
	char name[] = "uverbs0";

	if (!request->attributes[RDMA_NLDEV_ATTR_CHARDEV_TYPE].value)
		return nldev_refuse_lack(request, "the type of character device");
	if (has_string(request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "rdma_cm") && !adapter) {
		describe_character_device(request, "rdma_cm", makedev(RDMA_CM_MAJOR, RDMA_CM_MINOR),
					  CM_ABI_VERSION, reply);
		return 0;
	}
	if (!has_string(request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs") || !adapter)
		return -ENOENT;
	identity = &hca_model(adapter->spec.model)->identity;
	name[strlen("uverbs")] += adapter->index;
	describe_character_device(request, name,
				  makedev(UVERBS_MAJOR, UVERBS_FIRST_MINOR + adapter->index),
				  identity->driver_abi, reply);
	/* libibverbs puts the driver's id before the modalias, by which our providers match. */
	if (sysfs_is_for_stock_provider(adapter))
		reply_u32(reply, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, identity->driver_id);
	return 0;
}

/* A request for the counters' status gets their indexes instead of their values. */
static int get_counters(const struct nldev_request *request, struct reply *reply)
{
	struct hw_counter counter;
	size_t table;

	if (!request->port)
		return nldev_refuse_lack(request, "the index of a device or its port");
	nldev_begin(request, request->adapter, reply);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, request->port->number);
	table = reply_begin_nest(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
	for (unsigned int i = 0; port_hw_counter(request->port, i, &counter); i++) {
		const size_t entry = reply_begin_nest(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);

		reply_string(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter.name);
		if (command_of(request) == COMMAND_STAT_GET_STATUS)
			reply_u32(reply, ATTRIBUTE_COUNTER_INDEX, i);
		else
			reply_u64(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, counter.value);
		reply_end_nest(reply, entry);
	}
	reply_end_nest(reply, table);
	return 0;
}

/* No QP has counters of its own, since binding one is a change. */
static int get_statistics(const struct nldev_request *request, struct reply *reply)
{
	uint32_t kind = 0;

	if (!nldev_get_u32(request, RDMA_NLDEV_ATTR_STAT_RES, &kind) && !nldev_is_dump(request))
		return get_counters(request, reply);
	if (kind == RDMA_NLDEV_ATTR_RES_MR)
		return nldev_list_resources(request, reply);
	if (kind != RDMA_NLDEV_ATTR_RES_QP || !request->adapter)
		return nldev_refuse_lack(request,
					 "a device's index, or a kind of resource with counters");
	if (nldev_is_dump(request))
		return 0;
	if (request->attributes[RDMA_NLDEV_ATTR_STAT_COUNTER_ID].value)
		return -ENOENT;
	if (!request->port)
		return nldev_refuse_lack(request, "a port's index");
	nldev_begin(request, request->adapter, reply);
	reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, request->port->number);
	reply_u32(reply, RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE);
	return 0;
}

static int get_raw(const struct nldev_request *request, struct reply *reply)
{
	(void)reply;
	return diag_refuse(EOPNOTSUPP, RULE_UNSUPPORTED,
			   "RDMA netlink's command %u asks for the firmware's own record of a "
			   "resource, and there is no firmware; ask without --raw",
			   command_of(request));
}

#define CHOOSE_ADAPTERS "choose the adapters with --hca"
#define READ_PORT_COUNTERS "read the port's counters with `rdma statistic show`"

static const struct command {
	int (*answer)(const struct nldev_request *request, struct reply *reply);
	bool can_dump;
	const char *change, *advice; /* instead, of one that is refused */
} commands[] = {
	[RDMA_NLDEV_CMD_GET] = { .answer = get_adapters, .can_dump = true },
	[RDMA_NLDEV_CMD_PORT_GET] = { .answer = get_ports, .can_dump = true },
	[RDMA_NLDEV_CMD_SYS_GET] = { .answer = get_system },
	[RDMA_NLDEV_CMD_GET_CHARDEV] = { .answer = get_character_device },
	[RDMA_NLDEV_CMD_RES_GET] = { .answer = get_summaries, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_QP_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_CM_ID_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_CQ_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_MR_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_PD_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_CTX_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_SRQ_GET] = { .answer = nldev_list_resources, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_QP_GET_RAW] = { .answer = get_raw, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_CQ_GET_RAW] = { .answer = get_raw, .can_dump = true },
	[RDMA_NLDEV_CMD_RES_MR_GET_RAW] = { .answer = get_raw, .can_dump = true },
	[RDMA_NLDEV_CMD_STAT_GET] = { .answer = get_statistics, .can_dump = true },
	[COMMAND_STAT_GET_STATUS] = { .answer = get_counters },
	[RDMA_NLDEV_CMD_SET] = { .change = "rename, move or tune an adapter",
				 .advice = CHOOSE_ADAPTERS },
	[RDMA_NLDEV_CMD_NEWLINK] = { .change = "add a link", .advice = CHOOSE_ADAPTERS },
	[RDMA_NLDEV_CMD_DELLINK] = { .change = "delete a link",
				     .advice = "take it down with `softhca fault`" },
	[COMMAND_NEWDEV] = { .change = "add a device", .advice = CHOOSE_ADAPTERS },
	[COMMAND_DELDEV] = { .change = "delete a device", .advice = CHOOSE_ADAPTERS },
	[RDMA_NLDEV_CMD_SYS_SET] = { .change = "change the system's settings",
				     .advice = "give each namespace a --host of its own" },
	[RDMA_NLDEV_CMD_STAT_SET] = { .change = "bind or enable a counter",
				      .advice = READ_PORT_COUNTERS },
	[RDMA_NLDEV_CMD_STAT_DEL] = { .change = "unbind a counter", .advice = READ_PORT_COUNTERS },
};

/* As Linux does, it passes over unknown attributes, and stops at one that does not fit. */
static void read_attributes(struct nldev_request *request, const uint8_t *bytes, size_t length)
{
	struct nlattr head;

	for (size_t at = 0; at + sizeof(head) <= length; at += NLA_ALIGN(head.nla_len)) {
		memcpy(&head, bytes + at, sizeof(head));
		if (head.nla_len < sizeof(head) || head.nla_len > length - at)
			break;
		if ((head.nla_type & NLA_TYPE_MASK) < RDMA_NLDEV_ATTR_MAX)
			request->attributes[head.nla_type & NLA_TYPE_MASK] =
				(struct nldev_attribute){ bytes + at + sizeof(head),
							  head.nla_len - sizeof(head) };
	}
}

static int find_subject(struct nldev_request *request)
{
	uint32_t index, port;

	if (!nldev_get_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, &index))
		return 0;
	if (index >= request->host->adapter_count)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "RDMA netlink's command %u names device index %u, and the "
				   "highest of host %u is %u; see `rdma dev`",
				   command_of(request), index, request->host->number,
				   request->host->adapter_count - 1);
	request->adapter = &request->host->adapters[index];
	if (!nldev_get_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, &port))
		return 0;
	if (port < 1 || port > request->adapter->spec.ports)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "RDMA netlink's command %u names port %u, which %s lacks; see "
				   "`rdma link`",
				   command_of(request), port, request->adapter->name);
	request->port = &request->adapter->ports[port - 1];
	return 0;
}

static int check_command(const struct nldev_request *request)
{
	const unsigned int client = RDMA_NL_GET_CLIENT(request->header.nlmsg_type);
	const unsigned int number = command_of(request);
	const struct command *command = &commands[number < ARRAY_SIZE(commands) ? number : 0];

	if (client != RDMA_NL_NLDEV || !(command->answer || command->change))
		return diag_refuse(
			EINVAL, RULE_UNSUPPORTED,
			"RDMA netlink has no command %u of client %u here; only the "
			"requests about devices, links, resources and counters are answered",
			number, client);
	/* What Linux tells an ordinary user. */
	if (command->change)
		return diag_refuse(
			EPERM, RULE_UNSUPPORTED,
			"a request to %s was refused, as RDMA netlink only reads here; %s",
			command->change, command->advice);
	if (nldev_is_dump(request) && !command->can_dump)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "RDMA netlink's command %u has no dump; leave out NLM_F_DUMP",
				   number);
	return 0;
}

static void answer_message(struct nldev_request *request, struct reply *reply)
{
	const struct nlmsghdr *header = &request->header;
	const bool is_command =
		(header->nlmsg_flags & NLM_F_REQUEST) && header->nlmsg_type >= NLMSG_MIN_TYPE;
	int error = is_command ? check_command(request) : 0;

	if (is_command && !error) {
		error = find_subject(request)
				?: commands[command_of(request)].answer(request, reply);
		/* A dump's own end carries its error, and is all the acknowledgement that it gets.
		 */
		if (nldev_is_dump(request)) {
			reply_begin(reply, NLMSG_DONE, NLM_F_MULTI, header->nlmsg_seq);
			reply_append(reply, &error, sizeof(error));
			return;
		}
	}
	if (error || (header->nlmsg_flags & NLM_F_ACK)) {
		reply_begin(reply, NLMSG_ERROR, NLM_F_CAPPED, header->nlmsg_seq);
		reply_append(reply, &(struct nlmsgerr){ error, *header }, sizeof(struct nlmsgerr));
	}
}

void nldev_answer(const struct fabric_host *host, const uint8_t *bytes, size_t length,
		  struct reply *reply)
{
	for (size_t at = 0; at + NLMSG_HDRLEN <= length && !reply->is_out_of_memory;) {
		struct nldev_request request = { .host = host };
		size_t size;

		memcpy(&request.header, bytes + at, sizeof(request.header));
		size = request.header.nlmsg_len;
		if (size < NLMSG_HDRLEN || size > length - at) {
			diag_report(RULE_BAD_COMMAND,
				    "an RDMA netlink message of %zu bytes has an nlmsg_len of %zu, "
				    "so it gets no answer; correct the length",
				    length - at, size);
			return;
		}
		read_attributes(&request, bytes + at + NLMSG_HDRLEN, size - NLMSG_HDRLEN);
		answer_message(&request, reply);
		at += NLMSG_ALIGN(size);
	}
}
