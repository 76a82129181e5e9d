// SPDX-License-Identifier: MIT
/* The table from the program's descriptors to the simulated kernel's files. */
#include "simulator/kernel/file.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/descriptor.h"

enum {
	MAX_DESCRIPTORS = 1 << 17
};

/* The mutex keeps a file from being freed between finding it and taking a reference. */
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kernel_file *_Atomic table[MAX_DESCRIPTORS];
static atomic_uint table_end;
static _Atomic pid_t table_pid;

/* Past the wrappers, which would ask us. */
static ino_t inode_of(int fd)
{
	struct stat status;

	return syscall(SYS_fstat, fd, &status) ? 0 : status.st_ino;
}

bool file_is_listed(int fd)
{
	return (unsigned int)fd < atomic_load_explicit(&table_end, memory_order_relaxed) &&
	       table[fd] && !descriptors_are_apart();
}

/* The child of a vfork() has descriptors of its own, but our memory. */
static bool is_our_table(void)
{
	return getpid() == table_pid && !descriptors_are_apart();
}

/* Takes over the caller's reference. */
static void replace(unsigned int fd, struct kernel_file *file)
{
	struct kernel_file *old;

	pthread_mutex_lock(&table_mutex);
	old = atomic_exchange(&table[fd], file);
	if (fd >= table_end)
		table_end = fd + 1;
	pthread_mutex_unlock(&table_mutex);
	if (old)
		file_put(old);
}

int file_install(struct kernel_file *file, int fd)
{
	if (fd >= MAX_DESCRIPTORS)
		return diag_refuse(
			EMFILE, RULE_LIMIT,
			"an RDMA descriptor would be number %d, and must be below %d; close "
			"some files",
			fd, MAX_DESCRIPTORS);
	table_pid = getpid();
	file->inode = inode_of(fd);
	file->references = 1;
	replace(fd, file);
	return 0;
}

struct kernel_file *file_get_of_kind(int fd, const struct file_ops *ops)
{
	struct kernel_file *file;
	int saved_errno;

	if (likely(!file_is_listed(fd)))
		return NULL;
	saved_errno = errno;
	pthread_mutex_lock(&table_mutex);
	file = table[fd];
	/* The program can close a descriptor in ways that no wrapper sees. */
	if (file && (!ops || file->ops == ops) && file->inode == inode_of(fd))
		file_hold(file);
	else
		file = NULL;
	pthread_mutex_unlock(&table_mutex);
	errno = saved_errno;
	return file;
}

struct kernel_file *file_get(int fd)
{
	return file_get_of_kind(fd, NULL);
}

void file_hold(struct kernel_file *file)
{
	file->references++;
}

void file_put(struct kernel_file *file)
{
	const int saved_errno = errno;

	if (!--file->references)
		file->ops->release(file);
	errno = saved_errno;
}

bool file_is_behind(const struct kernel_file *file, int fd)
{
	return file_is_listed(fd) && table[fd] == file;
}

void file_duplicated(int fd, int copy)
{
	if (fd != copy && (file_is_listed(fd) || file_is_listed(copy)) && copy >= 0 &&
	    copy < MAX_DESCRIPTORS && is_our_table())
		replace(copy, file_get(fd));
}

static void close_one(int fd)
{
	struct kernel_file *file = file_get(fd);

	if (file && file->ops->closing)
		file->ops->closing(file, fd);
	replace(fd, NULL);
	if (file)
		file_put(file);
}

void file_closing(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < table_end; fd++) {
		if (table[fd] && is_our_table())
			close_one((int)fd);
	}
}

void file_after_fork(void)
{
	pthread_mutex_init(&table_mutex, NULL);
	table_pid = getpid();
}
