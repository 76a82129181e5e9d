// SPDX-License-Identifier: MIT
/* Wrappers that select from directories. libc's own would read them past the other wrappers. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wordexp.h>

#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

typedef int (*entry_filter)(const struct dirent *);
typedef int (*entry_order)(const struct dirent **, const struct dirent **);

static int compare_entries(const void *one, const void *other, void *order)
{
	return (*(entry_order *)order)((const struct dirent **)one, (const struct dirent **)other);
}

/* Returns the count, or -errno. */
static int select_entries(DIR *directory, struct dirent ***result, entry_filter filter)
{
	struct dirent **entries = NULL, **grown;
	const struct dirent *entry;
	int count = 0, error;

	while (errno = 0, entry = readdir(directory)) {
		if (filter && !filter(entry))
			continue;
		grown = reallocarray(entries, count + 1, sizeof(struct dirent *));
		if (!grown)
			break;
		entries = grown;
		entries[count] = malloc(entry->d_reclen);
		if (!entries[count])
			break;
		memcpy(entries[count++], entry, entry->d_reclen);
	}
	error = errno;
	if (!error) {
		*result = entries;
		return count;
	}
	while (count)
		free(entries[--count]);
	free(entries);
	return -error;
}

static int scan(int directory_fd, const char *path, struct dirent ***entries, entry_filter filter,
		entry_order order)
{
	const int saved_errno = errno;
	const int fd = openat(directory_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	const int count = directory ? select_entries(directory, entries, filter) : -errno;

	if (directory)
		closedir(directory);
	else if (fd >= 0)
		close(fd);
	if (count > 1 && order)
		qsort_r(*entries, count, sizeof(struct dirent *), compare_entries, &order);
	errno = saved_errno;
	return libc_result(count);
}

EXPORT int scandir(const char *path, struct dirent ***entries, entry_filter filter,
		   entry_order order)
{
	const char *actual = REDIRECT(path);

	if (may_be_parent(actual) || may_be_in_tree(actual))
		return scan(AT_FDCWD, actual, entries, filter, order);
	return NEXT(scandir)(actual, entries, filter, order);
}
EXPORT_ALIAS(scandir64, scandir);

EXPORT int scandirat(int fd, const char *path, struct dirent ***entries, entry_filter filter,
		     entry_order order)
{
	const char *actual = REDIRECT_AT(fd, path);

	if (may_be_parent(actual) || may_be_in_tree(actual))
		return scan(fd, actual, entries, filter, order);
	return NEXT(scandirat)(fd, actual, entries, filter, order);
}
EXPORT_ALIAS(scandirat64, scandirat);

static void *open_for_glob(const char *path)
{
	return opendir(path);
}

static struct dirent *read_for_glob(void *directory)
{
	return readdir(directory);
}

static void close_for_glob(void *directory)
{
	closedir(directory);
}

/* glob() takes the functions with which it is to look, and makes the same calls with them. */
EXPORT int glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found)
{
	__typeof__(glob) *const next = NEXT_IN_VERSION(glob, "GLIBC_2.27");
	int result;

	if (!found || (flags & GLOB_ALTDIRFUNC))
		return next(pattern, flags, failed, found);
	found->gl_opendir = open_for_glob;
	found->gl_readdir = read_for_glob;
	found->gl_closedir = close_for_glob;
	found->gl_stat = stat;
	found->gl_lstat = lstat;
	result = next(pattern, flags | GLOB_ALTDIRFUNC, failed, found);
	found->gl_flags &= ~GLOB_ALTDIRFUNC;
	return result;
}
EXPORT_ALIAS(glob64, glob);

static void write_quoted(FILE *text, const char *name)
{
	fputc('\'', text);
	for (; *name; name++) {
		if (*name == '\'')
			fputs("'\\'", text);
		fputc(*name, text);
	}
	fputs("' ", text);
}

/* Judged by the directory in which the matching starts. */
static bool may_match_ours(const char *word)
{
	size_t length = strcspn(word, "*?[");
	struct redirect start;

	if (!word[length])
		return false;
	while (length && word[length - 1] != '/')
		length--;
	snprintf(start.path, sizeof(start.path), "%.*s.", (int)length, word);
	return may_lead_to_ours(start.path);
}

static void write_expanded(FILE *text, const char *word)
{
	glob_t found;

	if (!may_match_ours(word) || glob(word, 0, NULL, &found)) {
		fprintf(text, "%s ", word);
		return;
	}
	for (size_t i = 0; i < found.gl_pathc; i++)
		write_quoted(text, found.gl_pathv[i]);
	globfree(&found);
}

/* wordexp() takes no such functions. Where blanks alone divide the words, it gets their matches. */
EXPORT int wordexp(const char *words, wordexp_t *result, int flags)
{
	char *copy, *expanded = NULL;
	size_t length;
	FILE *text;
	int error;

	if (!strpbrk(words, "*?[") || strpbrk(words, "'\"\\$`") || getenv("IFS"))
		return NEXT(wordexp)(words, result, flags);
	copy = strdup(words);
	text = copy ? open_memstream(&expanded, &length) : NULL;
	for (char *rest = copy, *word; text && (word = strsep(&rest, " \t"));)
		write_expanded(text, word);
	error = NEXT(wordexp)(text && !fclose(text) ? expanded : words, result, flags);
	free(expanded);
	free(copy);
	return error;
}
