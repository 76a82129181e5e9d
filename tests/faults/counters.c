// SPDX-License-Identifier: MIT
/* Each of a ConnectX's hw_counters counts its own kind of trouble, at its own end, also across a
 * wire. */
#include <stdio.h>

#include "tests/faults/common.h"

#define LENGTH 4096 /* four packets */

enum trouble {
	LOCAL_LENGTH,
	LOCAL_OPERATION,
	LOCAL_PROTECTION,
	BIND,
	BAD_RESPONSE,
	SHORT_RECEIVE,
	WRONG_RKEY,
	RECEIVE_PROTECTION,
	RECEIVE_OPERATION,
	NO_RECEIVE,
	NO_ANSWER,
	GAP,
	LOST_RESPONSE,
	DATAGRAM_WITHOUT_RECEIVE,
};

struct count {
	const char *name;
	uint64_t value;
};

static const struct row {
	const char *fault, *receiver_fault;
	enum ibv_wc_status status;
	struct count requester[2], responder[2];
} rows[] = {
	[LOCAL_LENGTH] = { "wc-error:status=LOC_LEN_ERR", .status = IBV_WC_LOC_LEN_ERR,
			   .requester = { { "sq_num_lle", 1 } } },
	[LOCAL_OPERATION] = { "wc-error:status=LOC_QP_OP_ERR", .status = IBV_WC_LOC_QP_OP_ERR,
			      .requester = { { "sq_num_lqpoe", 1 } } },
	[LOCAL_PROTECTION] = { .status = IBV_WC_LOC_PROT_ERR,
			       .requester = { { "sq_num_lpe", 1 } } },
	[BIND] = { "wc-error:status=MW_BIND_ERR", .status = IBV_WC_MW_BIND_ERR,
		   .requester = { { "sq_num_mwbe", 1 } } },
	[BAD_RESPONSE] = { "wc-error:status=BAD_RESP_ERR", .status = IBV_WC_BAD_RESP_ERR,
			   .requester = { { "sq_num_bre", 1 } } },
	[SHORT_RECEIVE] = { .status = IBV_WC_REM_INV_REQ_ERR,
			    .requester = { { "sq_num_rire", 1 } },
			    .responder = { { "rq_num_rire", 1 }, { "rq_num_lle", 1 } } },
	[WRONG_RKEY] = { .status = IBV_WC_REM_ACCESS_ERR,
			 .requester = { { "sq_num_rae", 1 } },
			 .responder = { { "rq_num_rae", 1 }, { "rq_num_wrfe", 1 } } },
	[RECEIVE_PROTECTION] = { .status = IBV_WC_REM_OP_ERR,
				 .requester = { { "sq_num_roe", 1 } },
				 .responder = { { "rq_num_lpe", 1 } } },
	[RECEIVE_OPERATION] = { .receiver_fault = "wc-error:queue=recv,status=LOC_QP_OP_ERR",
				.status = IBV_WC_REM_OP_ERR,
				.requester = { { "sq_num_roe", 1 } },
				.responder = { { "rq_num_lqpoe", 1 } } },
	[NO_RECEIVE] = { .status = IBV_WC_RNR_RETRY_EXC_ERR,
			 .requester = { { "sq_num_rree", 1 }, { "sq_num_rnr", 2 } },
			 .responder = { { "rq_num_rnr", 2 } } },
	[NO_ANSWER] = { "drop:rate=1", .status = IBV_WC_RETRY_EXC_ERR,
			.requester = { { "sq_num_tree", 1 }, { "sq_num_to", 2 } } },
	[GAP] = { "drop:nth=2", .requester = { { "sq_num_oos", 1 } },
		  .responder = { { "rq_num_oos", 1 } } },
	[LOST_RESPONSE] = { "drop:nth=2", .responder = { { "rq_num_dup", 1 } } },
	[DATAGRAM_WITHOUT_RECEIVE] = { .responder = { { "rq_num_udsdprd", 1 } } },
};

