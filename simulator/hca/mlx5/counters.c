// SPDX-License-Identifier: MIT
/* The files that Linux gives a ConnectX-5's ports in hw_counters/, beside those of every model. */
#include "simulator/hca/mlx5/mlx5.h"

#define SEND_ERRORS                                                                             \
	(COUNTER(PORT_SQ_LOCAL_LENGTH) | COUNTER(PORT_SQ_LOCAL_OPERATION) |                     \
	 COUNTER(PORT_SQ_LOCAL_PROTECTION) | COUNTER(PORT_SQ_FLUSHED) | COUNTER(PORT_SQ_BIND) | \
	 COUNTER(PORT_SQ_BAD_RESPONSE) | COUNTER(PORT_SQ_INVALID_REQUEST) |                     \
	 COUNTER(PORT_SQ_REMOTE_ACCESS) | COUNTER(PORT_SQ_REMOTE_OPERATION) |                   \
	 COUNTER(PORT_SQ_RETRIES_EXCEEDED) | COUNTER(PORT_SQ_RNR_RETRIES_EXCEEDED))
#define RECEIVE_ERRORS                                                      \
	(COUNTER(PORT_RQ_LOCAL_LENGTH) | COUNTER(PORT_RQ_LOCAL_OPERATION) | \
	 COUNTER(PORT_RQ_LOCAL_PROTECTION) | COUNTER(PORT_RQ_FLUSHED))

#define FILES_OF_BOTH_LINKS                                                                        \
	{ "out_of_buffer", COUNTER(PORT_RQ_RNR_NAKS) | COUNTER(PORT_RQ_DATAGRAMS_DROPPED) },       \
		{ "out_of_sequence", COUNTER(PORT_RQ_OUT_OF_SEQUENCE) },                           \
		{ "rnr_nak_retry_err", COUNTER(PORT_RNR_NAKS) }, { "req_cqe_error", SEND_ERRORS }, \
		{ "req_cqe_flush_error", COUNTER(PORT_SQ_FLUSHED) },                               \
		{ "req_remote_invalid_request", COUNTER(PORT_SQ_INVALID_REQUEST) },                \
		{ "req_remote_access_errors", COUNTER(PORT_SQ_REMOTE_ACCESS) },                    \
		{ "req_transport_retries_exceeded", COUNTER(PORT_SQ_RETRIES_EXCEEDED) },           \
		{ "req_rnr_retries_exceeded", COUNTER(PORT_SQ_RNR_RETRIES_EXCEEDED) },             \
		{ "resp_cqe_error", RECEIVE_ERRORS },                                              \
		{ "resp_cqe_flush_error", COUNTER(PORT_RQ_FLUSHED) },                              \
		{ "resp_local_length_error", COUNTER(PORT_RQ_LOCAL_LENGTH) },                      \
	{                                                                                          \
		"resp_remote_access_errors", COUNTER(PORT_RQ_REMOTE_ACCESS)                        \
	}

const struct counter_file mlx5_infiniband_counters[] = { FILES_OF_BOTH_LINKS, { 0 } };

/* A simulated link is never congested. Monitoring tools expect the files. */
const struct counter_file mlx5_roce_counters[] = {
	FILES_OF_BOTH_LINKS,	 { "np_cnp_sent", 0 },	  { "np_ecn_marked_roce_packets", 0 },
	{ "rp_cnp_handled", 0 }, { "rp_cnp_ignored", 0 }, { 0 },
};
