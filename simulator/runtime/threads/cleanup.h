// SPDX-License-Identifier: MIT
/* Tidies up after a blocking call that the program may leave by cancellation or by longjmp(). */
#pragma once

#include <pthread.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/*
 * What libc's own blocking calls use. longjmp() runs such a handler, whereas one of
 * pthread_cleanup_push() would stay on the thread's list and crash its pthread_exit().
 */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *),
			   void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int runs_handler);

/* For such a handler. Cancellation leaves AddressSanitizer's marks on the frames that it drops. */
static inline void forget_dropped_frames(void)
{
#ifdef __SANITIZE_ADDRESS__
	__asan_handle_no_return();
#endif
}
