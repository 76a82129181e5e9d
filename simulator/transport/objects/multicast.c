// SPDX-License-Identifier: MIT
/*
 * Multicast groups, in the fabric. Senders read them without a lock: a member's owner is written
 * last, and a member whose process has died is as good as a free entry.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/internal.h"

static bool gid_is_multicast(const union ibv_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return IN6_IS_ADDR_MULTICAST(&address) ||
	       (IN6_IS_ADDR_V4MAPPED(&address) && IN_MULTICAST(ntohl(address.s6_addr32[3])));
}

bool is_multicast(const struct fabric_port *port, const struct ibv_ah_attr *path)
{
	if (port->link == LINK_INFINIBAND)
		return path->dlid >= MULTICAST_LID_BASE;
	return gid_is_multicast(&path->grh.dgid);
}

static bool is_live(const struct group_member *member)
{
	const process_id owner = member->owner;

	return owner && process_is_alive(owner);
}

/* Ethernet has no LIDs, so its groups all have LID 0, which keeps them apart from InfiniBand's. */
static struct fabric_group *find_group(const union ibv_gid *gid, uint16_t lid)
{
	for (uint32_t i = 0; i < fabric->group_count; i++) {
		struct fabric_group *group = &fabric->groups[i];

		if (group->lid == lid && !memcmp(group->gid.raw, gid->raw, sizeof(gid->raw)))
			return group;
	}
	return NULL;
}

static uint16_t group_lid(const struct qp *qp, uint16_t lid)
{
	return qp->context->adapter->spec.link == LINK_INFINIBAND ? lid : 0;
}

static bool is_empty(const struct fabric_group *group)
{
	for (unsigned int i = 0; i < GROUP_MAX_MEMBERS; i++) {
		if (is_live(&group->members[i]))
			return false;
	}
	return true;
}

static struct fabric_group *new_group(const union ibv_gid *gid, uint16_t lid)
{
	struct fabric_group *group = fabric->groups, *end = group + fabric->group_count;

	while (group < end && !is_empty(group))
		group++;
	if (group == end) {
		if (fabric->group_count == FABRIC_MAX_GROUPS ||
		    fabric_reserve(group, sizeof(*group)))
			return NULL;
		fabric->group_count++;
	}
	group->gid = *gid;
	group->lid = lid;
	return group;
}

static struct group_member *find_member(struct fabric_group *group, const struct qp *qp)
{
	for (unsigned int i = 0; group && i < GROUP_MAX_MEMBERS; i++) {
		struct group_member *member = &group->members[i];

		if (member->owner == process_self && member->qpn == qp->state->number &&
		    port_adapter(fabric_port(member->port)) == qp->context->adapter)
			return member;
	}
	return NULL;
}

static int join(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const unsigned int port = qp->state->attr.port_num ? qp->state->attr.port_num : 1;
	const int most = qp->type->limits.max_mcast_qp_attach;
	struct fabric_group *group = find_group(gid, lid);

	if (find_member(group, qp))
		return 0;
	if (!group)
		group = new_group(gid, lid);
	if (!group && fabric->group_count < FABRIC_MAX_GROUPS)
		return -ENOMEM; /* fabric_reserve() has said why */
	for (int i = 0; group && i < most && i < GROUP_MAX_MEMBERS; i++) {
		struct group_member *member = &group->members[i];

		if (is_live(member))
			continue;
		member->qpn = qp->state->number;
		member->port = port_index(&qp->context->adapter->ports[port - 1]);
		member->owner = process_self;
		qp->groups++;
		return 0;
	}
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "the fabric holds %d multicast groups of %d QPs each; detach some first",
			   FABRIC_MAX_GROUPS, most);
}

