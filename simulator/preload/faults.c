// SPDX-License-Identifier: MIT
/* Exports what libsofthca and the providers call for the sake of faults. */
#include "kernel-abi/kick.h"
#include "simulator/kernel/fault_calls.h"
#include "simulator/preload/next.h"

EXPORT const struct fault_api *softhca_fault_api(void)
{
	return kernel_fault_api();
}

EXPORT void softhca_context_opened(struct ibv_context *context)
{
	kernel_context_opened(context);
}

EXPORT void softhca_context_closing(struct ibv_context *context)
{
	kernel_context_closing(context);
}
