// SPDX-License-Identifier: MIT
/* madvise() and mremap() for the program. Each is given the function that its wrapper hides. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/* The caller is an address in the code that gives the advice. */
int kernel_madvise(void *start, size_t length, int advice, const void *caller,
		   __typeof__(madvise) *next);
void *kernel_mremap(void *start, size_t old_length, size_t new_length, int flags, void *target,
		    __typeof__(mremap) *next);
