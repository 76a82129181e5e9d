// SPDX-License-Identifier: MIT
/* Multicast groups. A group is no more than its members, which the fabric lists by their GID. */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/list.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/link/roce/roce.h"

/* Ethernet has no LIDs, so its groups all have LID 0, which keeps them apart from InfiniBand's. */
struct group {
	union ibv_gid gid;
	uint16_t lid;
};

struct member {
	struct group group;
	uint32_t qpn;
	uint16_t port;	    /* port_index() */
	uint16_t given_lid; /* Linux wants it again to detach, on Ethernet too */
};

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

static _Atomic fabric_ref *bucket_of(const union ibv_gid *gid)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < sizeof(gid->raw); i++)
		hash = hash * 33 + gid->raw[i];
	return &fabric->group_members[hash % GROUP_BUCKETS];
}

static struct group group_for(const struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return (struct group){ *gid, qp->context->adapter->spec.link == LINK_INFINIBAND ? lid : 0 };
}

/* Returns the member's process, or 0 if the entry holds no member of that group. */
static process_id read_member(const struct list_entry *entry, const struct group *group,
			      struct member *member)
{
	const process_id owner = list_read(entry, member, sizeof(*member));

	if (!owner || member->group.lid != group->lid ||
	    memcmp(member->group.gid.raw, group->gid.raw, sizeof(group->gid.raw)) != 0)
		return 0;
	return owner;
}

/* Counts up to that entry, or all for NULL. */
static int count_members(const struct group *group, const struct list_entry *end)
{
	struct member member;
	int count = 0;

	FOR_EACH_LIST_ENTRY(entry, bucket_of(&group->gid)) {
		if (entry == end)
			break;
		count += read_member(entry, group, &member) != 0;
	}
	return count;
}

static unsigned int count_groups(void)
{
	struct member member;
	unsigned int count = 0;

	for (unsigned int i = 0; i < GROUP_BUCKETS; i++) {
		FOR_EACH_LIST_ENTRY(entry, &fabric->group_members[i])
			count += list_read(entry, &member, sizeof(member)) &&
				 !count_members(&member.group, entry);
	}
	return count;
}

static bool is_qp(const struct member *member, const struct qp *qp)
{
	return member->qpn == qp->state->number &&
	       port_adapter(fabric_port(member->port)) == qp->context->adapter;
}

static struct list_entry *find_member(const struct group *group, const struct qp *qp)
{
	struct member member;

	FOR_EACH_LIST_ENTRY(entry, bucket_of(&group->gid)) {
		if (read_member(entry, group, &member) == process_self && is_qp(&member, qp))
			return entry;
	}
	return NULL;
}

static void leave(struct qp *qp, struct list_entry *entry)
{
	list_release(entry);
	fabric->group_joins--;
	qp->groups--;
}

/* It counts after joining, so that two who come at once cannot both take the last place. */
static int join(struct qp *qp, struct group group, uint16_t lid)
{
	const unsigned int port = qp->state->attr.port_num ? qp->state->attr.port_num : 1;
	const int most = MIN(qp->type->limits.max_mcast_qp_attach, GROUP_MAX_MEMBERS);
	const struct member member = { group, qp->state->number,
				       port_index(&qp->context->adapter->ports[port - 1]), lid };
	struct list_entry *entry;
	uint64_t joins;
	int members;

	if (find_member(&group, qp))
		return 0;
	entry = list_add(bucket_of(&group.gid), &member, sizeof(member));
	if (!entry)
		return -ENOMEM;
	qp->groups++;
	joins = ++fabric->group_joins;
	members = count_members(&group, NULL);
	if (members <= most &&
	    (members > 1 || joins <= FABRIC_MAX_GROUPS || count_groups() <= FABRIC_MAX_GROUPS))
		return 0;
	leave(qp, entry);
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
	error = join(qp, group_for(qp, gid, lid), lid);
	if (error)
		roce_leave_unused();
	return error;
}

int group_detach(struct qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const struct group group = group_for(qp, gid, lid);
	struct list_entry *entry = find_member(&group, qp);
	char name[INET6_ADDRSTRLEN];
	struct member member;

	if (entry && read_member(entry, &group, &member) && member.given_lid == lid) {
		leave(qp, entry);
		roce_leave_unused();
		return 0;
	}
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "QP %#x is not attached to GID %s with LID %#x; detach with what it was "
			   "attached with",
			   qp->state->number, inet_ntop(AF_INET6, gid, name, sizeof(name)), lid);
}

void group_detach_all(struct qp *qp)
{
	struct member member;

	if (!qp->groups)
		return;
	for (unsigned int i = 0; i < GROUP_BUCKETS; i++) {
		FOR_EACH_LIST_ENTRY(entry, &fabric->group_members[i]) {
			if (list_read(entry, &member, sizeof(member)) == process_self &&
			    is_qp(&member, qp))
				leave(qp, entry);
		}
	}
	roce_leave_unused();
}

unsigned int group_own_members(const struct fabric_port *port, const union ibv_gid *gid,
			       uint32_t qpns[GROUP_MAX_MEMBERS])
{
	const struct group group = { .gid = *gid };
	struct member member;
	unsigned int count = 0;

	FOR_EACH_LIST_ENTRY(entry, bucket_of(gid)) {
		if (count < GROUP_MAX_MEMBERS &&
		    read_member(entry, &group, &member) == process_self &&
		    member.port == port_index(port))
			qpns[count++] = member.qpn;
	}
	return count;
}

unsigned int group_processes(const union ibv_gid *gid, process_id processes[GROUP_MAX_MEMBERS])
{
	struct member member;
	unsigned int count = 0;

	FOR_EACH_LIST_ENTRY(entry, bucket_of(gid)) {
		const process_id owner = list_read(entry, &member, sizeof(member));

		if (owner && count < GROUP_MAX_MEMBERS &&
		    !memcmp(member.group.gid.raw, gid->raw, sizeof(gid->raw)))
			processes[count++] = owner;
	}
	return count;
}

void multicast_deliver(const struct fabric_port *source, const struct ibv_ah_attr *path,
		       const struct message *message, struct reply *reply)
{
	const struct group group = { path->grh.dgid,
				     source->link == LINK_INFINIBAND ? path->dlid : 0 };
	struct member member;

	if (!path->is_global) {
		reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "multicast LID %#x needs a GRH; set is_global and the group's GID",
			     path->dlid);
		return;
	}
	FOR_EACH_LIST_ENTRY(entry, bucket_of(&group.gid)) {
		struct fabric_port *port =
			read_member(entry, &group, &member) ? fabric_port(member.port) : NULL;

		if (!port || !port->up ||
		    (message->spares_sender && port == source &&
		     member.qpn == message->source_qpn) ||
		    fault_loses_packet(source, port))
			continue;
		datagram_deliver(port, member.qpn, message, reply);
		if (reply->verdict == LOCAL_MEMORY_GONE)
			return;
	}
	/* What one member misses is no concern of the sender's. */
	reply->verdict = ACCEPTED;
}
