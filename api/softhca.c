// SPDX-License-Identifier: MIT
/* Finds the simulator at run time, so that one test binary serves on real adapters too. */
#pragma GCC visibility push(default)
#include "api/softhca.h"

#include "api/entry.h"
#pragma GCC visibility pop

#include <errno.h>
#include <stdio.h>

#pragma weak softhca_fault_api

static _Thread_local char last_error[1024];

static const struct fault_api *simulator(void)
{
	return softhca_fault_api ? softhca_fault_api() : NULL;
}

static int64_t conclude(int64_t result)
{
	if (result >= 0)
		return result;
	if (result == -ENODEV)
		snprintf(last_error, sizeof(last_error),
			 "this process has no simulated adapters; start it with `softhca run --`");
	else if (result == -ENOENT)
		snprintf(last_error, sizeof(last_error),
			 "no fault has that handle; it was removed, or never injected");
	errno = -result;
	return -1;
}

int softhca_is_present(void)
{
	return simulator() != NULL;
}

int softhca_fault_inject(const char *fault)
{
	const struct fault_api *api = simulator();

	return conclude(api ? api->inject(fault ?: "", last_error, sizeof(last_error)) : -ENODEV);
}

int64_t softhca_fault_count(int handle)
{
	const struct fault_api *api = simulator();

	return conclude(api ? api->count(handle) : -ENODEV);
}

int softhca_fault_remove(int handle)
{
	const struct fault_api *api = simulator();

	return conclude(api ? api->remove(handle) : -ENODEV);
}

const char *softhca_error(void)
{
	return last_error;
}
