// SPDX-License-Identifier: MIT
// What x86-64 and i386 have in common. They keep loads in order and stores in order, except on
// write-combining pages, so most barriers only restrain the compiler.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline void barrier_to_device(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void barrier_from_device(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void barrier_before_mmio(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void cpu_relax(void)
{
	__asm__ volatile("pause");
}

/* In assembly, because a compiler may otherwise choose movbe, an immediate or a vector store. */
static inline void mmio_store32(void *reg, uint32_t value)
{
	__asm__ volatile("movl %1, (%0)" : : "r"(reg), "r"(value) : "memory");
}
