// SPDX-License-Identifier: MIT
// Hands memory to an adapter and takes it back, through the word that says who owns it.
#pragma once

#include <linux/types.h>

#include "doorbell/cpu.h"

/* An adapter that sees the new value also sees every earlier store, and earlier loads are over. */
// NOLINTNEXTLINE(readability-non-const-parameter): the builtin stores through it
static inline void dma_publish32(__be32 *word, __be32 value)
{
	barrier_to_device();
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin stores through it
static inline void dma_publish8(uint8_t *byte, uint8_t value)
{
	barrier_to_device();
	__atomic_store_n(byte, value, __ATOMIC_RELEASE);
}

/* Later loads see all that the adapter wrote before the returned value. */
static inline __be32 dma_observe32(const __be32 *word)
{
	__be32 value = __atomic_load_n(word, __ATOMIC_ACQUIRE);

	barrier_from_device();
	return value;
}

static inline uint8_t dma_observe8(const uint8_t *byte)
{
	uint8_t value = __atomic_load_n(byte, __ATOMIC_ACQUIRE);

	barrier_from_device();
	return value;
}
