// SPDX-License-Identifier: MIT
/* The table by which the transport, which lies below, reaches the checks. */
#include "simulator/observe/check/check.h"

const struct transport_observer check_observer = {
	.holds_sends = check_holds_sends,
	.send_origin = check_send_origin,
	.forget_sends = check_forget_sends,
	.local_memory = check_local_memory,
	.target_memory = check_target_memory,
	.finish = check_sends_finish,
};
