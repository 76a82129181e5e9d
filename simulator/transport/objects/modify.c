// SPDX-License-Identifier: MIT
/* The QP state machine of InfiniBand and RoCE: which attributes each transition takes. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/link/roce/roce.h"
#include "simulator/transport/objects/path.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/qp_type.h"

/* Attributes that only some transports have. */
enum {
	DATAGRAM = IBV_QP_QKEY,
	CONNECTED = IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		    IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
	RELIABLE_RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RELIABLE_REQUESTER = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	RELIABLE = RELIABLE_RESPONDER | RELIABLE_REQUESTER | IBV_QP_TIMEOUT,

	AT_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS,
	WHILE_SENDING = IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH |
			IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER,
};

/* For a transport that had every attribute. Later states may also go to RESET or ERR, with none. */
static const struct transition transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, AT_INIT, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, AT_INIT },
	{ IBV_QPS_INIT, IBV_QPS_RTR,
	  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | RELIABLE_RESPONDER,
	  IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	{ IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | RELIABLE_REQUESTER,
	  WHILE_SENDING },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, WHILE_SENDING },
	{ IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_RTS, 0, WHILE_SENDING },
	{ IBV_QPS_SQD, IBV_QPS_SQD, 0,
	  AT_INIT | IBV_QP_AV | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | RELIABLE },
	{ IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS },
};

static const char *const attribute_names[] = {
	"STATE",
	"CUR_STATE",
	"EN_SQD_ASYNC_NOTIFY",
	"ACCESS_FLAGS",
	"PKEY_INDEX",
	"PORT",
	"QKEY",
	"AV",
	"PATH_MTU",
	"TIMEOUT",
	"RETRY_CNT",
	"RNR_RETRY",
	"RQ_PSN",
	"MAX_QP_RD_ATOMIC",
	"ALT_PATH",
	"MIN_RNR_TIMER",
	"SQ_PSN",
	"MAX_DEST_RD_ATOMIC",
	"PATH_MIG_STATE",
	"CAP",
	"DEST_QPN",
};

struct change {
	struct qp *qp;
	struct ibv_qp_attr *attr; /* a copy, which becomes what the adapter is given */
	unsigned int mask;
	enum ibv_qp_state from, to;
};

#define refuse(change, format, ...)                                                                \
	diag_refuse(EINVAL, RULE_BAD_QP_ATTR, "%s %s QP %#x cannot go from %s to %s: " format,     \
		    (change)->qp->context->adapter->name, qp_type_name((change)->qp->state->type), \
		    (change)->qp->state->number, qp_state_name((change)->from),                    \
		    qp_state_name((change)->to), ##__VA_ARGS__)

static unsigned int foreign_attributes(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_UD:
		return CONNECTED | RELIABLE;
	case IBV_QPT_RAW_PACKET:
		return DATAGRAM | CONNECTED | RELIABLE | IBV_QP_PKEY_INDEX | IBV_QP_SQ_PSN;
	case IBV_QPT_UC:
		return DATAGRAM | RELIABLE;
	default:
		return DATAGRAM;
	}
}

static bool find_own_rule(const struct change *change, const struct state_machine *states,
			  struct transition *rule)
{
	for (size_t i = 0; i < states->count; i++) {
		if (states->transitions[i].from == change->from &&
		    states->transitions[i].to == change->to) {
			*rule = states->transitions[i];
			rule->required |= IBV_QP_STATE;
			return true;
		}
	}
	return false;
}

static bool find_rule(const struct change *change, struct transition *rule)
{
	const enum ibv_qp_type type = change->qp->state->type;
	const struct state_machine *states = qp_type_of(change->qp->state)->states;

	*rule = (struct transition){ change->from, change->to, states ? IBV_QP_STATE : 0, 0 };
	if ((change->to == IBV_QPS_RESET || change->to == IBV_QPS_ERR) &&
	    (!states || states->can_stop))
		return change->from != IBV_QPS_RESET || change->to == IBV_QPS_RESET;
	if (states)
		return find_own_rule(change, states, rule);
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++) {
		if (transitions[i].from != change->from || transitions[i].to != change->to)
			continue;
		rule->required = transitions[i].required & ~foreign_attributes(type);
		rule->optional = transitions[i].optional & ~foreign_attributes(type);
		/* Linux lets each half of XRC be given the other's attributes, and ignores them. */
		if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV) {
			rule->optional |= rule->required;
			rule->required &= type == IBV_QPT_XRC_SEND ? ~RELIABLE_RESPONDER
								   : ~RELIABLE_REQUESTER;
		}
		if (change->to == IBV_QPS_SQD && !qp_type_of(change->qp->state)->reliable)
			rule->optional &= ~IBV_QP_PORT;
		return true;
	}
	return false;
}