/* The same on mlx5, whose files each cover more kinds of trouble. */
static const struct {
	struct count requester[2], responder[2];
} mlx5_rows[] = {
	[LOCAL_LENGTH] = { .requester = { { "req_cqe_error", 1 } } },
	[LOCAL_OPERATION] = { .requester = { { "req_cqe_error", 1 } } },
	[LOCAL_PROTECTION] = { .requester = { { "req_cqe_error", 1 } } },
	[BIND] = { .requester = { { "req_cqe_error", 1 } } },
	[BAD_RESPONSE] = { .requester = { { "req_cqe_error", 1 } } },
	[SHORT_RECEIVE] = { { { "req_cqe_error", 1 }, { "req_remote_invalid_request", 1 } },
			    { { "resp_cqe_error", 1 }, { "resp_local_length_error", 1 } } },
	[WRONG_RKEY] = { { { "req_cqe_error", 1 }, { "req_remote_access_errors", 1 } },
			 { { "resp_remote_access_errors", 1 }, { "resp_cqe_flush_error", 1 } } },
	[RECEIVE_PROTECTION] = { { { "req_cqe_error", 1 } }, { { "resp_cqe_error", 1 } } },
	[RECEIVE_OPERATION] = { { { "req_cqe_error", 1 } }, { { "resp_cqe_error", 1 } } },
	[NO_RECEIVE] = { { { "req_rnr_retries_exceeded", 1 }, { "rnr_nak_retry_err", 2 } },
			 { { "out_of_buffer", 2 } } },
	[NO_ANSWER] = { .requester = { { "req_transport_retries_exceeded", 1 },
				       { "local_ack_timeout_err", 2 } } },
	[GAP] = { { { "packet_seq_err", 1 } }, { { "out_of_sequence", 1 } } },
	[LOST_RESPONSE] = { .responder = { { "duplicate_request", 1 } } },
	[DATAGRAM_WITHOUT_RECEIVE] = { .responder = { { "out_of_buffer", 1 } } },
};

/* These count nothing unless a row says so. A late answer on a wire can move the others. */
static const char *const failures[] = {
	"sq_num_lle",  "sq_num_lqpoe",	 "sq_num_lpe", "sq_num_wrfe", "sq_num_mwbe", "sq_num_bre",
	"sq_num_rire", "sq_num_rae",	 "sq_num_roe", "sq_num_tree", "sq_num_rree", "sq_num_rnr",
	"rq_num_lle",  "rq_num_lqpoe",	 "rq_num_lpe", "rq_num_wrfe", "rq_num_rire", "rq_num_rae",
	"rq_num_rnr",  "rq_num_udsdprd", NULL,
};
static const char *const mlx5_failures[] = {
	"req_cqe_flush_error",
	"req_remote_invalid_request",
	"req_remote_access_errors",
	"req_rnr_retries_exceeded",
	"req_transport_retries_exceeded",
	"rnr_nak_retry_err",
	"resp_cqe_flush_error",
	"resp_local_length_error",
	"resp_remote_access_errors",
	"out_of_buffer",
	NULL,
};

/* mlx4's files for the adapter are the sums of its ports', and a few more. */
static uint64_t counter(const struct end *e, const char *name)
{
	char file[64];

	snprintf(file, sizeof(file), "%shw_counters/%s",
		 has(e, TRAIT_MLX4_COUNTERS) ? "../../" : "", name);
	return port_number(e, file);
}

static bool names(const struct count *count, const char *name)
{
	return count->name && !strcmp(count->name, name);
}

static void expect_counts(const struct end *e, const struct count counts[2])
{
	for (const struct count *count = counts; count < counts + 2 && count->name; count++) {
		AWAIT(counter(e, count->name) >= count->value);
		if (has(e, TRAIT_SHARED_FABRIC))
			assert_int_equal(counter(e, count->name), count->value);
	}
	for (const char *const *name = has(e, TRAIT_MLX4_COUNTERS) ? failures : mlx5_failures;
	     *name; name++) {
		if (!names(&counts[0], *name) && !names(&counts[1], *name) && counter(e, *name))
			harness_fail("%s has counted", *name);
	}
}

