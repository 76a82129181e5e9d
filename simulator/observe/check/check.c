// SPDX-License-Identifier: MIT
/* The table by which the transport, which lies below, reaches the checks. */
#include "simulator/observe/check/check.h"

#include "simulator/observe/check/internal.h"

static void finish(void)
{
	holds_finish();
	loans_finish();
}

const struct transport_observer check_observer = {
	.run = check_run,
	.send_origin = check_send_origin,
	.forget_sends = check_forget_sends,
	.local_memory = check_local_memory,
	.target_memory = check_target_memory,
	.receive = check_receive,
	.finish = finish,
};
