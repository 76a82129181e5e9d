// SPDX-License-Identifier: MIT
/*
 * Steps on descriptors. A stranger is a number that the program did not get from open() or from
 * libibverbs. Without the simulator all such numbers are free.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/transparency/program.h"

enum {
	/* Low, so that random numbers often hit the simulator's. */
	LIMIT = 96,
	FILES = 3,
	FILE_BYTES = 4096,
};

enum use {
	STRANGER,
	KEPT,
	/* A copy of the first file, where any stray write or resizing of that number will show. */
	FILLER,
};

static enum use uses[LIMIT];
static int files[FILES];
static const char *scratch_directory;

int keep_descriptor(int fd)
{
	REQUIRE(fd >= 0 && fd < LIMIT && uses[fd] == STRANGER);
	uses[fd] = KEPT;
	return fd;
}

int open_scratch_file(void)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/scratch-XXXXXX", scratch_directory);
	fd = mkstemp(path);
	REQUIRE(fd >= 0 && !unlink(path));
	return fd;
}

void descriptors_start(const char *directory)
{
	struct rlimit limit;

	scratch_directory = directory;
	closefrom(STDERR_FILENO + 1);
	REQUIRE(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = LIMIT;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		keep_descriptor(fd);
	for (size_t i = 0; i < FILES; i++)
		files[i] = keep_descriptor(open_scratch_file());
}

static bool is_first_file(int fd)
{
	struct stat first, status;

	return !fstat(files[0], &first) && !fstat(fd, &status) && status.st_ino == first.st_ino &&
	       status.st_dev == first.st_dev;
}

static void close_fillers(void)
{
	for (int fd = 0; fd < LIMIT; fd++) {
		if (uses[fd] != FILLER)
			continue;
		REQUIRE(is_first_file(fd));
		REQUIRE(!close(fd));
		uses[fd] = STRANGER;
	}
}

void step_reopen_file(void)
{
	int *file = &files[1 + random_below(FILES - 1)];

	close_fillers();
	observe_call("close", close(*file));
	uses[*file] = STRANGER;
	*file = keep_descriptor(open_scratch_file());
}

void observe_files(void)
{
	for (size_t i = 0; i < FILES; i++) {
		uint8_t bytes[2 * FILE_BYTES];
		const ssize_t count = pread(files[i], bytes, sizeof(bytes), 0);
		struct stat status;

		REQUIRE(count >= 0 && !fstat(files[i], &status));
		observe("  file %zu has %jd bytes, holds %016" PRIx64 " and is at %jd", i,
			(intmax_t)status.st_size, hash_of((struct range){ bytes, count }),
			(intmax_t)lseek(files[i], 0, SEEK_CUR));
	}
	for (int fd = 0; fd < LIMIT; fd++)
		REQUIRE(uses[fd] != FILLER || is_first_file(fd));
}

void step_use_file(void)
{
	const int file = files[random_below(FILES)];
	const off_t offset = (off_t)random_below(FILE_BYTES);
	struct range range = random_part(quiet_bytes(random_area()));

	range.length %= FILE_BYTES;
	if (random_below(2))
		observe("  wrote %zd", pwrite(file, range.start, range.length, offset));
	else
		observe("  read %zd", pread(file, range.start, range.length, offset));
	observe_files();
}

static void close_one_by_one(void)
{
	for (int fd = 0; fd < LIMIT; fd++)
		REQUIRE(uses[fd] != STRANGER || (close(fd) && errno == EBADF));
}

static void close_in_ranges(void)
{
	int first = 0;

	for (int fd = 0; fd < LIMIT; fd++) {
		if (uses[fd] == STRANGER)
			continue;
		if (first < fd)
			REQUIRE(!close_range(first, fd - 1, 0) || errno == ENOSYS);
		first = fd + 1;
	}
	closefrom(first);
}

void step_close_strangers(void)
{
	if (random_below(2))
		close_fillers();
	if (random_below(2))
		close_one_by_one();
	else
		close_in_ranges();
}

/* Half of the numbers stay free. */
void step_dup_over_strangers(void)
{
	const size_t first = random_below(LIMIT), count = random_below(LIMIT / 2);
	const bool with_flags = random_below(2);

	close_fillers();
	for (size_t i = 0; i < count; i++) {
		const int fd = (int)((first + i) % LIMIT);

		if (uses[fd] != STRANGER)
			continue;
		REQUIRE((with_flags ? dup3(files[0], fd, O_CLOEXEC) : dup2(files[0], fd)) == fd);
		uses[fd] = FILLER;
	}
}

/* The table stays full until a step closes the fillers. */
void step_exhaust_descriptors(void)
{
	int fd;

	while ((fd = dup(files[0])) >= 0) {
		REQUIRE(uses[fd] == STRANGER);
		uses[fd] = FILLER;
	}
	observe_call("dup", fd);
}
