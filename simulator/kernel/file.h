// SPDX-License-Identifier: MIT
/*
 * The simulated kernel's open files. Each stands behind a real descriptor, so poll(), O_NONBLOCK,
 * read() and mmap() need no help; this table says which descriptors those are.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

struct kernel_file;

/* Results are a count, or a negative errno. Operations that a file lacks are NULL. */
struct file_ops {
	ssize_t (*write)(struct kernel_file *file, int fd, const void *buffer, size_t length);
	int (*ioctl)(struct kernel_file *file, unsigned long request, void *argument);
	/* The program is about to close fd, which its other threads can use until this returns. */
	void (*closing)(struct kernel_file *file, int fd);
	/* The last descriptor and the last reference are gone. Frees the file. */
	void (*release)(struct kernel_file *file);
};

struct kernel_file {
	const struct file_ops *ops;
	dev_t device; /* what fstat() shows as a character device's number; 0 to leave it alone */
	ino_t inode;
	atomic_uint references;
};

/* Puts a new file behind fd, which then holds its only reference. */
int file_install(struct kernel_file *file, int fd);

/*
 * Takes a reference to the file behind fd, or returns NULL. For a descriptor that is not ours this
 * costs one load and is safe anywhere: in signal handlers, and before constructors have run.
 */
struct kernel_file *file_get(int fd);
struct kernel_file *file_get_of_kind(int fd, const struct file_ops *ops);
void file_hold(struct kernel_file *file);
void file_put(struct kernel_file *file);

/* False for nearly all descriptors that are not ours. It takes no lock. */
bool file_is_listed(int fd);

/* For the holder of a reference: whether fd, once the file's, is so still. */
bool file_is_behind(const struct kernel_file *file, int fd);

/* The program has made copy a duplicate of fd. Whatever copy was before is closed. */
void file_duplicated(int fd, int copy);

/* The program is closing these descriptors. Does nothing in the child of a vfork(). */
void file_closing(unsigned int first, unsigned int last);

void file_after_fork(void);
