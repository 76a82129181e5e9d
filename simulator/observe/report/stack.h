// SPDX-License-Identifier: MIT
/*
 * Backtraces of the program, without the simulator's own frames. Only --check and
 * --suppressions take any.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Equal backtraces share one of these, and it lasts as long as the process. */
struct stack;

/* Loads the unwinder, which must not first happen with a lock held. */
void stacks_start(void);
void stacks_after_fork(void);

/* Returns NULL on the service thread, before stacks_start(), and when there is no room. */
struct stack *stack_capture(void);

/* For calls that may be too frequent to afford one each: it then gives NULL for most. */
struct stack *stack_sample(uint64_t now);
/* From now on that gives one for every call. */
void stacks_stop_sampling(void);
bool stacks_are_sampled(void);

struct frame {
	const struct frame *caller;
	const char *text; /* "function (file:line)", as far as is known */
	const char
		*signature;   /* the function's name as it is shown, or NULL if that is not known */
	const char *function; /* the same without parameters or a compiler's suffix */
	const char *object;   /* the path of the library or program */
	bool is_in_system_header;
};

/* Returns the innermost frame, or NULL. They last as long as the stack, which may be NULL. */
const struct frame *stack_frames(struct stack *stack);
