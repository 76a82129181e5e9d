// SPDX-License-Identifier: MIT
/* Sends to a QP that does not exist, and so fails after a finding. */
#include "tests/preload/loopback.h"

int main(void)
{
	struct loopback loopback;

	loopback_open(&loopback);
	reconnect(loopback.qp, loopback.qp->qp_num + 1000);
	loopback_exchange(&loopback);
	return 0;
}
