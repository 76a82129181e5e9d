// SPDX-License-Identifier: MIT
/*
 * usage: footprint-locked before|after
 *
 * mlockall(), before or after the device is opened, makes little resident. It exits with 77 where
 * it may not lock even that little.
 */
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/footprint/usage.h"
#include "tests/support/endpoint.h"

enum {
	MOST_KIB = 64 << 10,
	SKIPPED = 77,
};

static uint32_t words[2];

static bool may_lock_enough(void)
{
	const size_t length = MOST_KIB * 1024L;
	void *memory = mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool locked;

	REQUIRE(memory != MAP_FAILED);
	locked = !mlock2(memory, length, MLOCK_ONFAULT);
	REQUIRE(!munmap(memory, length));
	return locked;
}

static void exchange(int socket)
{
	struct endpoint endpoint;
	struct ibv_qp *qp;
	uint32_t key;

	endpoint_open(&endpoint);
	REQUIRE(rdma_create_event_channel());
	key = endpoint_register(&endpoint, words, sizeof(words))->lkey;
	qp = endpoint_meet(&endpoint, socket);
	words[0] = 7;
	endpoint_post_recv(qp, (struct extent){ (uintptr_t)&words[1], sizeof(words[1]), key });
	endpoint_post_send(qp, IBV_WR_SEND,
			   (struct extent){ (uintptr_t)&words[0], sizeof(words[0]), key },
			   (struct extent){ 0 });
	endpoint_complete(&endpoint);
	endpoint_complete(&endpoint);
	REQUIRE(words[1] == 7);
}

int main(int argc, char **argv)
{
	const bool before = argc == 2 && !strcmp(argv[1], "before");
	int sockets[2];
	char done = 0;
	pid_t peer;

	if (!may_lock_enough()) {
		printf("skipped: this process may not lock %d KiB\n", MOST_KIB);
		return SKIPPED;
	}
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	peer = child_start();
	if (!peer) {
		exchange(sockets[1]);
		socket_swap(sockets[1], &done, &done, sizeof(done));
		return EXIT_SUCCESS;
	}
	REQUIRE(!close(sockets[1]));
	REQUIRE(!before || !mlockall(MCL_CURRENT | MCL_FUTURE));
	exchange(sockets[0]);
	REQUIRE(before || !mlockall(MCL_CURRENT | MCL_FUTURE));
	dprintf(STDOUT_FILENO, "%ld KiB are resident and %ld locked\n", status_kib("VmRSS:"),
		status_kib("VmLck:"));
	REQUIRE(status_kib("VmRSS:") < MOST_KIB);
	socket_swap(sockets[0], &done, &done, sizeof(done));
	child_expect_success(peer);
	return EXIT_SUCCESS;
}
