// SPDX-License-Identifier: MIT
/* Traffic between the two sides of a case. */
#include "tests/process/side.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum part {
	SOURCE,
	RECEIVED,
	WRITTEN,
	PARTS
};

void side_fork(struct side *side)
{
	int sockets[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	*side = (struct side){ .child = child_start() };
	side->socket = sockets[!side->child];
	close(sockets[!!side->child]);
}

void side_open(struct side *side)
{
	endpoint_open(&side->endpoint);
	side->buffer = calloc(PARTS, SIDE_BYTES);
	REQUIRE(side->buffer);
	side->mr = endpoint_register(&side->endpoint, side->buffer, (size_t)PARTS * SIDE_BYTES);
}

void side_sync(const struct side *side)
{
	char byte;

	socket_swap(side->socket, "", &byte, 1);
}

void side_connect(struct side *side)
{
	side->qp = endpoint_meet(&side->endpoint, side->socket);
}

static uint8_t *bytes_of(const struct side *side, enum part part)
{
	return side->buffer + (size_t)part * SIDE_BYTES;
}

static struct extent extent_of(const struct side *side, enum part part, uint32_t key)
{
	return (struct extent){ (uintptr_t)bytes_of(side, part), SIDE_BYTES, key };
}

void side_trade(struct side *side)
{
	const struct extent source = extent_of(side, SOURCE, side->mr->lkey);
	const struct extent offered = extent_of(side, WRITTEN, side->mr->rkey);
	struct extent remote;

	side->round++;
	for (size_t i = 0; i < SIDE_BYTES; i++)
		side->buffer[i] = side->round + i * 7;
	endpoint_post_recv(side->qp, extent_of(side, RECEIVED, side->mr->lkey));
	socket_swap(side->socket, &offered, &remote, sizeof(remote));
	endpoint_post_send(side->qp, IBV_WR_RDMA_WRITE, source, remote);
	endpoint_post_send(side->qp, IBV_WR_SEND, source, remote);
	for (int i = 0; i < 3; i++)
		endpoint_complete(&side->endpoint);
	REQUIRE(!memcmp(bytes_of(side, RECEIVED), side->buffer, SIDE_BYTES));
	REQUIRE(!memcmp(bytes_of(side, WRITTEN), side->buffer, SIDE_BYTES));
	side_sync(side);
}

void side_finish(const struct side *side)
{
	side_sync(side);
	if (!side->child)
		exit(EXIT_SUCCESS);
	child_expect_success(side->child);
}

int run_named_case(int argc, char **argv, const struct named_case *cases)
{
	for (; argc == 2 && cases->name; cases++) {
		if (!strcmp(cases->name, argv[1])) {
			cases->run();
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: %s CASE\n", argv[0]);
	return EXIT_FAILURE;
}
