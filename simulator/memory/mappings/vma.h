// SPDX-License-Identifier: MIT
/*
 * Reads a process's mappings, by default its own. This needs no free descriptor, and cannot race
 * with the program's close().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "simulator/memory/mappings/lines.h"

/* What sets a mapping apart from one that mmap() has just made with no special flag. */
enum vma_flag {
	VMA_LOCKED = 1 << 0,
	VMA_LOCKED_ON_FAULT = 1 << 1,
	VMA_DONT_DUMP = 1 << 2,
	VMA_DONT_FORK = 1 << 3,
	VMA_WIPE_ON_FORK = 1 << 4,
	VMA_HUGE_PAGES = 1 << 5,
	VMA_NO_HUGE_PAGES = 1 << 6,
	VMA_RANDOM = 1 << 7,
	VMA_SEQUENTIAL = 1 << 8,
	VMA_NO_RESERVE = 1 << 9,
	VMA_NAMED = 1 << 10, /* anonymous, but with a name such as [heap] */
	VMA_OTHER = 1 << 11,
};

struct vma {
	uint64_t start, end;
	uint64_t offset;
	uint64_t inode; /* 0 for anonymous memory */
	uint64_t device;
	int protection;
	bool shared;
	/* Only after vma_open_with_flags(). */
	uint8_t protection_key;
	uint16_t flags; /* enum vma_flag */
};

enum {
	VMA_BATCH = 24
};

struct vma_reader {
	int error; /* a negative errno, if vma_next() has given false for want of an answer */
	pid_t task;
	bool with_flags;
	struct kept_file *text; /* that this reader has to itself */
	struct vma latest;
	unsigned int next, count; /* in the batch */
	struct vma batch[VMA_BATCH];
	struct lines lines;
};

/*
 * Between these, files of /proc/self stay open, which saves each reader a thread. A forked child
 * must finish too, since they show its parent.
 */
void vma_start(bool with_flags);
void vma_finish(void);

void vma_open(struct vma_reader *reader);
/* Slow: Linux walks the page tables of every mapping up to the last one that is asked for. */
void vma_open_with_flags(struct vma_reader *reader);
/* The task 0 is the own process. */
void vma_open_of(struct vma_reader *reader, pid_t task);
void vma_close(struct vma_reader *reader);

/* Finds the first mapping that ends above the address. Addresses must not go down. */
bool vma_next(struct vma_reader *reader, uint64_t address, struct vma *vma);

/* Finds the process's own mapping at one address. */
bool vma_at(uint64_t address, struct vma *vma);

/* Private, writable, and of no file. */
bool vma_is_private_memory(const struct vma *vma);

/* That, and with no stack in it that is known to be one. Other memory may share a stack's mapping.
 */
bool vma_is_plain_memory(const struct vma *vma);
