// SPDX-License-Identifier: MIT
// Barriers and register stores of x86-64.
#pragma once

#include "doorbell/cpu/x86.h"

static inline void write_combining_flush(void)
{
	__asm__ volatile("sfence" ::: "memory");
}

static inline bool mmio_has_store64(void)
{
	return true;
}

static inline void mmio_store64(void *reg, uint64_t value)
{
	__asm__ volatile("movq %1, (%0)" : : "r"(reg), "r"(value) : "memory");
}
