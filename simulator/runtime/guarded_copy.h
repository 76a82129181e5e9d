// SPDX-License-Identifier: MIT
/*
 * Copies with the CPU to or from memory that the program may have unmapped, protected or truncated.
 * A fault ends the copy and not the process, so that no system call has to check the addresses.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Until this has been called, no thread can make such copies. */
void guarded_copy_start(void);

/* Lets one of the simulator's threads, which block all signals, make them too. */
void guarded_copy_enrol_thread(void);

enum guard_state {
	GUARD_UNKNOWN,
	GUARD_WORKS,
	GUARD_FAILS, /* Linux kills a thread that faults while it blocks the signal */
};

extern _Thread_local enum guard_state guard_state __attribute__((tls_model("initial-exec")));

bool guarded_copy_find_out(void);

/* Whether this thread may call guarded_copy(). */
static inline bool guarded_copy_is_possible(void)
{
	return __builtin_expect(guard_state == GUARD_WORKS, 1) ||
	       (guard_state == GUARD_UNKNOWN && guarded_copy_find_out());
}

/* The thread's signal mask may have changed. */
static inline void guarded_copy_forget_mask(void)
{
	guard_state = GUARD_UNKNOWN;
}

/*
 * Returns false after a fault, with any part copied. The last `tail` bytes, at most 8, land last
 * and as one store. No sanitizer sees the copy, as none sees an adapter's.
 */
bool guarded_copy(uint8_t *to, const uint8_t *from, uint32_t length, uint32_t tail);

/*
 * For the adapter's own memory, which cannot fault. A program's ThreadSanitizer would see memcpy()
 * but not the locks that order it.
 */
void unseen_copy(void *to, const void *from, uint32_t length);

/* Has the function read those bytes where they are. Returns false if a fault has cut it short. */
bool guarded_read(const uint8_t *bytes, uint32_t length,
		  void (*read)(const uint8_t *bytes, uint32_t length, uint64_t *result),
		  uint64_t *result);
