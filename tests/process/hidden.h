// SPDX-License-Identifier: MIT
/* Tells the simulator's descriptors by their being open to Linux, and not to libc. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The tests keep every descriptor below this. */
enum {
	NUMBERS = 1024
};

static inline bool is_hidden(int fd)
{
	return syscall(SYS_fcntl, fd, F_GETFD) >= 0 && fcntl(fd, F_GETFD) < 0;
}
