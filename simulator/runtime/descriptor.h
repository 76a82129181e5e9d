// SPDX-License-Identifier: MIT
/*
 * The descriptors that the simulator keeps in the program's table. To the program they are not
 * open: the wrappers refuse to close them, and move them out of the way of dup2(). A system call
 * made past libc can still take one, so each use first checks that the number has the same file.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct descriptor;

/* Runs while both numbers are open. It calls descriptor_renumber(), or refuses with false. */
typedef bool (*descriptor_mover)(struct descriptor *descriptor, int from, int to);

/* Zeroed, it is closed. While it is open it must stay at one address. */
struct descriptor {
	_Atomic int number; /* plus 1 */
	atomic_uint users;
	atomic_bool lost;    /* the program has taken the number */
	atomic_bool told;    /* and a finding has said so */
	atomic_bool offered; /* descriptor_find() may return it */
	bool anonymous;	     /* like epoll's, its inode is that of many files */
	uint32_t device;
	uint64_t inode;
	_Atomic descriptor_mover moving;
	struct watch *watch; /* guarded by the mutex of polling.c */
};

/*
 * Takes fd over, even on failure, and moves it above the numbers that programs commonly use.
 * A negative fd gives -errno, so the result of open() can be passed straight in.
 */
int descriptor_adopt(struct descriptor *descriptor, int fd);

/*
 * Returns the number, which stays valid until descriptor_put(), or -EBADF, which needs no put. A
 * descriptor that the program has taken gives one finding. The program's dup2() waits for the put,
 * so nothing in between may block for long. Both keep errno. The wrapped fcntl(), dup() and close()
 * refuse the number to the simulator too, which uses syscall() for them.
 */
int descriptor_get(struct descriptor *descriptor);
void descriptor_put(struct descriptor *descriptor);

/* Whether it has been adopted and not closed. It may have been lost. */
static inline bool descriptor_is_open(const struct descriptor *descriptor)
{
	return atomic_load_explicit(&descriptor->number, memory_order_relaxed);
}

/* Closes the file if the number is still its own. Does nothing to a closed one, and keeps errno. */
void descriptor_close(struct descriptor *descriptor);

/* For epoll, which knows a file by its number: has the mover called whenever that changes. */
void descriptor_follow(struct descriptor *descriptor, descriptor_mover mover);

static inline void descriptor_renumber(struct descriptor *descriptor, int fd)
{
	descriptor->number = fd + 1;
}

/* descriptor_get() of the offered descriptor that has this file, and probably this number. */
int descriptor_find(int likely_fd, uint64_t inode, struct descriptor **found);

/*
 * Runs a job on a thread whose descriptor table holds only the standard streams, and returns its
 * result. So it works when the program's table is full, and cannot
 * race with the program's close(). Memory is shared as usual; errno is kept. If Linux gives no
 * more threads, the job runs on the caller's, in the program's table.
 *
 * A job closes what it opens, and neither gets nor adopts a struct descriptor. It uses syscall(),
 * since ThreadSanitizer knows only one table, and leaves findings to its caller.
 */
int descriptors_run_apart(int (*job)(void *argument), void *argument);

/*
 * For a job: opens anew the file behind one of the process's descriptors, or behind a number in the
 * table of the job's caller. Returns fd or -errno. A socket cannot be opened anew.
 */
int descriptor_open_apart(struct descriptor *descriptor, int flags);
int descriptors_open_callers(int fd, int flags);

/* For a job: the same for the offered descriptor with that inode. -ESTALE if there is none. */
int descriptors_open_offered(uint64_t inode, int flags);

/* Whether this thread runs a job, so that its numbers are not the program's. */
bool descriptors_are_apart(void);

/*
 * For the wrappers. All keep errno, and are safe in signal handlers and in the child of a vfork().
 * For a low number that is not ours they make no system call.
 */
bool descriptors_hold_number(int fd);

/* Whether close() must give EBADF: the number is ours, or is not open and could become ours. */
bool descriptors_forbid_close(int fd);

/* Between these our numbers do not change. The second takes the result of the first. */
bool descriptors_freeze(void);
void descriptors_thaw(bool frozen);

/* The lowest of our numbers in the range, or -1. */
int descriptors_first_held(unsigned int first, unsigned int last);

/*
 * The program is about to dup2() source onto fd. Returns 1 if fd now holds a spare file that keeps
 * the number for that, and otherwise 0. -EBUSY is for a signal handler that has interrupted its
 * use.
 */
int descriptors_vacate(int fd, int source);

void descriptors_after_fork(void);
