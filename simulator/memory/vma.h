// SPDX-License-Identifier: MIT
/* Reads a process's mappings, by default its own, without allocating. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct vma {
	uint64_t start, end;
	uint64_t offset;
	uint64_t inode; /* 0 for anonymous memory */
	uint64_t device;
	int protection;
	bool shared;
};

struct vma_reader {
	int fd;
	bool as_text;
	unsigned int begin, end; /* of what is unread in text */
	char text[1024];
};

int vma_open(struct vma_reader *reader);
int vma_open_of(struct vma_reader *reader, int pid);
void vma_close(struct vma_reader *reader);

/* Finds the first mapping that ends above the address. Addresses must not go down. */
bool vma_next(struct vma_reader *reader, uint64_t address, struct vma *vma);

/* Private, writable, of no file, and not a stack that is known to be one. */
bool vma_is_plain_memory(const struct vma *vma);
