// SPDX-License-Identifier: MIT
// Barriers and register stores in C11, for either byte order. They are enough for a simulated
// adapter on any CPU; a real one may need stronger barriers or special instructions.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

static inline void barrier_to_device(void)
{
	atomic_thread_fence(memory_order_release);
}

static inline void barrier_from_device(void)
{
	atomic_thread_fence(memory_order_acquire);
}

static inline void barrier_before_mmio(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}

static inline void write_combining_flush(void)
{
	atomic_thread_fence(memory_order_seq_cst);
}

static inline void cpu_relax(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

static inline void mmio_store32(void *reg, uint32_t value)
{
	atomic_store_explicit((volatile _Atomic uint32_t *)reg, value, memory_order_relaxed);
}

/* A 32-bit CPU's atomic 64-bit store may be a loop that reads, which a register does not allow. */
static inline bool mmio_has_store64(void)
{
	return UINTPTR_MAX >= UINT64_MAX;
}

static inline void mmio_store64(void *reg, uint64_t value)
{
	atomic_store_explicit((volatile _Atomic uint64_t *)reg, value, memory_order_relaxed);
}
