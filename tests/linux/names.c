// SPDX-License-Identifier: MIT
/* Constants as the headers spell them, less their prefixes. */
#include "tests/linux/probe.h"

#include <stdio.h>

#define NAME(prefix, name) [prefix##name] = #name
#define LOOK_UP(names, value) \
	((size_t)(value) < COUNT_OF(names) && (names)[value] ? (names)[value] : "unknown")

const char *errno_name(int error)
{
	const char *name = error ? strerrorname_np(error) : "no-errno";

	return name ? name : "unknown";
}

const char *type_name(enum ibv_qp_type type)
{
	static const char *const names[] = {
		NAME(IBV_QPT_, RC),
		NAME(IBV_QPT_, UC),
		NAME(IBV_QPT_, UD),
	};

	return LOOK_UP(names, type);
}

const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {
		NAME(IBV_QPS_, RESET), NAME(IBV_QPS_, INIT), NAME(IBV_QPS_, RTR),
		NAME(IBV_QPS_, RTS),   NAME(IBV_QPS_, SQD),  NAME(IBV_QPS_, SQE),
		NAME(IBV_QPS_, ERR),
	};

	return LOOK_UP(names, state);
}

const char *opcode_name(enum ibv_wr_opcode opcode)
{
	static const char *const names[] = {
		NAME(IBV_WR_, RDMA_WRITE),
		NAME(IBV_WR_, RDMA_WRITE_WITH_IMM),
		NAME(IBV_WR_, SEND),
		NAME(IBV_WR_, SEND_WITH_IMM),
		NAME(IBV_WR_, RDMA_READ),
		NAME(IBV_WR_, ATOMIC_CMP_AND_SWP),
		NAME(IBV_WR_, ATOMIC_FETCH_AND_ADD),
		NAME(IBV_WR_, LOCAL_INV),
		NAME(IBV_WR_, BIND_MW),
		NAME(IBV_WR_, SEND_WITH_INV),
		NAME(IBV_WR_, TSO),
	};

	return LOOK_UP(names, opcode);
}

const char *status_name(enum ibv_wc_status status)
{
	static const char *const names[] = {
		NAME(IBV_WC_, SUCCESS),		  NAME(IBV_WC_, LOC_LEN_ERR),
		NAME(IBV_WC_, LOC_QP_OP_ERR),	  NAME(IBV_WC_, LOC_PROT_ERR),
		NAME(IBV_WC_, WR_FLUSH_ERR),	  NAME(IBV_WC_, MW_BIND_ERR),
		NAME(IBV_WC_, BAD_RESP_ERR),	  NAME(IBV_WC_, LOC_ACCESS_ERR),
		NAME(IBV_WC_, REM_INV_REQ_ERR),	  NAME(IBV_WC_, REM_ACCESS_ERR),
		NAME(IBV_WC_, REM_OP_ERR),	  NAME(IBV_WC_, RETRY_EXC_ERR),
		NAME(IBV_WC_, RNR_RETRY_EXC_ERR), NAME(IBV_WC_, REM_ABORT_ERR),
		NAME(IBV_WC_, FATAL_ERR),	  NAME(IBV_WC_, RESP_TIMEOUT_ERR),
		NAME(IBV_WC_, GENERAL_ERR),
	};

	return LOOK_UP(names, status);
}

const char *completion_name(enum ibv_wc_opcode opcode)
{
	static const char *const names[] = {
		NAME(IBV_WC_, SEND),
		NAME(IBV_WC_, RDMA_WRITE),
		NAME(IBV_WC_, RDMA_READ),
		NAME(IBV_WC_, COMP_SWAP),
		NAME(IBV_WC_, FETCH_ADD),
		NAME(IBV_WC_, BIND_MW),
		NAME(IBV_WC_, LOCAL_INV),
		NAME(IBV_WC_, RECV),
		NAME(IBV_WC_, RECV_RDMA_WITH_IMM),
	};

	return LOOK_UP(names, opcode);
}

const char *event_name(enum ibv_event_type event)
{
	static const char *const names[] = {
		NAME(IBV_EVENT_, CQ_ERR),
		NAME(IBV_EVENT_, QP_FATAL),
		NAME(IBV_EVENT_, QP_REQ_ERR),
		NAME(IBV_EVENT_, QP_ACCESS_ERR),
		NAME(IBV_EVENT_, COMM_EST),
		NAME(IBV_EVENT_, SQ_DRAINED),
		NAME(IBV_EVENT_, PATH_MIG),
		NAME(IBV_EVENT_, PATH_MIG_ERR),
		NAME(IBV_EVENT_, DEVICE_FATAL),
		NAME(IBV_EVENT_, SRQ_ERR),
		NAME(IBV_EVENT_, SRQ_LIMIT_REACHED),
		NAME(IBV_EVENT_, QP_LAST_WQE_REACHED),
	};

	return LOOK_UP(names, event);
}

const char *cm_event_name(enum rdma_cm_event_type event)
{
	static const char *const names[] = {
		NAME(RDMA_CM_EVENT_, ADDR_RESOLVED),   NAME(RDMA_CM_EVENT_, ADDR_ERROR),
		NAME(RDMA_CM_EVENT_, ROUTE_RESOLVED),  NAME(RDMA_CM_EVENT_, ROUTE_ERROR),
		NAME(RDMA_CM_EVENT_, CONNECT_REQUEST), NAME(RDMA_CM_EVENT_, CONNECT_RESPONSE),
		NAME(RDMA_CM_EVENT_, CONNECT_ERROR),   NAME(RDMA_CM_EVENT_, UNREACHABLE),
		NAME(RDMA_CM_EVENT_, REJECTED),	       NAME(RDMA_CM_EVENT_, ESTABLISHED),
		NAME(RDMA_CM_EVENT_, DISCONNECTED),    NAME(RDMA_CM_EVENT_, MULTICAST_JOIN),
		NAME(RDMA_CM_EVENT_, MULTICAST_ERROR), NAME(RDMA_CM_EVENT_, TIMEWAIT_EXIT),
	};

	return LOOK_UP(names, event);
}

const char *rights_name(unsigned int rights)
{
	static const char *const bits[] = { "LOCAL_WRITE",   "REMOTE_WRITE", "REMOTE_READ",
					    "REMOTE_ATOMIC", "MW_BIND",	     "ZERO_BASED",
					    "ON_DEMAND",     "HUGETLB" };
	static char text[120];
	size_t length = 0;

	for (size_t bit = 0; bit < COUNT_OF(bits); bit++) {
		if (rights & 1U << bit)
			length += snprintf(text + length, sizeof(text) - length, "+%s", bits[bit]);
	}
	return length ? text + 1 : "none";
}
