// SPDX-License-Identifier: MIT
/* What libsofthca and the providers call for the sake of faults. */
#include <stdio.h>
#include <unistd.h>

#include "api/entry.h"
#include "kernel-abi/kick.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/session.h"
#include "simulator/preload/next.h"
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
	own_subject.injector = getpid();
	handle = fault_inject(fault, host, getpid(), cause);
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

EXPORT const struct fault_api *softhca_fault_api(void)
{
	static const struct fault_api api = { inject, fault_times_fired, take_back };

	return session_host() ? &api : NULL;
}

EXPORT void softhca_context_opened(struct ibv_context *context)
{
	const struct hca_context *ours = uverbs_hca_context(context->cmd_fd);

	if (ours)
		fault_calls_offer(context, ours->device.adapter);
}

EXPORT void softhca_context_closing(struct ibv_context *context)
{
	fault_calls_withdraw(context);
}
