// SPDX-License-Identifier: MIT
/*
 * System calls made past libc. Its wrappers are cancellation points, and sanitizers and the
 * registration caches of UCX and MPI hook them: none of those may see the adapter at work.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline uint8_t *as_pointer(uint64_t address)
{
	return (uint8_t *)(uintptr_t)address;
}

static inline uint64_t page_down(uint64_t address)
{
	return address & -(uint64_t)getpagesize();
}

static inline uint64_t page_up(uint64_t address)
{
	return page_down(address + getpagesize() - 1);
}

/* Returns NULL on failure. */
static inline uint8_t *sys_mmap(uint64_t address, uint64_t length, int protection, int flags,
				int fd, uint64_t offset)
{
	const long result =
		syscall(SYS_mmap, address, length, (long)protection, (long)flags, (long)fd, offset);

	return result == -1 ? NULL : as_pointer(result);
}

static inline void sys_munmap(const void *start, uint64_t length)
{
	syscall(SYS_munmap, start, length);
}

/* Puts a mapping in the place of another, in one step. */
static inline bool sys_replace(uint64_t address, const uint8_t *replacement, uint64_t length)
{
	return syscall(SYS_mremap, replacement, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
		       address) != -1;
}

static inline void sys_close(int fd)
{
	syscall(SYS_close, fd);
}

/*
 * Maps part of a file, or private memory if fd is -1, for the adapter's use. Its holes stay out of
 * core dumps and of mlockall(MCL_FUTURE).
 */
uint8_t *map_for_adapter(int fd, uint64_t offset, uint64_t length);

/* Whole transfers between a file and this process's memory. A bad address gives -EFAULT. */
int file_to_memory(int fd, uint64_t offset, uint64_t address, uint64_t length);
int memory_to_file(int fd, uint64_t offset, uint64_t address, uint64_t length);

/* Sets a file's size, without the SIGXFSZ that RLIMIT_FSIZE would raise. */
int file_resize(int fd, uint64_t size);
void file_punch(int fd, uint64_t offset, uint64_t length);
