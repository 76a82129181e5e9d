// SPDX-License-Identifier: MIT
/* Injects and removes faults for libsofthca. */
#include <stdio.h>

#include "simulator/kernel/fault_calls.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/session.h"
#include "simulator/transport/faults.h"

/* The service thread would do it a moment later, which a test would have to wait for. */
static void tell_own_contexts(void)
{
	if (process_self)
		faults_attend();
}

static int inject(const char *fault, char *error, size_t error_size)
{
	const unsigned int host = session_host()->number;
	char cause[FAULT_ERROR_MAX];
	int handle;

	kernel_lock();
	handle = fault_inject(fault, host, true, cause);
	tell_own_contexts();
	kernel_unlock();
	if (handle < 0)
		snprintf(error, error_size, "%s", cause);
	return handle;
}

static int take_back(int handle)
{
	int error;

	kernel_lock();
	error = fault_remove(handle);
	tell_own_contexts();
	kernel_unlock();
	return error;
}

const struct fault_api *kernel_fault_api(void)
{
	static const struct fault_api api = { inject, fault_times_fired, take_back };

	return session_host() ? &api : NULL;
}
