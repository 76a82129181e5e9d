// SPDX-License-Identifier: MIT
/* Which of a port's counters a failed completion belongs to. */
#include "simulator/fabric/fabric.h"

void port_count_failure(struct fabric_port *port, enum ibv_wc_status status, bool is_send)
{
	static const struct {
		enum ibv_wc_status status;
		bool is_send;
		enum port_event_counter counter;
	} failures[] = {
		{ IBV_WC_WR_FLUSH_ERR, true, PORT_SQ_FLUSHED },
		{ IBV_WC_WR_FLUSH_ERR, false, PORT_RQ_FLUSHED },
		{ IBV_WC_LOC_LEN_ERR, true, PORT_SQ_LOCAL_LENGTH },
		{ IBV_WC_LOC_LEN_ERR, false, PORT_RQ_LOCAL_LENGTH },
		{ IBV_WC_LOC_QP_OP_ERR, true, PORT_SQ_LOCAL_OPERATION },
		{ IBV_WC_LOC_QP_OP_ERR, false, PORT_RQ_LOCAL_OPERATION },
		{ IBV_WC_LOC_PROT_ERR, true, PORT_SQ_LOCAL_PROTECTION },
		{ IBV_WC_LOC_PROT_ERR, false, PORT_RQ_LOCAL_PROTECTION },
		{ IBV_WC_MW_BIND_ERR, true, PORT_SQ_BIND },
		{ IBV_WC_BAD_RESP_ERR, true, PORT_SQ_BAD_RESPONSE },
		{ IBV_WC_REM_INV_REQ_ERR, true, PORT_SQ_INVALID_REQUEST },
		{ IBV_WC_REM_ACCESS_ERR, true, PORT_SQ_REMOTE_ACCESS },
		{ IBV_WC_REM_OP_ERR, true, PORT_SQ_REMOTE_OPERATION },
		{ IBV_WC_RETRY_EXC_ERR, true, PORT_SQ_RETRIES_EXCEEDED },
		{ IBV_WC_RNR_RETRY_EXC_ERR, true, PORT_SQ_RNR_RETRIES_EXCEEDED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
		if (failures[i].status == status && failures[i].is_send == is_send)
			port_count(port, failures[i].counter);
	}
}
