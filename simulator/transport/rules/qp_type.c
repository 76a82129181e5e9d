// SPDX-License-Identifier: MIT
/* The rows of the table of QP types. */
#include "simulator/transport/rules/qp_type.h"

#include "simulator/transport/link/link.h"
#include "simulator/transport/objects/inspect.h"

enum {
	SENDS = 1 << OP_SEND,
	WRITES = 1 << OP_WRITE,
	FETCHES = 1 << OP_READ | 1 << OP_COMPARE_SWAP | 1 << OP_FETCH_ADD,
	LOCAL_OPERATIONS = 1 << OP_BIND | 1 << OP_INVALIDATE | 1 << OP_NOTHING,
	ALL_OPERATIONS = SENDS | WRITES | FETCHES | LOCAL_OPERATIONS,
};

static const struct transition dci_transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT },
	{ IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV },
	{ IBV_QPS_RTR, IBV_QPS_RTS,
	  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		  IBV_QP_MAX_QP_RD_ATOMIC,
	  IBV_QP_MIN_RNR_TIMER },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_MIN_RNR_TIMER },
};

static const struct state_machine dci_states = {
	.transitions = dci_transitions,
	.count = ARRAY_SIZE(dci_transitions),
	.can_stop = true,
	.sequence = "go through RESET, INIT, RTR and RTS in that order, as a DCI has no SQD",
};

static const struct transition dct_transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0 },
	{ IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER, 0 },
};

static const struct state_machine dct_states = {
	.transitions = dct_transitions,
	.count = ARRAY_SIZE(dct_transitions),
	.sequence = "move a DCT to INIT and then RTR, and leave it there until it is destroyed",
	.queryable = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
		     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
};

const struct qp_type qp_types[QP_TYPES] = {
	[QP_RC] = { .name = "RC", .verbs_type = IBV_QPT_RC, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .reliable = true, .operations = ALL_OPERATIONS, .has_immediate = true, .has_invalidate = true, .may_use_express = true, .requester_type = IBV_QPT_RC, .raises_comm_est = true, },
	[QP_UC] = { .name = "UC", .verbs_type = IBV_QPT_UC, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .operations = SENDS | WRITES | LOCAL_OPERATIONS, .has_immediate = true, .unsupported = "UC has no reads, atomics or remote invalidation; use RC", .may_use_express = true, .requester_type = IBV_QPT_UC, .raises_comm_est = true, },
	[QP_UD] = { .name = "UD", .verbs_type = IBV_QPT_UD, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .datagram = true, .operations = SENDS, .has_immediate = true, .unsupported = "UD can only send; use RC", .requester_type = IBV_QPT_UD, },
	[QP_RAW_PACKET] = { .name = "RAW_PACKET", .verbs_type = IBV_QPT_RAW_PACKET, .protocol = &infiniband_qp_protocol, .link = &raw_link_ops, .operations = SENDS, .unsupported = "a raw packet QP can only send frames; use IBV_WR_SEND", .requester_type = IBV_QPT_RAW_PACKET, },
	[QP_XRC_INITIATOR] = { .name = "XRC_SEND", .verbs_type = IBV_QPT_XRC_SEND, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .reliable = true, .operations = ALL_OPERATIONS, .has_immediate = true, .has_invalidate = true, },
	[QP_XRC_TARGET] = { .name = "XRC_RECV", .verbs_type = IBV_QPT_XRC_RECV, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .reliable = true, .requester_type = IBV_QPT_XRC_SEND, .request_names_srq = true, },
	[QP_XRC_SRQ] = { .name = "other", .verbs_type = (enum ibv_qp_type)QPT_XRC_SRQ, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, },
	[QP_IWARP] = { .name = "RC", .verbs_type = IBV_QPT_RC, .protocol = &iwarp_qp_protocol, .link = &local_link_ops, .reliable = true, .operations = ALL_OPERATIONS, .has_immediate = true, .has_invalidate = true, .may_use_express = true, .requester_type = IBV_QPT_RC, },
	[QP_DC_INITIATOR] = { .name = "DCI", .verbs_type = (enum ibv_qp_type)QPT_DC_INITIATOR, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .reliable = true, .is_dynamic = true, .states = &dci_states, .operations = ALL_OPERATIONS, .has_immediate = true, .has_invalidate = true, },
	[QP_DC_TARGET] = { .name = "DCT", .verbs_type = (enum ibv_qp_type)QPT_DC_TARGET, .protocol = &infiniband_qp_protocol, .link = &local_link_ops, .reliable = true, .is_dynamic = true, .states = &dct_states, .requester_type = (enum ibv_qp_type)QPT_DC_INITIATOR, },
};

static enum qp_type_row find_row(const struct qp_protocol *protocol, unsigned int verbs_type)
{
	for (enum qp_type_row row = 0; row < QP_TYPES; row++) {
		if (qp_types[row].verbs_type == verbs_type && qp_types[row].protocol == protocol)
			return row;
	}
	return QP_XRC_SRQ; /* which neither sends nor receives */
}

enum qp_type_row qp_type_row_of(const struct fabric_adapter *adapter, unsigned int verbs_type)
{
	return find_row(adapter->spec.link == LINK_IWARP ? &iwarp_qp_protocol
							 : &infiniband_qp_protocol,
			verbs_type);
}

const char *qp_type_name(enum ibv_qp_type type)
{
	return qp_types[find_row(&infiniband_qp_protocol, type)].name;
}
