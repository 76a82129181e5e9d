// SPDX-License-Identifier: MIT
/*
 * Linux does not say which pages it holds for direct I/O. But I/O that outlasts the call which
 * began it needs another thread, an AIO context or an io_uring, and those can be seen.
 */
#include "simulator/memory/share/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/memory/mappings/lines.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/system.h"

enum {
	/* In /proc/PID/stat: the spaces between the name and the flags, and one of those flags. */
	SPACES_BEFORE_FLAGS = 7,
	PF_EXITING = 4,
	/* The one that asks, and the one that runs the survey for it. */
	OWN_THREADS = 2,
};

static int open_at(int directory, const char *path, struct lines *lines)
{
	lines_rewind(lines);
	return (int)syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
}

static bool is_programs_thread(int directory, const char *number)
{
	struct lines lines;
	const char *field;
	char path[32];
	bool was_read;
	int fd;

	snprintf(path, sizeof(path), "%.20s/stat", number);
	fd = open_at(directory, path, &lines);
	if (fd < 0)
		return errno != ENOENT && errno != ESRCH;
	was_read = lines_next(&lines, fd);
	sys_close(fd);
	if (!was_read)
		return lines.error != -ESRCH;
	if (strstr(lines.line, " (softhca) ") || strstr(lines.line, " (softhca-wire) "))
		return false;
	field = strrchr(lines.line, ')');
	for (int i = 0; field && i < SPACES_BEFORE_FLAGS; i++)
		field = strchr(field + 1, ' ');
	/* A thread is still listed for a moment after pthread_join() has returned. */
	return !field || !(strtoul(field, NULL, 10) & PF_EXITING);
}

static bool is_io_uring(int directory, const char *number)
{
	char target[32] = "";

	syscall(SYS_readlinkat, directory, number, target, sizeof(target) - 1);
	return !strcmp(target, "anon_inode:[io_uring]");
}

/* Whether more entries of a directory match than are allowed, or it cannot be read. */
static bool has_more(const char *path, bool (*matches)(int directory, const char *name),
		     unsigned int allowed)
{
	const int directory = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	struct dirent64 entries[8];
	unsigned int found = 0;
	long size = 0;

	if (directory < 0)
		return true;
	while (found <= allowed &&
	       (size = syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
		const char *next = (const char *)entries, *end = next + size;

		while (next < end && found <= allowed) {
			const struct dirent64 *entry = (const struct dirent64 *)next;

			found += entry->d_name[0] != '.' && matches(directory, entry->d_name);
			next += entry->d_reclen;
		}
	}
	sys_close(directory);
	return found > allowed || size < 0;
}

/* Long-term pins, such as those of real adapters and of VFIO, are counted. */
static bool has_pinned_pages(void)
{
	static const char key[] = "VmPin:";
	struct lines lines;
	const int fd = open_at(AT_FDCWD, "/proc/thread-self/status", &lines);
	bool found = false;

	if (fd < 0)
		return true;
	while (!found && lines_next(&lines, fd))
		found = !strncmp(lines.line, key, strlen(key));
	sys_close(fd);
	return !found || strtoul(lines.line + strlen(key), NULL, 10);
}

static enum survey survey_mappings(void)
{
	struct lines lines;
	const int fd = open_at(AT_FDCWD, "/proc/thread-self/maps", &lines);
	unsigned int count = 0;
	bool has_ring = false;

	if (fd < 0)
		return SURVEY_BUSY;
	for (; !has_ring && lines_next(&lines, fd); count++)
		has_ring = strstr(lines.line, "/[aio]") || strstr(lines.line, ":[io_uring]");
	sys_close(fd);
	if (has_ring || lines.error)
		return SURVEY_BUSY;
	return count > SURVEY_MAPPINGS ? SURVEY_CROWDED : SURVEY_QUIET;
}

static int survey(void *callers_descriptors)
{
	if (has_more("/proc/self/task", is_programs_thread, OWN_THREADS) || has_pinned_pages() ||
	    has_more(callers_descriptors, is_io_uring, 0))
		return SURVEY_BUSY;
	return survey_mappings();
}

enum survey survey_process(void)
{
	const int saved_errno = errno;
	char thread[32] = "", descriptors[48];
	int result;

	syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self", thread, sizeof(thread) - 1);
	snprintf(descriptors, sizeof(descriptors), "/proc/%s/fd", thread);
	result = descriptors_run_apart(survey, descriptors);
	errno = saved_errno;
	return result < 0 ? SURVEY_BUSY : result;
}
