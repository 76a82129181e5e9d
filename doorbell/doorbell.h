// SPDX-License-Identifier: MIT
// Stores to an adapter's register page. Each is ordered after the caller's earlier stores to
// memory, is never torn, and is then reported to the page's kick hook if it has one.
//
// Doorbells of different threads arrive in no particular order. Where the order matters, ring while
// holding the queue's lock.
#pragma once

#include <linux/types.h>
#include <string.h>

#include "doorbell/kick.h"
#include "doorbell/spinlock.h"

struct doorbell_page {
	uint8_t *base;
	struct kick_hook *hook; /* NULL when the adapter sees the stores by itself */
	struct spinlock lock;	/* keeps other stores out of one that takes several instructions */
};

static inline void doorbell_kick(const struct doorbell_page *page, uint32_t offset,
				 const void *bytes, uint32_t length)
{
	if (page->hook)
		page->hook->kick(page->hook, offset, bytes, length);
}

/* The value is already in the register's byte order. */
static inline void doorbell_ring32(struct doorbell_page *page, uint32_t offset, uint32_t value)
{
	barrier_before_mmio();
	if (mmio_has_store64()) {
		mmio_store32(page->base + offset, value);
	} else {
		/* This must not land between the halves of another thread's doorbell. */
		spin_lock(&page->lock);
		mmio_store32(page->base + offset, value);
		spin_unlock(&page->lock);
	}
	doorbell_kick(page, offset, &value, sizeof(value));
}

/* The first word goes to the lower address. */
static inline void doorbell_ring64(struct doorbell_page *page, uint32_t offset, __be32 first,
				   __be32 second)
{
	const __be32 words[2] = { first, second };

	barrier_before_mmio();
	if (mmio_has_store64()) {
		uint64_t both;

		memcpy(&both, words, sizeof(both));
		mmio_store64(page->base + offset, both);
	} else {
		spin_lock(&page->lock);
		mmio_store32(page->base + offset, first);
		mmio_store32(page->base + offset + sizeof(first), second);
		spin_unlock(&page->lock);
	}
	doorbell_kick(page, offset, words, sizeof(words));
}
