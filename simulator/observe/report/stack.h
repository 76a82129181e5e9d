// SPDX-License-Identifier: MIT
/* Backtraces of the program, without the simulator's own frames. Only --check takes any. */
#pragma once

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

/* A line for each frame, "function (file:line)" as far as is known. Never NULL. */
const char *stack_text(struct stack *stack);
