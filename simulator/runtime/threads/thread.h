// SPDX-License-Identifier: MIT
/* The simulator's own threads, and keeping the program's signal handlers out of its work. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* It must stay in place for as long as the thread runs. */
struct thread {
	pthread_t handle;
	pid_t task; /* written by the thread, and read once that has been joined */
	void *(*run)(void *argument);
	void *argument;
};

/* Starts a thread that takes no signal, with this much stack beside its thread-local storage. */
int thread_start(struct thread *thread, size_t stack_size, void *(*run)(void *), void *argument);

/*
 * Unlike pthread_join(), this is no cancellation point, and waits until Linux no longer counts the
 * thread: unshare() and setns() refuse a user namespace to a process that has two.
 */
void thread_join(const struct thread *thread);

/*
 * Between these the thread is as if in a system call: it cannot be cancelled, and asynchronous
 * signals stay pending. They nest, keep errno, and are safe in signal handlers.
 */
void signals_hold(void);
void signals_release(void);

/*
 * A mutex that is held only with signals held off. fork() waits for the command that is running, so
 * a handler that forks must not have interrupted the holder of a mutex that commands wait for.
 */
static inline void lock_masked(pthread_mutex_t *mutex)
{
	signals_hold();
	pthread_mutex_lock(mutex);
}

static inline void unlock_masked(pthread_mutex_t *mutex)
{
	pthread_mutex_unlock(mutex);
	signals_release();
}

/* Sleeps while *word is expected, until a time of clock_now(), or for ever if that is 0. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);

/* Wakes all who sleep on the word, in any process. Both keep errno. */
void futex_wake(_Atomic uint32_t *word);

/*
 * Lets another thread run, in a wait that began at this time of clock_now(). It yields at first,
 * and later sleeps, since a thread of lower real-time priority gains nothing by a yield. Keeps
 * errno.
 */
void thread_give_way(uint64_t since);