int group_attach(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const bool has_lids = qp->context->adapter->spec.link == LINK_INFINIBAND;
	char name[INET6_ADDRSTRLEN];
	int error;

	if (qp->state->type != IBV_QPT_UD || !gid_is_multicast(gid) ||
	    (has_lids && (lid < MULTICAST_LID_BASE || lid == UINT16_MAX)))
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"%s QP %#x cannot join GID %s with LID %#x; use a UD QP, a multicast "
			"GID, and on InfiniBand a LID from 0xc000 to 0xfffe",
			qp_type_name(qp->state->type), qp->state->number,
			inet_ntop(AF_INET6, gid, name, sizeof(name)), lid);
	error = roce_join(qp, gid);
	if (error)
		return error;
	fabric_lock_mutex();
	error = join(qp, gid, group_lid(qp, lid));
	fabric_unlock_mutex();
	if (error)
		roce_leave_unused();
	return error;
}

static bool leave(struct qp *qp, struct fabric_group *group)
{
	struct group_member *member = find_member(group, qp);

	if (member) {
		member->owner = 0;
		qp->groups--;
	}
	return member;
}

int group_detach(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	char name[INET6_ADDRSTRLEN];
	bool left;

	fabric_lock_mutex();
	left = leave(qp, find_group(gid, group_lid(qp, lid)));
	fabric_unlock_mutex();
	roce_leave_unused();
	if (left)
		return 0;
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "QP %#x is not attached to GID %s with LID %#x; detach with what it was "
			   "attached with",
			   qp->state->number, inet_ntop(AF_INET6, gid, name, sizeof(name)), lid);
}

void group_detach_all(struct qp *qp)
{
	if (!qp->groups)
		return;
	fabric_lock_mutex();
	for (uint32_t i = 0; i < fabric->group_count; i++)
		leave(qp, &fabric->groups[i]);
	fabric_unlock_mutex();
	roce_leave_unused();
}

unsigned int group_own_members(const struct fabric_port *port, const union ibv_gid *gid,
			       uint32_t qpns[GROUP_MAX_MEMBERS])
{
	const struct fabric_group *group = find_group(gid, 0);
	unsigned int count = 0;

	for (unsigned int i = 0; group && i < GROUP_MAX_MEMBERS; i++) {
		const struct group_member *member = &group->members[i];

		if (member->owner == process_self && member->port == port_index(port))
			qpns[count++] = member->qpn;
	}
	return count;
}

unsigned int group_processes(const union ibv_gid *gid, process_id processes[GROUP_MAX_MEMBERS])
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < fabric->group_count; i++) {
		const struct fabric_group *group = &fabric->groups[i];

		for (unsigned int k = 0; k < GROUP_MAX_MEMBERS && count < GROUP_MAX_MEMBERS; k++) {
			if (!memcmp(&group->gid, gid, sizeof(*gid)) && is_live(&group->members[k]))
				processes[count++] = group->members[k].owner;
		}
	}
	return count;
}

void multicast_deliver(const struct fabric_port *source, const struct ibv_ah_attr *path,
		       const struct message *message, struct reply *reply)
{
	const struct fabric_group *group =
		path->is_global ? find_group(&path->grh.dgid,
					     source->link == LINK_INFINIBAND ? path->dlid : 0)
				: NULL;

	for (unsigned int i = 0; group && i < GROUP_MAX_MEMBERS; i++) {
		const struct group_member *member = &group->members[i];
		struct fabric_port *port = is_live(member) ? fabric_port(member->port) : NULL;

		if (!port || !port->up ||
		    (message->spares_sender && port == source &&
		     member->qpn == message->source_qpn) ||
		    fault_loses_packet(source, port))
			continue;
		datagram_deliver(port, member->qpn, message, reply);
		if (reply->verdict == LOCAL_MEMORY_GONE)
			return;
	}
	/* What one member misses is no concern of the sender's. */
	reply->verdict = ACCEPTED;
	if (!path->is_global)
		reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "multicast LID %#x needs a GRH; set is_global and the group's GID",
			     path->dlid);
}
