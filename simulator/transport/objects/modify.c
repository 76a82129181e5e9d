// SPDX-License-Identifier: MIT
/* The QP state machine of InfiniBand and RoCE: which attributes each transition takes. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/internal.h"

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

struct transition {
	enum ibv_qp_state from, to;
	unsigned int required, optional;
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
	const struct ibv_qp_attr *attr;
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

static bool find_rule(const struct change *change, struct transition *rule)
{
	const enum ibv_qp_type type = change->qp->state->type;

	*rule = (struct transition){ change->from, change->to, 0, 0 };
	if (change->to == IBV_QPS_RESET || change->to == IBV_QPS_ERR)
		return change->from != IBV_QPS_RESET || change->to == IBV_QPS_RESET;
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
		if (change->to == IBV_QPS_SQD && !is_reliable(type))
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
	struct transition rule;
	unsigned int missing, extra;
	char names[400];

	if (!find_rule(change, &rule))
		return refuse(change,
			      "there is no such transition; go through RESET, INIT, RTR and "
			      "RTS in that order");
	missing = rule.required & ~change->mask;
	extra = change->mask & ~(rule.required | rule.optional | IBV_QP_STATE);
	if (missing)
		return refuse(change, "the mask lacks %s; add that",
			      name_attributes(missing, names, sizeof(names)));
	if (extra)
		return refuse(change,
			      "the mask has %s, which this transition does not take; remove that",
			      name_attributes(extra, names, sizeof(names)));
	return 0;
}

static int check_path(const struct change *change, const char *name, const struct ibv_ah_attr *path,
		      unsigned int port_number)
{
	const struct fabric_port *port;
	union ibv_gid gid;

	if (path->port_num < 1 || path->port_num > ADAPTER_PORTS)
		return refuse(change, "%s.port_num is %u; use 1 or 2", name, path->port_num);
	if (path->port_num != port_number)
		return refuse(change,
			      "%s.port_num is %u, but the path's port is %u; make them equal", name,
			      path->port_num, port_number);
	port = &change->qp->context->adapter->ports[port_number - 1];
	if (port->link == LINK_ROCE && !path->is_global)
		return refuse(change, "RoCE needs a GRH; set %s.is_global, and the GIDs in %s.grh",
			      name, name);
	if (path->is_global && !port_gid(port, path->grh.sgid_index, &gid))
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
		{ IBV_QP_PORT, "port_num", attr->port_num, 1, ADAPTER_PORTS },
		{ IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, last_pkey },
		{ IBV_QP_PATH_MTU, "path_mtu", attr->path_mtu, IBV_MTU_256, type->port.max_mtu },
		{ IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, 31 },
		{ IBV_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, 7 },
		{ IBV_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, 7 },
		{ IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, 31 },
		{ IBV_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, 0xffffff },
		{ IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0,
		  type->limits.max_qp_init_rd_atom },
		{ IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		  type->limits.max_qp_rd_atom },
		{ IBV_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state, 0, IBV_MIG_ARMED },
		{ IBV_QP_ALT_PATH, "alt_pkey_index", attr->alt_pkey_index, 0, last_pkey },
		{ IBV_QP_ALT_PATH, "alt_timeout", attr->alt_timeout, 0, 31 },
	};
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		if ((change->mask & ranges[i].bit) &&
		    (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
			return refuse(change, "%s is %u; use %u to %u", ranges[i].name,
				      ranges[i].value, ranges[i].least, ranges[i].most);
	}
	if (change->mask & IBV_QP_AV)
		error = check_path(change, "ah_attr", &attr->ah_attr,
				   change->mask & IBV_QP_PORT ? attr->port_num
							      : change->qp->state->attr.port_num);
	if (!error && (change->mask & IBV_QP_ALT_PATH))
		error = check_path(change, "alt_ah_attr", &attr->alt_ah_attr, attr->alt_port_num);
	return error;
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
	if (state->type == IBV_QPT_UD)
		state->attr.path_mtu =
			port_active_mtu(&qp->context->adapter->ports[state->attr.port_num == 2],
					qp->type->port.active_mtu);
	if (mask & IBV_QP_SQ_PSN)
		qp->psn = attr->sq_psn & PSN_MASK;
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
	roce_path_changed(qp);
	qp->has_migrated = true;
}

static void apply(const struct change *change)
{
	struct qp *qp = change->qp;
	struct ibv_qp_attr *attr = &qp->state->attr;

	if (change->to == IBV_QPS_RESET || change->to == IBV_QPS_ERR)
		roce_part(qp);
	if (change->to == IBV_QPS_RESET) {
		qp_reset(qp);
		return;
	}
	store_attributes(qp, change->attr, change->mask);
	if (change->mask & IBV_QP_AV)
		roce_path_changed(qp);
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
	qp->state->state = change->to;
}

int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	struct change change = { .qp = qp, .attr = attr, .mask = mask };
	int error;

	if (is_iwarp(qp))
		return iwarp_modify(qp, attr, mask);
	error = roce_before_modify(qp, attr, mask) ?: qp_begin_change(qp->entry);
	if (error)
		return error;
	change.from = qp->state->state;
	change.to = mask & IBV_QP_STATE ? attr->qp_state : change.from;

	error = check_mask(&change);
	if (!error)
		error = check_values(&change);
	if (!error)
		apply(&change);
	qp_changed(qp->entry);
	if (!error && change.to >= IBV_QPS_RTS)
		qp_run_or_defer(qp);
	send_unlock(qp->entry);
	return error;
}
