// SPDX-License-Identifier: MIT
/*
 * A process whose main() calls pthread_exit() ends with its last thread. libc counts the
 * simulator's threads too, so the service thread has to see to that.
 */
#pragma once

/* On the main thread: at start-up, and in a forked child, where the thread that forked is that. */
void last_thread_mark_main(void);

/*
 * At exit. If libc has called exit() because its count of threads fell to 0, the next thread that
 * came and went would call it again.
 */
void last_thread_keep_count(void);

/* For the service thread: once in each round, and when it has ended. */
void last_thread_review(void);
void last_thread_forget(void);
