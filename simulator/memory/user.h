// SPDX-License-Identifier: MIT
/* Access to memory that the program named: a bad address gives -EFAULT, not a crash. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Both need a running device. */
int copy_from_user(void *to, uint64_t from, size_t length);
int copy_to_user(uint64_t to, const void *from, size_t length);
