// SPDX-License-Identifier: MIT
/* The wrappers of calls that change mappings. mmap() has none: UCX would overwrite it. */
#include <stdarg.h>

#include "simulator/kernel/mman.h"
#include "simulator/preload/next.h"

EXPORT int madvise(void *start, size_t length, int advice)
{
	return kernel_madvise(start, length, advice, __builtin_return_address(0), NEXT(madvise));
}

/* libc's makes the system call by itself, for all advice but this one, which it ignores. */
EXPORT int posix_madvise(void *start, size_t length, int advice)
{
	const int saved_errno = errno;
	int error;

	if (advice == POSIX_MADV_DONTNEED)
		return NEXT(posix_madvise)(start, length, advice);
	error = kernel_madvise(start, length, advice, NULL, NEXT(madvise)) ? errno : 0;
	errno = saved_errno;
	return error;
}

EXPORT void *mremap(void *start, size_t old_length, size_t new_length, int flags, ...)
{
	void *target = NULL;

	if (flags & MREMAP_FIXED) {
		va_list arguments;

		va_start(arguments, flags);
		target = va_arg(arguments, void *);
		va_end(arguments);
	}
	return kernel_mremap(start, old_length, new_length, flags, target, NEXT(mremap));
}