static const char *name_attributes(unsigned int mask, char *text, size_t size)
{
	size_t length = 0;

	for (unsigned int bit = 0; bit < 32 && length < size; bit++) {
		const char *separator = length ? " | " : "";

		if (!(mask & 1U << bit))
			continue;
		if (bit < ARRAY_SIZE(attribute_names))
			length += snprintf(text + length, size - length, "%sIBV_QP_%s", separator,
					   attribute_names[bit]);
		else
			length += snprintf(text + length, size - length, "%s%#x", separator,
					   1U << bit);
	}
	return text;
}

static int check_mask(const struct change *change)
{
	const struct state_machine *states = qp_type_of(change->qp->state)->states;
	struct transition rule;
	unsigned int missing, extra;
	char names[400];

	if (!find_rule(change, &rule))
		return refuse(change, "there is no such transition; %s",
			      states ? states->sequence
				     : "go through RESET, INIT, RTR and RTS in that order");
	missing = rule.required & ~change->mask;
	extra = change->mask & ~(rule.required | rule.optional | IBV_QP_STATE);
	if (missing)
		return refuse(change, "the mask lacks %s; add that",
			      name_attributes(missing, names, sizeof(names)));
	if (extra)
		return refuse(change,
			      "the mask has %s, which this transition does not take; remove that",
			      name_attributes(extra, names, sizeof(names)));
	/* The driver believes the claim, and the adapter then refuses that state's command. */
	if ((change->mask & IBV_QP_CUR_STATE) && change->attr->cur_qp_state != change->from)
		return refuse(change,
			      "cur_qp_state says %s; correct it, or leave out IBV_QP_CUR_STATE",
			      qp_state_name(change->attr->cur_qp_state));
	return 0;
}

static bool is_port(const struct qp *qp, unsigned int number)
{
	return adapter_has_port(qp->context->adapter, number);
}

static int check_path(const struct change *change, const char *name, const struct ibv_ah_attr *path,
		      unsigned int port_number)
{
	const struct fabric_port *port;
	union ibv_gid gid;

	if (!is_port(change->qp, path->port_num))
		return refuse(change, "%s.port_num is %u; use 1%s", name, path->port_num,
			      is_port(change->qp, 2) ? " or 2" : "");
	if (path->port_num != port_number)
		return refuse(change,
			      "%s.port_num is %u, but the path's port is %u; make them equal", name,
			      path->port_num, port_number);
	port = &change->qp->context->adapter->ports[port_number - 1];
	if (port->link == LINK_ROCE && !path->is_global)
		return refuse(change, "RoCE needs a GRH; set %s.is_global, and the GIDs in %s.grh",
			      name, name);
	/* A path that has been resolved has had its GID looked at. */
	if ((port->link != LINK_ROCE || qp_type_of(change->qp->state)->is_dynamic) &&
	    path->is_global && !port_gid(port, path->grh.sgid_index, &gid))
		return refuse(change,
			      "%s.grh.sgid_index is %u, where the port has no GID; see "
			      "`ibv_devinfo -v`",
			      name, path->grh.sgid_index);
	return 0;
}

