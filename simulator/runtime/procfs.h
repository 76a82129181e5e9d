// SPDX-License-Identifier: MIT
/* Reaches /proc, also after the program has left it behind with chroot(). Names omit "/proc/". */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

/* Between these, a descriptor of /proc stands in when the path is gone. */
void procfs_keep(void);
void procfs_release(void);

/* Like the system calls, these set errno. */
int procfs_open(const char *name, int flags);
ssize_t procfs_readlink(const char *name, char *text, size_t size);
int procfs_stat(const char *name, struct stat *status);

/* Opens the file behind one of the calling thread's descriptors anew. */
int procfs_reopen(int fd, int flags);

/* For the thread of a job, before it gives up the program's descriptors. */
void procfs_enter(void);

/* For a job, and calls that take only a path: what to put before a name. */
const char *procfs_prefix(void);
