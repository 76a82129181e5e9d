// SPDX-License-Identifier: MIT
/* Stands for an allocator such as jemalloc, which holds its lock from one fork handler to the next.
 */
#include <pthread.h>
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

__attribute__((constructor)) static void start(void)
{
	pthread_atfork(lock, unlock, unlock);
}
