// SPDX-License-Identifier: MIT
/* The files that Linux gives a ConnectX in hw_counters/, beside those of every model. */
#include "simulator/hca/mlx4/mlx4.h"

const struct counter_file mlx4_port_counters[] = {
	{ "sq_num_lle", COUNTER(PORT_SQ_LOCAL_LENGTH) },
	{ "sq_num_lqpoe", COUNTER(PORT_SQ_LOCAL_OPERATION) },
	{ "sq_num_lpe", COUNTER(PORT_SQ_LOCAL_PROTECTION) },
	{ "sq_num_wrfe", COUNTER(PORT_SQ_FLUSHED) },
	{ "sq_num_mwbe", COUNTER(PORT_SQ_BIND) },
	{ "sq_num_bre", COUNTER(PORT_SQ_BAD_RESPONSE) },
	{ "sq_num_rire", COUNTER(PORT_SQ_INVALID_REQUEST) },
	{ "sq_num_rae", COUNTER(PORT_SQ_REMOTE_ACCESS) },
	{ "sq_num_roe", COUNTER(PORT_SQ_REMOTE_OPERATION) },
	{ "sq_num_tree", COUNTER(PORT_SQ_RETRIES_EXCEEDED) },
	{ "sq_num_rree", COUNTER(PORT_SQ_RNR_RETRIES_EXCEEDED) },
	{ "sq_num_rnr", COUNTER(PORT_RNR_NAKS) },
	{ "sq_num_oos", COUNTER(PORT_SEQUENCE_NAKS) },
	{ "sq_num_to", COUNTER(PORT_ACK_TIMEOUTS) },
	{ "rq_num_lle", COUNTER(PORT_RQ_LOCAL_LENGTH) },
	{ "rq_num_lqpoe", COUNTER(PORT_RQ_LOCAL_OPERATION) },
	{ "rq_num_lpe", COUNTER(PORT_RQ_LOCAL_PROTECTION) },
	{ "rq_num_wrfe", COUNTER(PORT_RQ_FLUSHED) },
	{ "rq_num_rire", COUNTER(PORT_RQ_INVALID_REQUEST) },
	{ "rq_num_rae", COUNTER(PORT_RQ_REMOTE_ACCESS) },
	{ "rq_num_rnr", COUNTER(PORT_RQ_RNR_NAKS) },
	{ "rq_num_oos", COUNTER(PORT_RQ_OUT_OF_SEQUENCE) },
	{ "rq_num_dup", COUNTER(PORT_DUPLICATES) },
	{ 0 },
};

const struct counter_file mlx4_adapter_counters[] = {
	{ "num_cqovf", COUNTER(PORT_CQ_OVERRUNS) },
	{ "rq_num_udsdprd", COUNTER(PORT_RQ_DATAGRAMS_DROPPED) },
	{ 0 },
};
