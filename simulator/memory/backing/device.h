// SPDX-License-Identifier: MIT
/*
 * Device memory: pages of a context's command file, which the provider maps. The adapter has a
 * mapping of its own, so a region there is reached as any shareable memory is, whatever the program
 * does with the provider's. Callers hold the kernel's mutex. Failures have been reported.
 */
#pragma once

#include "simulator/runtime/descriptor.h"

#include <stdint.h>

struct device_memory {
	uint8_t *start;	 /* of the adapter's mapping */
	uint64_t length; /* as the program asked */
	uint64_t offset; /* in the file */
};

/*
 * Takes zeroed pages at that offset of the file, or gives -EBUSY, without a finding, if they are
 * taken. The file itself keeps the account, since a forked child shares it.
 */
int device_memory_take(struct device_memory *memory, struct descriptor *file, uint64_t offset,
		       uint64_t length);
void device_memory_give(const struct device_memory *memory, struct descriptor *file);
/* The address for a region of part of it. */
int device_memory_locate(const struct device_memory *memory, uint64_t offset, uint64_t length,
			 uint64_t *address);
