// SPDX-License-Identifier: MIT
// Barriers and register stores of AArch64. An adapter is in the outer shareable domain, which
// C11's fences do not reach.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline void barrier_to_device(void)
{
	__asm__ volatile("dmb oshst" ::: "memory");
}

static inline void barrier_from_device(void)
{
	__asm__ volatile("dmb oshld" ::: "memory");
}

static inline void barrier_before_mmio(void)
{
	__asm__ volatile("dmb oshst" ::: "memory");
}

static inline void write_combining_flush(void)
{
	__asm__ volatile("dsb st" ::: "memory");
}

static inline void cpu_relax(void)
{
	__asm__ volatile("yield");
}

/* In assembly, so that the compiler neither pairs stores nor updates the base register. */
static inline void mmio_store32(void *reg, uint32_t value)
{
	__asm__ volatile("str %w1, [%0]" : : "r"(reg), "r"(value) : "memory");
}

static inline bool mmio_has_store64(void)
{
	return true;
}

static inline void mmio_store64(void *reg, uint64_t value)
{
	__asm__ volatile("str %x1, [%0]" : : "r"(reg), "r"(value) : "memory");
}
