// SPDX-License-Identifier: MIT
// Barriers and register stores of i386, where only SSE stores 64 arbitrary bits at once without
// disturbing the floating-point stack.
#pragma once

#include "doorbell/cpu/x86.h"

/* A locked instruction drains the write-combining buffers, and unlike sfence needs no SSE. */
static inline void write_combining_flush(void)
{
	__asm__ volatile("lock; orl $0, (%%esp)" ::: "memory", "cc");
}

static inline bool mmio_has_store64(void)
{
	return __builtin_cpu_supports("sse");
}

__attribute__((target("sse"))) static inline void mmio_store64(void *reg, uint64_t value)
{
	__asm__ volatile("movlps %1, %%xmm0\n\t"
			 "movlps %%xmm0, (%0)"
			 :
			 : "r"(reg), "m"(value)
			 : "xmm0", "memory");
}
