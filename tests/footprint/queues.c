// SPDX-License-Identifier: MIT
/*
 * usage: footprint-queues [MOST]
 *
 * One process makes as many QPs, CQs and SRQs as the device advertises, or MOST of each, and all at
 * once. Together they are more than the mappings that Linux allows, so they cannot have one each.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/footprint/usage.h"
#include "tests/support/endpoint.h"

enum {
	QUEUES_PER_MAPPING = 8
};

static uint32_t words[2];

static void prove(const struct endpoint *endpoint, struct ibv_qp *from, struct ibv_qp *to)
{
	const uint32_t key = endpoint_register(endpoint, words, sizeof(words))->lkey;

	endpoint_connect(from, endpoint->lid, to->qp_num);
	endpoint_connect(to, endpoint->lid, from->qp_num);
	words[0] = 7;
	endpoint_post_recv(to, (struct extent){ (uintptr_t)&words[1], sizeof(words[1]), key });
	endpoint_post_send(from, IBV_WR_SEND,
			   (struct extent){ (uintptr_t)&words[0], sizeof(words[0]), key },
			   (struct extent){ 0 });
	endpoint_complete(endpoint);
	endpoint_complete(endpoint);
	REQUIRE(words[1] == 7);
}

int main(int argc, char **argv)
{
	const long most = argc > 1 ? strtol(argv[1], NULL, 10) : LONG_MAX;
	struct ibv_device_attr device;
	struct ibv_qp *first, *last = NULL;
	struct endpoint endpoint;
	long qps, cqs, srqs, mappings;

	endpoint_open(&endpoint);
	REQUIRE(!ibv_query_device(endpoint.context, &device));
	qps = MIN(device.max_qp, most);
	cqs = MIN(device.max_cq, most);
	srqs = MIN(device.max_srq, most);
	mappings = count_mappings();
	first = endpoint_create_qp(&endpoint);
	/* By turns, so that the rings of one kind do not lie side by side. */
	for (long i = 0; i < MAX(qps, MAX(cqs, srqs)); i++) {
		struct ibv_srq_init_attr init = { .attr = { .max_wr = 1, .max_sge = 1 } };

		if (i + 1 < qps)
			last = endpoint_create_qp(&endpoint);
		REQUIRE(i + 1 >= cqs || ibv_create_cq(endpoint.context, 1, NULL, NULL, 0));
		REQUIRE(i >= srqs || ibv_create_srq(endpoint.pd, &init));
	}
	mappings = count_mappings() - mappings;
	dprintf(STDOUT_FILENO, "%ld QPs, %ld CQs and %ld SRQs take %ld mappings\n", qps, cqs, srqs,
		mappings);
	REQUIRE(last && mappings < (qps + cqs + srqs) / QUEUES_PER_MAPPING);
	prove(&endpoint, first, last);
	return EXIT_SUCCESS;
}