static int check_values(const struct change *change)
{
	const struct adapter_type *type = change->qp->type;
	const struct ibv_qp_attr *attr = change->attr;
	/* Only entry 0 of the P_Key table is a partition, but Linux accepts any index. */
	const unsigned int last_pkey = type->port.pkey_tbl_len - 1;
	const struct {
		unsigned int bit;
		const char *name;
		unsigned int value, least, most;
	} ranges[] = {
		{ IBV_QP_PORT, "port_num", attr->port_num, 1,
		  change->qp->context->adapter->spec.ports },
		{ IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, last_pkey },
		{ IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu, IBV_MTU_256, type->port.max_mtu },
		{ IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0,
		  type->limits.max_qp_init_rd_atom },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		  type->limits.max_qp_rd_atom },
		{ IBV_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state, 0, IBV_MIG_ARMED },
		{ IBV_QP_ALT_PATH, "alt_pkey_index", attr->alt_pkey_index, 0, last_pkey },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		if ((change->mask & ranges[i].bit) &&
		    (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
			return refuse(change, "%s is %u; use %u to %u", ranges[i].name,
				      ranges[i].value, ranges[i].least, ranges[i].most);
	}
	return 0;
}

static int check_paths(const struct change *change)
{
	const struct ibv_qp_attr *attr = change->attr;
	int error = 0;

	if (change->mask & IBV_QP_AV)
		error = check_path(change, "ah_attr", &attr->ah_attr,
				   change->mask & IBV_QP_PORT ? attr->port_num
							      : change->qp->state->attr.port_num);
	if (error || !(change->mask & IBV_QP_ALT_PATH))
		return error;
	if (change->qp->context->adapter->spec.link == LINK_ROCE)
		return refuse(change, "Linux has alternate paths only on InfiniBand; leave out "
				      "IBV_QP_ALT_PATH");
	return check_path(change, "alt_ah_attr", &attr->alt_ah_attr, attr->alt_port_num);
}

static uint32_t trim(const struct change *change, unsigned int bit, const char *name,
		     uint32_t value, uint32_t most)
{
	if ((change->mask & bit) && value > most)
		diag_warn(
			RULE_BAD_QP_ATTR,
			"%s QP %#x was given %s %u, of which the adapter keeps only the low bits, "
			"%u; use 0 to %u",
			change->qp->context->adapter->name, change->qp->state->number, name, value,
			value & most, most);
	return value & most;
}

/* No driver checks these. Each shifts them into a narrow field of the adapter's context. */
static void trim_values(const struct change *change)
{
	struct ibv_qp_attr *attr = change->attr;

	attr->timeout = trim(change, IBV_QP_TIMEOUT, "timeout", attr->timeout, 31);
	attr->alt_timeout = trim(change, IBV_QP_ALT_PATH, "alt_timeout", attr->alt_timeout, 31);
	attr->retry_cnt = trim(change, IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 7);
	attr->rnr_retry = trim(change, IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 7);
	attr->min_rnr_timer =
		trim(change, IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 31);
	attr->dest_qp_num =
		trim(change, IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0xffffff);
	attr->ah_attr.sl = trim(change, IBV_QP_AV, "ah_attr.sl", attr->ah_attr.sl, 15);
}

/* The path of a DC QP gives only its own end. */
static bool names_peer(const struct qp *qp, unsigned int mask)
{
	return (mask & IBV_QP_AV) && !qp_type_of(qp->state)->is_dynamic;
}

#define FIELD(bit, name)                                                                         \
	{                                                                                        \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(((struct ibv_qp_attr *)0)->name) \
	}

static void store_attributes(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	static const struct {
		unsigned int bit;
		size_t offset, size;
	} fields[] = {
		FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
		FIELD(IBV_QP_PKEY_INDEX, pkey_index),
		FIELD(IBV_QP_PORT, port_num),
		FIELD(IBV_QP_QKEY, qkey),
		FIELD(IBV_QP_AV, ah_attr),
		FIELD(IBV_QP_PATH_MTU, path_mtu),
		FIELD(IBV_QP_TIMEOUT, timeout),
		FIELD(IBV_QP_RETRY_CNT, retry_cnt),
		FIELD(IBV_QP_RNR_RETRY, rnr_retry),
		FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
		FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
		FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		FIELD(IBV_QP_DEST_QPN, dest_qp_num),
		FIELD(IBV_QP_ALT_PATH, alt_ah_attr),
		FIELD(IBV_QP_ALT_PATH, alt_pkey_index),
		FIELD(IBV_QP_ALT_PATH, alt_port_num),
		FIELD(IBV_QP_ALT_PATH, alt_timeout),
	};
	struct qp_state *state = qp->state;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (mask & fields[i].bit)
			memcpy((char *)&state->attr + fields[i].offset,
			       (const char *)attr + fields[i].offset, fields[i].size);
	}
	state->attr.qp_access_flags &= REMOTE_RIGHTS;
	/* No attribute sets this for a responder with many requesters. */
	if (qp_type_of(state)->is_dynamic && qp_type_of(state)->requester_type)
		state->attr.max_dest_rd_atomic = qp->type->limits.max_qp_rd_atom;
	if (names_peer(qp, mask) &&
	    path_is_routed(&qp->context->adapter->ports[attr->ah_attr.port_num - 1],
			   &attr->ah_attr))
		state->attr.ah_attr.grh.hop_limit = ROUTE_HOP_LIMIT;
	if (state->type == IBV_QPT_UD)
		state->attr.path_mtu =
			port_active_mtu(&qp->context->adapter->ports[state->attr.port_num == 2],
					qp->type->port.active_mtu);
	if (mask & IBV_QP_SQ_PSN)
		qp->psn = state->attr.sq_psn = attr->sq_psn & PSN_MASK;
	if (mask & IBV_QP_RQ_PSN)
		state->responder.expected_psn = attr->rq_psn & PSN_MASK;
}

