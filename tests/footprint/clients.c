// SPDX-License-Identifier: MIT
/*
 * usage: footprint-clients COUNT
 *
 * A server's mappings, descriptors and resident memory after COUNT short-lived clients are within
 * 5% of those after a tenth as many. It gets no pause in which to tidy up.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/footprint/usage.h"
#include "tests/support/endpoint.h"

enum {
	BYTES = 64 << 10,
	/* The dead may be let go in batches, so a figure is the least over this many clients. */
	SAMPLED_CLIENTS = 40,
};

struct usage {
	long mappings, descriptors, resident_kib;
};

static uint8_t buffer[BYTES] __attribute__((aligned(BYTES)));

/* It leaves everything to exit(). */
static void be_client(int socket, long number)
{
	struct endpoint endpoint;
	struct ibv_qp *qp;
	uint32_t key;

	endpoint_open(&endpoint);
	memset(buffer, (uint8_t)number, BYTES);
	key = endpoint_register(&endpoint, buffer, BYTES)->rkey;
	qp = endpoint_meet(&endpoint, socket);
	endpoint_post_recv(qp, (struct extent){ (uintptr_t)buffer, 1, key });
	socket_send(socket, &key, sizeof(key));
	endpoint_complete(&endpoint);
}

static void start_clients(int socket, long count)
{
	for (long i = 0; i < count; i++) {
		const pid_t client = child_start();

		if (!client) {
			be_client(socket, i);
			exit(EXIT_SUCCESS);
		}
		child_expect_success(client);
	}
}

static void serve(const struct endpoint *endpoint, const struct ibv_mr *mr, int socket, long number)
{
	struct ibv_qp *qp = endpoint_meet(endpoint, socket);
	const struct extent local = { (uintptr_t)buffer, BYTES, mr->lkey };
	struct extent remote = local;

	REQUIRE(socket_receive(socket, &remote.key, sizeof(remote.key)));
	endpoint_post_send(qp, IBV_WR_RDMA_READ, local, remote);
	endpoint_complete(endpoint);
	REQUIRE(buffer[0] == (uint8_t)number && !memcmp(buffer, buffer + 1, BYTES - 1));
	endpoint_post_send(qp, IBV_WR_SEND, (struct extent){ local.address, 1, local.key }, remote);
	endpoint_complete(endpoint);
	REQUIRE(!ibv_destroy_qp(qp));
}

static struct usage serve_between(const struct endpoint *endpoint, const struct ibv_mr *mr,
				  int socket, long first, long end)
{
	struct usage least = { LONG_MAX, LONG_MAX, LONG_MAX };

	for (long i = first; i < end; i++) {
		serve(endpoint, mr, socket, i);
		if (i >= end - SAMPLED_CLIENTS) {
			const struct usage now = { count_mappings(), count_descriptors(),
						   status_kib("VmRSS:") };

			least = (struct usage){ MIN(least.mappings, now.mappings),
						MIN(least.descriptors, now.descriptors),
						MIN(least.resident_kib, now.resident_kib) };
		}
	}
	dprintf(STDOUT_FILENO,
		"after %ld clients: %ld mappings, %ld descriptors, %ld KiB resident\n", end,
		least.mappings, least.descriptors, least.resident_kib);
	return least;
}

static bool is_within_bounds(long late, long early)
{
	return 100 * late <= 105 * early;
}

int main(int argc, char **argv)
{
	const long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	struct endpoint endpoint;
	const struct ibv_mr *mr;
	struct usage early, late;
	int sockets[2];
	pid_t starter;

	if (count < 10) {
		fprintf(stderr, "usage: %s COUNT\n", argv[0]);
		return 2;
	}
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	starter = child_start();
	if (!starter) {
		start_clients(sockets[1], count);
		return EXIT_SUCCESS;
	}
	REQUIRE(!close(sockets[1]));
	endpoint_open(&endpoint);
	mr = endpoint_register(&endpoint, buffer, BYTES);
	early = serve_between(&endpoint, mr, sockets[0], 0, count / 10);
	late = serve_between(&endpoint, mr, sockets[0], count / 10, count);
	child_expect_success(starter);
	REQUIRE(is_within_bounds(late.mappings, early.mappings));
	REQUIRE(is_within_bounds(late.descriptors, early.descriptors));
	REQUIRE(is_within_bounds(late.resident_kib, early.resident_kib));
	return EXIT_SUCCESS;
}
