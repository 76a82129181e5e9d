// SPDX-License-Identifier: MIT
/* The length of each grace period, and the one switch for them all. */
#include "simulator/runtime/grace.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/service.h"

static const uint64_t periods[GRACES] = {
	[GRACE_LISTEN] = 200 * MILLISECOND,	   [GRACE_EVENT_FETCH] = 200 * MILLISECOND,
	[GRACE_CHANNEL_CLOSE] = 200 * MILLISECOND, [GRACE_IWARP_CLOSE] = 400 * MILLISECOND,
	[GRACE_LAST_ACK] = GRACE_UNLIMITED,	   [GRACE_RNR_EARLY_RETRY] = GRACE_UNLIMITED,
};

static bool switched_off;

static void read_switch(void)
{
	const char *value = getenv(GRACE_VARIABLE);

	switched_off = value && !strcmp(value, "0");
}

uint64_t grace_period(enum grace grace)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_switch);
	return switched_off || diag_is_strict() ? 0 : periods[grace];
}
