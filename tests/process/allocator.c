// SPDX-License-Identifier: MIT
/* Stands for an allocator such as jemalloc, which holds its lock from one fork handler to the next.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

__attribute__((visibility("default"))) void *malloc(size_t size)
{
	static atomic_bool has_started;

	if (!atomic_exchange(&has_started, true))
		pthread_atfork(lock, unlock, unlock);
	lock();
	unlock();
	return __libc_malloc(size);
}

__attribute__((visibility("default"))) void free(void *block)
{
	lock();
	unlock();
	__libc_free(block);
}