/* Hardware arms a path by a handshake in the next packets; here there is nothing to wait for. */
static void set_migration(struct qp *qp, enum ibv_mig_state wanted)
{
	struct ibv_qp_attr *attr = &qp->state->attr;

	qp->has_migrated = false;
	if (wanted != IBV_MIG_MIGRATED)
		attr->path_mig_state = attr->alt_port_num ? IBV_MIG_ARMED : IBV_MIG_REARM;
	else if (attr->path_mig_state == IBV_MIG_ARMED)
		qp_migrate(qp);
	else
		attr->path_mig_state = IBV_MIG_MIGRATED;
}

void path_migrate(const struct target *target)
{
	struct ibv_qp_attr *attr = &target->qp->attr;

	attr->ah_attr = attr->alt_ah_attr;
	attr->port_num = attr->alt_port_num;
	attr->pkey_index = attr->alt_pkey_index;
	attr->timeout = attr->alt_timeout;
	attr->path_mig_state = IBV_MIG_MIGRATED;
	async_raise(target->space, &target->qp->async, IBV_EVENT_PATH_MIG);
}

void qp_migrate(struct qp *qp)
{
	const struct target target = own_target(qp);

	path_migrate(&target);
	link_follow_path(qp);
	qp->has_migrated = true;
}

static void apply(const struct change *change)
{
	struct qp *qp = change->qp;
	struct ibv_qp_attr *attr = &qp->state->attr;

	if (change->to == IBV_QPS_RESET || change->to == IBV_QPS_ERR)
		link_stop(qp);
	if (change->to == IBV_QPS_RESET) {
		qp_reset(qp);
		return;
	}
	trim_values(change);
	store_attributes(qp, change->attr, change->mask);
	if (names_peer(qp, change->mask))
		link_follow_path(qp);
	if (change->mask & IBV_QP_PATH_MIG_STATE)
		set_migration(qp, change->attr->path_mig_state);
	qp->was_initialised |= change->to == IBV_QPS_INIT;
	if (change->to == IBV_QPS_SQD && change->from == IBV_QPS_RTS) {
		attr->sq_draining = true;
		attr->en_sqd_async_notify = (change->mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) &&
					    change->attr->en_sqd_async_notify;
	} else if (change->to != IBV_QPS_SQD) {
		attr->sq_draining = false;
	}
	if (change->to == IBV_QPS_ERR)
		qp_fail(qp, NO_EVENT);
	else
		qp->state->state = change->to;
}

