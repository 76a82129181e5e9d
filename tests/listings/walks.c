// SPDX-License-Identifier: MIT
/*
 * The simulator's fts and ftw against libc's, on an awkward directory. A path that starts in /sys
 * gets the simulator's, and one of the same length that starts in /usr gets libc's.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define DETOUR (sizeof("/sys/..") - 1)

static char top[] = "/tmp/softhca-walks-XXXXXX";
static FILE *transcript;
static unsigned int seed;
static int options;

static int make_files(void **state)
{
	static const char *const directories[] = { "a", "a/b", "a/b/c", "empty", "closed", "z" };
	static const char *const files[] = { "file", "a/one", "a/two", "a/b/three", "z/four" };
	static const char *const links[][2] = { { "file", "to-file" },
						{ "../z", "a/to-z" },
						{ "../..", "a/b/up" },
						{ "none", "dangling" } };
	int failed = !mkdtemp(top) || chdir(top);

	(void)state;
	for (size_t i = 0; !failed && i < COUNT_OF(directories); i++)
		failed = mkdir(directories[i], 0700);
	for (size_t i = 0; !failed && i < COUNT_OF(files); i++)
		failed = mknod(files[i], S_IFREG | 0600, 0);
	for (size_t i = 0; !failed && i < COUNT_OF(links); i++)
		failed = symlink(links[i][0], links[i][1]);
	return failed || mkfifo("a/pipe", 0600) || chmod("closed", 0) || chdir("/");
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

static int remove_files(void **state)
{
	(void)state;
	return nftw(top, remove_file, 8, FTW_PHYS | FTW_DEPTH);
}

static void compare(void (*walk)(char *path), const char *suffix)
{
	const unsigned int first_seed = seed;
	char *texts[2], path[PATH_MAX];
	size_t length;

	for (int ours = 0; ours < 2; ours++) {
		seed = first_seed;
		transcript = open_memstream(&texts[ours], &length);
		snprintf(path, sizeof(path), "/%s/..%s%s", ours ? "sys" : "usr", top, suffix);
		walk(path);
		fclose(transcript);
	}
	if (strcmp(texts[0], texts[1]) != 0) {
		printf("libc:\n%s\nsofthca:\n%s\n", texts[0], texts[1]);
		fail_msg("options %#x, seed %u, \"%s\"", options, first_seed, suffix);
	}
	free(texts[0]);
	free(texts[1]);
}

static void compare_all(void (*walk)(char *path))
{
	static const char *const suffixes[] = { "", "/", "/a/to-z", "/file", "/dangling", "/none" };

	for (size_t i = 0; i < COUNT_OF(suffixes); i++)
		compare(walk, suffixes[i]);
}

static int backwards(const FTSENT **one, const FTSENT **other)
{
	return strcmp((*other)->fts_name, (*one)->fts_name);
}

static void walk_by_fts(char *path)
{
	FTS *walk = fts_open((char *[]){ path, path, NULL }, options, seed % 2 ? backwards : NULL);
	int steps = 0;

	for (FTSENT *entry; steps++ < 200 && (entry = fts_read(walk));) {
		const int choice = rand_r(&seed) % 12;

		fprintf(transcript, "%s %s %d %d %d info %d errno %d number %ld\n",
			entry->fts_path + DETOUR, entry->fts_name, entry->fts_pathlen,
			entry->fts_namelen, entry->fts_level, entry->fts_info, entry->fts_errno,
			entry->fts_number++);
		if (!(options & FTS_NOSTAT) && entry->fts_info != FTS_NS &&
		    entry->fts_info != FTS_DOT)
			fprintf(transcript, "mode %o\n", entry->fts_statp->st_mode);
		/* libc compares a followed root's device with one that it has never set. */
		if (choice == 0)
			fts_set(walk, entry, FTS_SKIP);
		else if (choice == 1 && entry->fts_info == FTS_F && !(options & FTS_NOSTAT))
			fts_set(walk, entry, FTS_AGAIN);
		else if (choice < 6 && entry->fts_info == FTS_SL && !(options & FTS_XDEV))
			fts_set(walk, entry, FTS_FOLLOW);
		for (FTSENT *child = choice == 6 ? fts_children(walk, 0) : NULL; child;
		     child = child->fts_link)
			fprintf(transcript, "child %s %d\n", child->fts_name, child->fts_info);
	}
	assert_int_equal(fts_close(walk), 0);
}

static void fts_agrees(void **state)
{
	/* The simulator's never changes directory, and libc's reports other things when it does. */
	static const int choices[] = { FTS_PHYSICAL,
				       FTS_LOGICAL,
				       FTS_PHYSICAL | FTS_COMFOLLOW,
				       FTS_PHYSICAL | FTS_SEEDOT,
				       FTS_PHYSICAL | FTS_NOSTAT,
				       FTS_PHYSICAL | FTS_XDEV };

	(void)state;
	for (size_t i = 0; i < 10 * COUNT_OF(choices); i++) {
		options = choices[i % COUNT_OF(choices)] | FTS_NOCHDIR;
		compare_all(walk_by_fts);
	}
}

static int visit(const char *path, const struct stat *status, int type)
{
	fprintf(transcript, "%s type %d mode %o\n", path + DETOUR, type,
		type == FTW_NS ? 0 : status->st_mode);
	return rand_r(&seed) % 40 ? 0 : 7;
}

static int visit_place(const char *path, const struct stat *status, int type, struct FTW *place)
{
	const int choice = rand_r(&seed) % 8;
	char directory[PATH_MAX];

	fprintf(transcript, "base %d level %d in %s: ", place->base, place->level,
		getcwd(directory, sizeof(directory)));
	if (visit(path, status, type))
		return FTW_STOP;
	if (!(options & FTW_ACTIONRETVAL) || choice > 1)
		return FTW_CONTINUE;
	return choice && type == FTW_D ? FTW_SKIP_SUBTREE : FTW_SKIP_SIBLINGS;
}

static void write_result(int result)
{
	char directory[PATH_MAX];

	fprintf(transcript, "result %d errno %d", result, result < 0 ? errno : 0);
	assert_string_equal(getcwd(directory, sizeof(directory)), "/");
}

static void walk_by_ftw(char *path)
{
	write_result(ftw(path, visit, 8));
}

static void walk_by_nftw(char *path)
{
	write_result(nftw(path, visit_place, 8, options));
}

static void ftw_agrees(void **state)
{
	(void)state;
	for (int i = 0; i < 4; i++)
		compare_all(walk_by_ftw);
}

static void nftw_agrees(void **state)
{
	(void)state;
	for (int i = 0; i < 128; i++) {
		options = i & (FTW_PHYS | FTW_MOUNT | FTW_CHDIR | FTW_DEPTH | FTW_ACTIONRETVAL);
		compare_all(walk_by_nftw);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(fts_agrees),
		cmocka_unit_test(ftw_agrees),
		cmocka_unit_test(nftw_agrees),
	};

	return cmocka_run_group_tests(tests, make_files, remove_files);
}
