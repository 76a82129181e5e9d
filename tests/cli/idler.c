// SPDX-License-Identifier: MIT
/* Something for `softhca status` to show. Prints its pid and QP number, and waits to be killed. */
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/preload/loopback.h"

int main(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(7000) };
	struct rdma_cm_id *listener;
	struct loopback loopback;

	loopback_open(&loopback);
	loopback_exchange(&loopback);
	REQUIRE(!rdma_create_id(NULL, &listener, NULL, RDMA_PS_TCP));
	REQUIRE(!rdma_bind_addr(listener, (struct sockaddr *)&any) && !rdma_listen(listener, 1));
	printf("%d %u\n", getpid(), loopback.qp->qp_num);
	fflush(stdout);
	pause();
	return 0;
}