/* Linux does this before the driver looks at the transition. It can sleep, so no lock is held. */
static int resolve_path(const struct qp *qp, const struct ibv_ah_attr *path)
{
	const struct fabric_adapter *adapter = qp->context->adapter;
	const enum ibv_qp_type type = qp->state->type;
	char subject[64];
	uint8_t mac[6];

	if (adapter->spec.link != LINK_ROCE ||
	    !(type == IBV_QPT_UC || qp_type_of(qp->state)->reliable) || !path->is_global ||
	    !is_port(qp, path->port_num))
		return 0;
	snprintf(subject, sizeof(subject), "%s %s QP %#x cannot connect", adapter->name,
		 qp_type_name(type), qp->state->number);
	return path_resolve(&adapter->ports[path->port_num - 1], path, subject, mac);
}

/* An iWARP driver ignores these attributes, but Linux has looked at them by then. */
static int check_iwarp_ports(const struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	const char *cause = NULL;

	if ((mask & IBV_QP_PORT) && !is_port(qp, attr->port_num))
		cause = "port_num is no port; use 1";
	else if ((mask & IBV_QP_AV) && !is_port(qp, attr->ah_attr.port_num))
		cause = "ah_attr.port_num is no port; leave out IBV_QP_AV";
	else if (mask & IBV_QP_ALT_PATH)
		cause = "Linux has alternate paths only on InfiniBand; leave out IBV_QP_ALT_PATH";
	if (!cause)
		return 0;
	return diag_refuse(EINVAL, RULE_BAD_QP_ATTR, "%s QP %#x cannot be modified: %s",
			   qp->context->adapter->name, qp->state->number, cause);
}

/* The doorbell of a request that was posted before RTS is lost. Only the next one starts it. */
static bool resumes_sending(const struct change *change)
{
	return change->to == IBV_QPS_ERR || change->to == IBV_QPS_SQD ||
	       (change->to == IBV_QPS_RTS && change->from != IBV_QPS_RTR);
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *wanted, unsigned int mask)
{
	struct ibv_qp_attr attr = *wanted;
	struct change change = { .qp = qp, .attr = &attr, .mask = mask };
	int error;

	if (protocol_of(qp->state)->modify)
		return check_iwarp_ports(qp, wanted, mask)
			       ?: protocol_of(qp->state)->modify(qp, wanted, mask);
	error = names_peer(qp, mask) ? resolve_path(qp, &attr.ah_attr) : 0;
	if (!error && !qp_type_of(qp->state)->is_dynamic)
		error = roce_before_modify(qp, &attr, mask);
	if (!error)
		error = qp_begin_change(qp->entry);
	if (error)
		return error;
	change.from = qp->state->state;
	change.to = mask & IBV_QP_STATE ? attr.qp_state : change.from;
	/* Linux takes a new path in SQD to name the port too, which only reliable QPs may change.
	 */
	if (change.from == IBV_QPS_SQD && (mask & (IBV_QP_AV | IBV_QP_PORT)) == IBV_QP_AV) {
		change.mask |= IBV_QP_PORT;
		attr.port_num = attr.ah_attr.port_num;
	}

	error = check_mask(&change);
	if (!error)
		error = check_values(&change);
	if (!error)
		error = check_paths(&change);
	if (!error)
		apply(&change);
	qp_changed(qp->entry);
	if (!error && resumes_sending(&change))
		qp_run_or_defer(qp);
	if (!error && names_peer(qp, mask))
		path_compare_versions(qp);
	send_unlock(qp->entry);
	return error;
}

int qp_check_query(const struct qp *qp, unsigned int mask)
{
	const struct qp_type *type = qp_type_of(qp->state);
	const unsigned int queryable = type->states ? type->states->queryable : 0;
	char names[400];

	if (queryable && (mask & ~queryable))
		return diag_refuse(
			EINVAL, RULE_BAD_QP_ATTR,
			"%s %s QP %#x cannot be queried for %s; remove that from the mask",
			qp->context->adapter->name, type->name, qp->state->number,
			name_attributes(mask & ~queryable, names, sizeof(names)));
	if (queryable && qp->state->state != IBV_QPS_RTR)
		return diag_refuse(EINVAL, RULE_BAD_QP_ATTR,
				   "%s %s QP %#x cannot be queried in %s; move it to RTR first",
				   qp->context->adapter->name, type->name, qp->state->number,
				   qp_state_name(qp->state->state));
	return 0;
}