static void offer_receive(struct link *link, enum trouble trouble)
{
	struct ibv_sge sge = end_sge(link->end, 0, trouble == SHORT_RECEIVE ? 8 : LENGTH);

	sge.lkey += trouble == RECEIVE_PROTECTION;
	if (trouble != NO_RECEIVE && trouble != DATAGRAM_WITHOUT_RECEIVE)
		post_recv_list(link, 1, &sge, 1);
}

static void make_request(struct link *link, enum trouble trouble)
{
	struct ibv_sge sge =
		end_sge(link->end, 0, trouble == DATAGRAM_WITHOUT_RECEIVE ? 8 : LENGTH);
	struct ibv_send_wr wr = link_request(link, link->end->scenario->opcode, 1, &sge, 1);

	sge.lkey += trouble == LOCAL_PROTECTION;
	if (trouble == WRONG_RKEY)
		wr.wr.rdma.rkey++;
	post_request(link, &wr);
}

/* Without a timeout a wire sends no probes, which would change what nth= takes. */
static void is_counted(struct end *e)
{
	const enum trouble trouble = e->scenario->arg;
	const struct row *row = &rows[trouble];
	const char *fault = e->active ? row->fault : row->receiver_fault;
	struct link *link = LINK_OPEN(e, .mtu = IBV_MTU_1024, .rnr_retries = 1,
				      .timeout = trouble == NO_ANSWER ? 8 : 0,
				      .retries = trouble == NO_ANSWER ? 1 : 7);

	allow_finding(NULL);
	allow_leftovers(e);
	if (!e->active)
		offer_receive(link, trouble);
	if (fault)
		inject("%s", fault);
	end_sync(e);
	if (e->active) {
		make_request(link, trouble);
		expect_wc(link->send_cq, 1, row->status);
	}
	end_sync(e);
	if (has(e, TRAIT_MLX4_COUNTERS))
		expect_counts(e, e->active ? row->requester : row->responder);
	else
		expect_counts(e, e->active ? mlx5_rows[trouble].requester
					   : mlx5_rows[trouble].responder);
	if (!e->active || row->status == IBV_WC_SUCCESS)
		return;
	post_op(link, IBV_WR_SEND, 2, 0, 8);
	expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(
		counter(e, has(e, TRAIT_MLX4_COUNTERS) ? "sq_num_wrfe" : "req_cqe_flush_error"), 1);
}

#define TROUBLE(trouble) PAIR(is_counted, BETWEEN_HOSTS, .arg = (trouble))

static const struct scenario scenarios[] = {
	TROUBLE(LOCAL_LENGTH),
	TROUBLE(LOCAL_OPERATION),
	TROUBLE(LOCAL_PROTECTION),
	TROUBLE(BIND),
	TROUBLE(BAD_RESPONSE),
	TROUBLE(SHORT_RECEIVE),
	PAIR(is_counted, BETWEEN_HOSTS, .arg = WRONG_RKEY, .opcode = IBV_WR_RDMA_WRITE),
	TROUBLE(RECEIVE_PROTECTION),
	TROUBLE(RECEIVE_OPERATION),
	TROUBLE(NO_RECEIVE),
	TROUBLE(NO_ANSWER),
	TROUBLE(GAP),
	PAIR(is_counted, BETWEEN_HOSTS, .arg = LOST_RESPONSE, .opcode = IBV_WR_RDMA_READ),
	PAIR(is_counted, BETWEEN_HOSTS, .arg = DATAGRAM_WITHOUT_RECEIVE, .type = IBV_QPT_UD),
};

HARNESS_MAIN(scenarios)
