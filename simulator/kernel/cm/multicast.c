// SPDX-License-Identifier: MIT
/* Maps multicast addresses to groups. All processes agree on them without sharing anything. */
#include "simulator/kernel/cm/multicast.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/observe/report/memcheck.h"

enum {
	LINK_SCOPE_GROUP = 0xff12,
	/* The second 16 bits of a group's GID say where it came from. */
	SIGNATURE_IPV4 = 0x401b,
	SIGNATURE_IPV6 = 0x601b,
	SIGNATURE_ASSIGNED = 0xa01b,
	SIGNATURE_UDP_BYTE = 0x01,
	MULTICAST_LIDS = 0xffff - MULTICAST_LID_BASE,
};

static struct handles groups;

/* RFC 4391 gives the mapping of IP groups. */
static struct in6_addr infiniband_group(const struct cm_id *id, const union endpoint *address)
{
	const struct in6_addr given = endpoint_address(address);
	struct in6_addr gid = { .s6_addr16 = { htons(LINK_SCOPE_GROUP), 0, htons(DEFAULT_PKEY) } };

	if (endpoint_is_wildcard(address)) {
		gid.s6_addr16[1] = htons(SIGNATURE_ASSIGNED);
		gid.s6_addr32[2] = htonl(process_self);
		gid.s6_addr32[3] = cm_random();
		return gid;
	}
	if (address->family == AF_IB || given.s6_addr16[1] == htons(SIGNATURE_ASSIGNED))
		return given;
	if (address->family == AF_INET) {
		gid.s6_addr16[1] = htons(SIGNATURE_IPV4);
		gid.s6_addr32[3] = given.s6_addr32[3] & htonl(0x0fffffff);
	} else {
		gid.s6_addr16[1] = htons(SIGNATURE_IPV6);
		memcpy(&gid.s6_addr[6], &given.s6_addr[6], sizeof(gid) - 6);
	}
	if (id->port_space == RDMA_PS_UDP)
		gid.s6_addr[3] = SIGNATURE_UDP_BYTE;
	return gid;
}

/* Groups may share a LID, since receivers also look at the GID. */
static uint16_t group_lid(const union ibv_gid *gid)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < sizeof(gid->raw); i++)
		hash = (hash * 257 + gid->raw[i]) % MULTICAST_LIDS;
	return MULTICAST_LID_BASE + hash;
}

static int check_join(const struct cm_id *id, const union endpoint *address)
{
	if (!id->port || (id->state != CM_BOUND && id->state != CM_ADDRESS_RESOLVED))
		return id_refuse_state(
			id, "rdma_join_multicast",
			"first bind it to an adapter's address, or resolve the group's");
	if (id->qp_type != IBV_QPT_UD)
		return diag_refuse(
			EINVAL, RULE_CONNECTION,
			"rdma_join_multicast on an id that is not of type UD; create it in "
			"RDMA_PS_UDP");
	if (id_is_iwarp(id))
		return diag_refuse(ENOSYS, RULE_UNSUPPORTED,
				   "rdma_join_multicast on %s; iWARP has no multicast",
				   port_adapter(id->port)->name);
	if (id->port->link == LINK_INFINIBAND && endpoint_is_wildcard(address))
		return 0;
	if (!endpoint_is_multicast(address))
		return diag_refuse(
			EINVAL, RULE_CONNECTION,
			"rdma_join_multicast of %s, which is no multicast address; use one "
			"in 224.0.0.0/4 or ff00::/8",
			ENDPOINT_TEXT(address));
	if (id->port->link == LINK_ROCE && address->family != AF_INET)
		return diag_refuse(EOPNOTSUPP, RULE_UNSUPPORTED,
				   "rdma_join_multicast of %s; RoCE v2 has only IPv4 groups",
				   ENDPOINT_TEXT(address));
	return 0;
}

static struct rdma_ucm_ud_param describe_group(const struct cm_id *id,
					       const union endpoint *address)
{
	const bool roce = id->port->link == LINK_ROCE;
	const struct in6_addr name =
		roce ? endpoint_address(address) : infiniband_group(id, address);
	const union ibv_gid source = gid_for(id->port, roce ? address : &id->source);
	struct ib_user_path_rec path;
	union ibv_gid gid;

	memcpy(&gid, &name, sizeof(gid));
	path = path_to(id, &gid, roce ? 0 : group_lid(&gid));
	memcpy(path.sgid, &source, sizeof(path.sgid));
	return (struct rdma_ucm_ud_param){ .qp_num = MULTICAST_QPN,
					   .qkey = datagram_qkey(id),
					   .ah_attr = path_address_vector(id->port, &path) };
}

int multicast_join(struct cm_id *id, const union endpoint *address, uint64_t uid,
		   struct cm_group **group)
{
	struct cm_event event = event_for(id, EVENT_MULTICAST_JOIN, 0);
	int number, error = check_join(id, address);

	if (error)
		return error;
	event.group = malloc(sizeof(*event.group));
	number = event.group ? handle_add(&groups, event.group) : refuse_no_memory();
	if (number < 0) {
		free(event.group);
		return -ENOMEM;
	}
	*event.group = (struct cm_group){ .id = id, .number = number };
	LIST_INSERT_HEAD(&id->groups, event.group, link);
	event.reply.uid = event.group->uid = uid;
	event.reply.id = number;
	event.reply.param.ud = describe_group(id, address);
	error = event_post(&event);
	if (error)
		multicast_leave(event.group);
	else
		*group = event.group;
	return error;
}

struct cm_group *group_by_number(uint32_t number)
{
	return handle_object(&groups, number);
}

void multicast_leave(struct cm_group *group)
{
	events_discard(group->id, group);
	LIST_REMOVE(group, link);
	handle_remove(&groups, group->number);
	free(group);
}

void multicast_leave_all(struct cm_id *id)
{
	struct cm_group *next;

	for (struct cm_group *group = LIST_FIRST(&id->groups); group; group = next) {
		next = LIST_NEXT(group, link);
		multicast_leave(group);
	}
}

void multicast_after_fork(void)
{
	abandon(groups.objects);
	groups = (struct handles){ 0 };
}
