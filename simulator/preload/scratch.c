// SPDX-License-Identifier: MIT
/* Wrappers that tell a cluster of the scratch files that its programs make. */
#include "simulator/kernel/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "simulator/preload/next.h"

EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
	const bool is_new = (flags & O_CREAT) && scratch_object_is_new(name);
	const int fd = NEXT(shm_open)(name, flags, mode);

	if (is_new)
		scratch_note_object(fd, name);
	return fd;
}

static int made(int fd, const char *path)
{
	scratch_note_file(fd, path);
	return fd;
}

EXPORT int mkstemp(char *template)
{
	return made(NEXT(mkstemp)(template), template);
}
EXPORT_ALIAS(mkstemp64, mkstemp);

EXPORT int mkostemp(char *template, int flags)
{
	return made(NEXT(mkostemp)(template, flags), template);
}
EXPORT_ALIAS(mkostemp64, mkostemp);

EXPORT int mkstemps(char *template, int suffix_length)
{
	return made(NEXT(mkstemps)(template, suffix_length), template);
}
EXPORT_ALIAS(mkstemps64, mkstemps);

EXPORT int mkostemps(char *template, int suffix_length, int flags)
{
	return made(NEXT(mkostemps)(template, suffix_length, flags), template);
}
EXPORT_ALIAS(mkostemps64, mkostemps);
