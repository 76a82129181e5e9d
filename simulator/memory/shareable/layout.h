// SPDX-License-Identifier: MIT
/*
 * Shareable memory is what the program itself has mapped from a memfd, POSIX or System V shared
 * memory, or hugetlbfs. These are the tables by which its owner offers it, and peers map it.
 */
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	SPACE_OFFERS = 8192,
	/* A peer maps a file in aligned slices of this size, each when it first needs it. */
	SLICE_BYTES = 8 << 20,
	SLICE_SETS = 2048,
	SLICE_WAYS = 4,
};

/* One of the owner's MAP_SHARED mappings. */
struct shared_mapping {
	uint64_t start, end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode; /* for System V, the segment's id */
	bool writable;
};

/* It does not change while a region has it, and peers read it only while they use such a region. */
struct offer {
	_Atomic uint32_t serial; /* 0 if it is free */
	uint32_t regions;	 /* that have it */
	struct shared_mapping mapping;
	uint64_t ipc_namespace; /* 0 unless it is a System V segment */
	char path[192];		/* empty if the file has none, or a longer one */
};
static_assert(sizeof(struct offer) == 256, "a space's fixed cost");

/* A region's offers, which lie side by side in the order of their addresses. */
struct offer_range {
	uint16_t first, count;
};
static_assert(SPACE_OFFERS <= UINT16_MAX, "a range can name them all");

struct slice {
	_Atomic uint64_t key; /* the offer's serial above the slice's number; stored last */
	uint8_t *start;
	uint64_t length;
	uint64_t offset; /* in the file */
	uint32_t offer;
};

/* This process's mappings of one peer's offers. */
struct slices {
	atomic_uint count;
	atomic_uint likely_fd; /* the owner's descriptor of the last file that was looked for */
	_Atomic uint32_t unreachable[SPACE_OFFERS]; /* the serial with which each was found so */
	struct slice sets[SLICE_SETS][SLICE_WAYS];
};
