// SPDX-License-Identifier: MIT
/* The port counters in sysfs count the traffic of their host. */
#include <stdio.h>

#include "tests/verbs/failure.h"
#include "tests/verbs/transfer.h"

#define MESSAGES 10UL
/* More than the headers of any packet, with a GRH, and both CRCs. */
#define OVERHEAD 128

struct flow {
	uint64_t bytes, packets;
};

static uint64_t read_port_file(const struct end *e, const char *name)
{
	char path[256], text[32];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%d/%s",
		 ibv_get_device_name(e->context->device), END_PORT, name);
	FILE *file = MUST(fopen(path, "re"));

	MUST(fgets(text, sizeof(text), file));
	OK(fclose(file));
	return strtoull(text, NULL, 10);
}

static uint64_t read_counter(const struct end *e, const char *direction, const char *unit)
{
	char name[64];

	snprintf(name, sizeof(name), "counters/port_%s_%s", direction, unit);
	return read_port_file(e, name);
}

/* The data counters are in units of four bytes. */
static struct flow read_flow(const struct end *e, bool outward, struct flow since)
{
	const char *direction = outward ? "xmit" : "rcv";

	return (struct flow){ 4 * read_counter(e, direction, "data") - since.bytes,
			      read_counter(e, direction, "packets") - since.packets };
}

static void follow_the_payload(struct end *e)
{
	const bool source = e->active != (e->scenario->opcode == IBV_WR_RDMA_READ);
	/* Without a timeout, a busy machine cannot make a wire repeat packets. */
	struct link *link = LINK_OPEN(e, .mtu = IBV_MTU_1024, .timeout = 0);
	const uint32_t length = e->scenario->type == IBV_QPT_UD ? 1024 : 8192;
	const uint64_t packets = MESSAGES * length / 1024;
	struct flow along = read_flow(e, source, (struct flow){ 0 });
	struct flow against = read_flow(e, !source, (struct flow){ 0 });

	for (size_t i = 0; i < MESSAGES; i++)
		TRANSFER(link, .length = length);
	end_sync(e);
	along = read_flow(e, source, along);
	against = read_flow(e, !source, against);
	assert_int_equal(along.packets, packets);
	assert_in_range(along.bytes, MESSAGES * length, MESSAGES * length + packets * OVERHEAD);
	/* At most acknowledgements and read requests go the other way. */
	assert_in_range(against.bytes, 0, packets * OVERHEAD);
}

/* Of the models, only the ConnectX have such files, as only they have XRC. */
static void count_a_short_receive(struct end *e)
{
	/* By adapter, and by whether the end is active. */
	static const char *const files[2][2][2] = {
		{ { "hw_counters/rq_num_rire", "hw_counters/rq_num_lle" },
		  { "hw_counters/sq_num_rire", "hw_counters/sq_num_wrfe" } },
		{ { "hw_counters/resp_cqe_error", "hw_counters/resp_local_length_error" },
		  { "hw_counters/req_remote_invalid_request", "hw_counters/req_cqe_flush_error" } },
	};
	const char *const *names = files[!has(e, TRAIT_MLX4_COUNTERS)][e->active];
	struct link *link = LINK_OPEN(e);
	const uint64_t before[] = { read_port_file(e, names[0]), read_port_file(e, names[1]) };

	if (!e->active)
		post_recv(link, 2, 0, 8);
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, 9);
		expect_send_failure(link, 1, IBV_WC_REM_INV_REQ_ERR);
	} else {
		expect_wc(link->recv_cq, 2, IBV_WC_LOC_LEN_ERR);
	}
	expect_finding("length", NULL);
	AWAIT(read_port_file(e, names[0]) == before[0] + 1);
	assert_int_equal(read_port_file(e, names[1]), before[1] + 1);
}

#define BETWEEN_HOSTS .needs = TRAIT_IB_TRANSPORT, .apart = LAYOUT_HOSTS

static const struct scenario scenarios[] = {
	PAIR(follow_the_payload, BETWEEN_HOSTS),
	PAIR(follow_the_payload, BETWEEN_HOSTS, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(follow_the_payload, BETWEEN_HOSTS, .opcode = IBV_WR_RDMA_READ),
	PAIR(follow_the_payload, BETWEEN_HOSTS, .type = IBV_QPT_UD),
	PAIR(count_a_short_receive, .needs = TRAIT_IB_TRANSPORT | TRAIT_XRC, .apart = LAYOUT_HOSTS),
};

HARNESS_MAIN(scenarios)
