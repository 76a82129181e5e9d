// SPDX-License-Identifier: MIT
/* Wrappers that pass commands to the simulator's files, and follow their descriptors. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/file.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/session.h"
#include "simulator/observe/report/standard_error.h"
#include "simulator/preload/next.h"
#include "simulator/preload/sleep.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/threads/cleanup.h"

static void put_file(void *file)
{
	file_put(file);
}

/* A command may block, and its thread may be cancelled there. */
static __attribute__((noinline)) ssize_t write_command(struct kernel_file *file, int fd,
						       const void *buffer, size_t length)
{
	const int saved_errno = errno;
	struct _pthread_cleanup_buffer cleanup;
	ssize_t result;

	_pthread_cleanup_push(&cleanup, put_file, file);
	result = file->ops->write(file, fd, buffer, length);
	_pthread_cleanup_pop(&cleanup, true);
	errno = saved_errno;
	return libc_result(result);
}

EXPORT ssize_t write(int fd, const void *buffer, size_t length)
{
	struct kernel_file *file = file_get(fd);

	if (likely(!file))
		return NEXT(write)(fd, buffer, length);
	if (file->ops->write)
		return write_command(file, fd, buffer, length);
	file_put(file);
	return libc_result(-EINVAL);
}

/* Linux answers these for any file, before its driver sees them. */
static bool is_generic(unsigned long request)
{
	return request == FIONBIO || request == FIOASYNC || request == FIOCLEX ||
	       request == FIONCLEX;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct kernel_file *file = is_generic(request) ? NULL : file_get(fd);
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);

	if (file) {
		const int saved_errno = errno;
		const int result =
			file->ops->ioctl ? file->ops->ioctl(file, request, argument) : -ENOTTY;

		file_put(file);
		errno = saved_errno;
		return libc_result(result);
	}
	if (interface_knows_ioctl(request) && session_host())
		return libc_result(interface_ioctl(session_host(), fd, request, argument));
	return NEXT(ioctl)(fd, request, argument);
}

/* Comes before the real call, after which another thread may get the same number. */
static void closing(unsigned int first, unsigned int last)
{
	const int saved_errno = errno;

	if (descriptors_are_apart())
		return;
	if (first <= STDERR_FILENO && last >= STDERR_FILENO)
		standard_error_set_open(false);
	file_closing(first, last);
	sleep_forget_descriptors(first, last);
	errno = saved_errno;
}

EXPORT int close(int fd)
{
	if (descriptors_forbid_close(fd))
		return libc_result(-EBADF);
	if (fd >= 0)
		closing(fd, fd);
	return NEXT(close)(fd);
}

static int close_around_ours(unsigned int first, unsigned int last, int flags)
{
	for (int ours; (ours = descriptors_first_held(first, last)) >= 0; first = ours + 1) {
		if ((unsigned int)ours > first && NEXT(close_range)(first, ours - 1, flags))
			return -1;
	}
	return first > last ? 0 : NEXT(close_range)(first, last, flags);
}

EXPORT int close_range(unsigned int first, unsigned int last, int flags)
{
	bool frozen;
	int result;

	if ((flags & ~CLOSE_RANGE_UNSHARE) || first > last)
		return NEXT(close_range)(first, last, flags);
	closing(first, last);
	frozen = descriptors_freeze();
	result = close_around_ours(first, last, flags);
	descriptors_thaw(frozen);
	return result;
}

EXPORT void closefrom(int first)
{
	const int saved_errno = errno;
	bool frozen;

	first = first < 0 ? 0 : first;
	closing(first, UINT_MAX);
	frozen = descriptors_freeze();
	for (int ours; (ours = descriptors_first_held(first, UINT_MAX)) >= 0; first = ours + 1) {
		/* Unlike close_range(), this has to work where that system call is refused. */
		for (; first < ours; first++)
			syscall(SYS_close, first);
	}
	errno = saved_errno;
	NEXT(closefrom)(first);
	descriptors_thaw(frozen);
}

EXPORT int fclose(FILE *stream)
{
	const int saved_errno = errno;
	const int fd = fileno_unlocked(stream);

	errno = saved_errno;
	if (fd >= 0)
		closing(fd, fd);
	return NEXT(fclose)(stream);
}

static int duplicated(int fd, int copy)
{
	const int saved_errno = errno;

	if (copy >= 0 && copy != fd)
		file_duplicated(fd, copy);
	if (copy == STDERR_FILENO)
		standard_error_set_open(true);
	errno = saved_errno;
	return copy;
}

EXPORT int dup(int fd)
{
	if (descriptors_hold_number(fd))
		return libc_result(-EBADF);
	return duplicated(fd, NEXT(dup)(fd));
}

static int duplicate_onto(int fd, int copy, const int *dup3_flags)
{
	const int vacated = descriptors_hold_number(fd) ? -EBADF : descriptors_vacate(copy, fd);
	int result;

	if (vacated < 0)
		return libc_result(vacated);
	result = dup3_flags ? NEXT(dup3)(fd, copy, *dup3_flags) : NEXT(dup2)(fd, copy);
	if (result < 0 && vacated)
		syscall(SYS_close, copy);
	return duplicated(fd, result);
}

EXPORT int dup2(int fd, int copy)
{
	return duplicate_onto(fd, copy, NULL);
}

EXPORT int dup3(int fd, int copy, int flags)
{
	return duplicate_onto(fd, copy, &flags);
}

EXPORT int fcntl(int fd, int command, ...)
{
	va_list arguments;
	void *argument;
	int result;

	va_start(arguments, command);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (descriptors_hold_number(fd))
		return libc_result(-EBADF);
	result = NEXT(fcntl)(fd, command, argument);
	return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? duplicated(fd, result) : result;
}
EXPORT_ALIAS(fcntl64, fcntl);
