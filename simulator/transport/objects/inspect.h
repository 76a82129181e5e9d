// SPDX-License-Identifier: MIT
/* A look at the queues of any process, for `softhca status`. It takes no lock and needs no device.
 */
#pragma once

#include "simulator/fabric/fabric.h"

struct qp_summary {
	uint32_t number;
	enum ibv_qp_type type;
	enum ibv_qp_state state;
	const struct fabric_adapter *adapter;
	uint8_t port;			     /* 0 before INIT */
	const struct fabric_port *peer_port; /* NULL if unconnected, or no port has the address */
	uint32_t peer_qpn;		     /* 0 if unconnected */
	uint32_t pd;
	uint32_t first_psn; /* of its requests */
	uint32_t expected_psn;
	enum ibv_mig_state migration;
	uint32_t send_depth;
	uint32_t receive_depth;
	uint32_t sends_done;
	uint32_t receives_done;
	uint32_t sends_waiting;
	uint32_t receives_waiting;
};

/* Returns the count, with an array for free() in *qps, or -errno. */
int inspect_qps(process_id owner, struct qp_summary **qps);

struct cq_summary {
	uint32_t number;
	uint32_t capacity;
	uint32_t pending;
	bool armed;
};

/* The same for CQs. */
int inspect_cqs(process_id owner, struct cq_summary **cqs);

const char *qp_type_name(enum ibv_qp_type type);
const char *qp_state_name(enum ibv_qp_state state);
