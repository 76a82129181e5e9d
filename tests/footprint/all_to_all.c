// SPDX-License-Identifier: MIT
/* 16 processes talk all-to-all under `ulimit -v 2000000`, and no peer costs more than 16 MiB. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/footprint/usage.h"
#include "tests/support/endpoint.h"

enum {
	PROCESSES = 16,
	LIMIT_KIB = 2000000,
	PEER_KIB = 16 << 10,
};

/* [i][j] is the end that process i has of its socket to process j. */
static int sockets[PROCESSES][PROCESSES];

static struct {
	uint32_t own, received, written, read;
} words;

static struct extent extent_of(const uint32_t *word, uint32_t key)
{
	return (struct extent){ (uintptr_t)word, sizeof(*word), key };
}

static void talk(const struct endpoint *endpoint, const struct ibv_mr *mr, int socket,
		 uint32_t peer)
{
	struct ibv_qp *qp = endpoint_meet(endpoint, socket);
	const struct extent own = extent_of(&words.own, mr->lkey);
	uint32_t key;

	endpoint_post_recv(qp, extent_of(&words.received, mr->lkey));
	socket_swap(socket, &mr->rkey, &key, sizeof(key));
	endpoint_post_send(qp, IBV_WR_RDMA_READ, extent_of(&words.read, mr->lkey),
			   extent_of(&words.own, key));
	endpoint_post_send(qp, IBV_WR_RDMA_WRITE, own, extent_of(&words.written, key));
	endpoint_post_send(qp, IBV_WR_SEND, own, (struct extent){ 0 });
	for (int i = 0; i < 4; i++)
		endpoint_complete(endpoint);
	REQUIRE(words.received == peer && words.written == peer && words.read == peer);
	socket_swap(socket, &mr->rkey, &key, sizeof(key));
}

static void run(uint32_t self)
{
	struct endpoint endpoint;
	const struct ibv_mr *mr;
	long before, cost;
	char done = 0;

	endpoint_open(&endpoint);
	mr = endpoint_register(&endpoint, &words, sizeof(words));
	words.own = self;
	words.received = words.written = words.read = self;
	before = status_kib("VmSize:");
	for (uint32_t round = 1; round < PROCESSES; round++)
		talk(&endpoint, mr, sockets[self][self ^ round], self ^ round);
	cost = (status_kib("VmSize:") - before) / (PROCESSES - 1);
	dprintf(STDOUT_FILENO, "process %u: %ld KiB alone, and %ld more for each peer\n", self,
		before, cost);
	REQUIRE(cost <= PEER_KIB);
	/* A peer that had left would have been unmapped. */
	for (uint32_t round = 1; round < PROCESSES; round++)
		socket_swap(sockets[self][self ^ round], &done, &done, sizeof(done));
}

static void close_sockets_except(int self)
{
	for (int i = 0; i < PROCESSES; i++) {
		for (int j = 0; j < PROCESSES; j++)
			REQUIRE(i == self || i == j || !close(sockets[i][j]));
	}
}

int main(void)
{
	const struct rlimit limit = { LIMIT_KIB * 1024L, LIMIT_KIB * 1024L };
	pid_t children[PROCESSES];

	REQUIRE(!setrlimit(RLIMIT_AS, &limit));
	for (int i = 0; i < PROCESSES; i++) {
		for (int j = 0; j < i; j++) {
			int pair[2];

			REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
			sockets[i][j] = pair[0];
			sockets[j][i] = pair[1];
		}
	}
	for (int i = 0; i < PROCESSES; i++) {
		children[i] = child_start();
		if (!children[i]) {
			close_sockets_except(i);
			run(i);
			return EXIT_SUCCESS;
		}
	}
	close_sockets_except(-1);
	for (int i = 0; i < PROCESSES; i++)
		child_expect_success(children[i]);
	return EXIT_SUCCESS;
}
