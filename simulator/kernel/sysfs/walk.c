// SPDX-License-Identifier: MIT
/*
 * The steps of a walk. Each building step accepts that its entry exists, so any number of processes
 * may build one tree at once, and one may finish what a killed one began.
 */
#include "simulator/kernel/sysfs/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simulator/fabric/directory.h"
#include "simulator/runtime/system.h"

static void check(struct walk *walk, int result)
{
	if (result < 0 && errno != EEXIST && !walk->error)
		walk->error = -errno;
}

static void make_directory(struct walk *walk)
{
	char *path = walk->directory;

	if (mkdirat(walk->root_fd, path, 0755) && errno != EEXIST) {
		for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
			*slash = '\0';
			check(walk, mkdirat(walk->root_fd, path, 0755));
			*slash = '/';
		}
		check(walk, mkdirat(walk->root_fd, path, 0755));
	}
	if (walk->directory_fd >= 0)
		sys_close(walk->directory_fd);
	walk->directory_fd = file_open_at(walk->root_fd, path, O_PATH | O_DIRECTORY);
	check(walk, walk->directory_fd);
}

/* What follows the current directory in the wanted path, or NULL. */
static const char *wanted_below(const struct walk *walk)
{
	const size_t length = strlen(walk->directory);

	if (strncmp(walk->wanted, walk->directory, length) != 0 || walk->wanted[length] != '/')
		return NULL;
	return walk->wanted + length + 1;
}

bool walk_enter(struct walk *walk, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(walk->directory, sizeof(walk->directory), format, arguments);
	va_end(arguments);
	if (walk->wanted)
		return !walk->found && wanted_below(walk);
	make_directory(walk);
	return !walk->error;
}

bool walk_wants(const struct walk *walk, const char *name)
{
	const char *rest = walk->wanted ? wanted_below(walk) : NULL;

	return rest && !strcmp(rest, name);
}

/* Builds the attribute, or returns true if it is the one to read. */
static bool build_or_match(struct walk *walk, const char *name)
{
	if (!walk->wanted)
		check(walk, linkat(walk->root_fd, BLANK_FILE, walk->directory_fd, name, 0));
	if (!walk_wants(walk, name))
		return false;
	walk->found = true;
	return true;
}

void walk_attribute(struct walk *walk, const char *name, const char *format, ...)
{
	char text[ATTRIBUTE_MAX];
	va_list arguments;
	size_t length;

	if (!build_or_match(walk, name))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	length = strlen(text);
	text[length++] = '\n';
	check(walk, pwrite(walk->output_fd, text, length, 0));
}

void walk_bytes(struct walk *walk, const char *name, const void *bytes, size_t length)
{
	if (build_or_match(walk, name))
		check(walk, pwrite(walk->output_fd, bytes, length, 0));
}

void walk_unreadable(struct walk *walk, const char *name)
{
	if (build_or_match(walk, name))
		walk->error = -EINVAL;
}

void walk_link(struct walk *walk, const char *name, const char *target)
{
	char path[2 * WALK_PATH_MAX], *end = path;

	if (walk->wanted)
		return;
	for (const char *slash = walk->directory; (slash = strchr(slash, '/')); slash++)
		end = stpcpy(end, "../");
	snprintf(end, path + sizeof(path) - end, "%s", target + strlen("sys/"));
	check(walk, symlinkat(path, walk->directory_fd, name));
}

void walk_device(struct walk *walk, const char *name)
{
	if (walk->wanted)
		return;
	check(walk, mknodat(walk->directory_fd, name, S_IFREG, 0));
	check(walk, fchmodat(walk->directory_fd, name, 0666, 0));
}
