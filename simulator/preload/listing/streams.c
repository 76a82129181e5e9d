// SPDX-License-Identifier: MIT
/*
 * Wrappers that read directories. A parent gives the machine's entries, less those that ours hide,
 * and then ours. The tree's own directories are real ones, but for the type of a device.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/session.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

/* readdir_r() is deprecated, but programs call it. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* What telldir() gives among our entries. No position in sysfs or a tmpfs comes near it. */
#define FIRST_POSITION (1L << 62)

static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "the two spellings are one");

/* A stream of a parent. Like libc's part of it, the rest is for one thread at a time. */
struct stream {
	DIR *_Atomic directory; /* NULL while this is free */
	struct stream *next;
	const char *parent;
	struct sysfs_listing ours;
	bool is_past_machine;
	unsigned int position; /* in ours */
	struct dirent entry;
};

/* It only grows, and its members are used again, so neither readers nor fork() need a lock. */
static struct stream *_Atomic streams;

static struct stream *stream_of(const DIR *directory)
{
	struct stream *stream = streams;

	while (stream && stream->directory != directory)
		stream = stream->next;
	return directory ? stream : NULL;
}

static struct stream *claim_stream(DIR *directory)
{
	struct stream *stream;

	for (stream = streams; stream; stream = stream->next) {
		DIR *none = NULL;

		if (atomic_compare_exchange_strong(&stream->directory, &none, directory))
			return stream;
	}
	stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;
	stream->directory = directory;
	stream->next = streams;
	while (!atomic_compare_exchange_weak(&streams, &stream->next, stream))
		;
	return stream;
}

static void list_ours(const char *parent, struct sysfs_listing *listing)
{
	unsigned int kept = 0;

	listing->count = 0;
	if (session_root())
		sysfs_list(parent, listing);
	for (unsigned int i = 0; i < listing->count; i++) {
		if (is_our_entry(parent, listing->entries[i].name))
			listing->entries[kept++] = listing->entries[i];
	}
	listing->count = kept;
}

static size_t record_length(const struct sysfs_entry *entry)
{
	const size_t length = offsetof(struct dirent, d_name) + strlen(entry->name) + 1;

	return (length + alignof(struct dirent) - 1) & -alignof(struct dirent);
}

static void fill_record(struct dirent *record, const struct sysfs_entry *entry, off_t next)
{
	*record = (struct dirent){ .d_ino = entry->inode,
				   .d_off = next,
				   .d_reclen = record_length(entry),
				   .d_type = entry->type };
	memcpy(record->d_name, entry->name, sizeof(entry->name));
}

/* An inode's number is nearly always enough to tell that a file stands for no device. */
static unsigned char true_type(int fd, const struct dirent *entry)
{
	struct stat directory;

	if (entry->d_type == DT_REG && sysfs_may_be_device(entry->d_ino) &&
	    !syscall(SYS_fstat, fd, &directory) &&
	    sysfs_device_number(directory.st_dev, entry->d_ino))
		return DT_CHR;
	return entry->d_type;
}

static struct dirent *with_true_type(DIR *directory, struct dirent *entry)
{
	if (entry && session_is_near_tree())
		entry->d_type = true_type(dirfd(directory), entry);
	return entry;
}

static ssize_t with_true_types(int fd, char *records, ssize_t length)
{
	struct dirent head;

	for (ssize_t at = 0; at < length && session_is_near_tree(); at += head.d_reclen) {
		memcpy(&head, records + at, offsetof(struct dirent, d_name));
		records[at + offsetof(struct dirent, d_type)] = true_type(fd, &head);
	}
	return length;
}

/* Without memory for a stream the program sees only the machine's entries. */
static DIR *opened(DIR *directory, const char *path)
{
	const int saved_errno = errno;
	const char *parent =
		directory && may_be_parent(path) ? parent_behind(dirfd(directory)) : NULL;
	struct stream *stream = parent ? claim_stream(directory) : NULL;

	if (stream) {
		stream->parent = parent;
		stream->is_past_machine = false;
		stream->position = 0;
		list_ours(parent, &stream->ours);
	}
	errno = saved_errno;
	return directory;
}

EXPORT DIR *opendir(const char *path)
{
	const char *actual = REDIRECT(path);

	return opened(NEXT(opendir)(actual), actual);
}

EXPORT DIR *fdopendir(int fd)
{
	return opened(NEXT(fdopendir)(fd), "");
}

EXPORT int closedir(DIR *directory)
{
	struct stream *stream = stream_of(directory);

	if (stream)
		stream->directory = NULL;
	return NEXT(closedir)(directory);
}

/* Returns 0 or an errno, and at the end gives no entry. */
static int read_entry(struct stream *stream, struct dirent **entry)
{
	const int saved_errno = errno;
	int error = 0;

	*entry = NULL;
	while (!stream->is_past_machine && !*entry && !error) {
		errno = 0;
		*entry = NEXT(readdir)(stream->directory);
		if (!*entry) {
			error = errno;
			stream->is_past_machine = !error;
		} else if (is_our_entry(stream->parent, (*entry)->d_name)) {
			*entry = NULL;
		}
	}
	if (stream->is_past_machine && stream->position < stream->ours.count) {
		*entry = &stream->entry;
		fill_record(*entry, &stream->ours.entries[stream->position],
			    FIRST_POSITION + stream->position + 1);
		stream->position++;
	}
	errno = saved_errno;
	return error;
}

EXPORT struct dirent *readdir(DIR *directory)
{
	struct stream *stream = stream_of(directory);
	struct dirent *entry;

	if (!stream)
		return with_true_type(directory, NEXT(readdir)(directory));
	libc_result(-read_entry(stream, &entry));
	return entry;
}
EXPORT_ALIAS(readdir64, readdir);

EXPORT int readdir_r(DIR *directory, struct dirent *copy, struct dirent **entry)
{
	struct stream *stream = stream_of(directory);
	int error;

	if (!stream) {
		error = NEXT(readdir_r)(directory, copy, entry);
		with_true_type(directory, error ? NULL : *entry);
		return error;
	}
	error = read_entry(stream, entry);
	if (*entry)
		*entry = memcpy(copy, *entry,
				offsetof(struct dirent, d_name) + strlen((*entry)->d_name) + 1);
	return error;
}
EXPORT_ALIAS(readdir64_r, readdir_r);

EXPORT long telldir(DIR *directory)
{
	const struct stream *stream = stream_of(directory);

	if (stream && stream->is_past_machine)
		return FIRST_POSITION + stream->position;
	return NEXT(telldir)(directory);
}

/* Returns whether the position is among our entries. */
static bool seek_stream(struct stream *stream, long position)
{
	if (!stream)
		return false;
	stream->is_past_machine =
		position >= FIRST_POSITION && position <= FIRST_POSITION + stream->ours.count;
	stream->position = stream->is_past_machine ? position - FIRST_POSITION : 0;
	return stream->is_past_machine;
}

EXPORT void seekdir(DIR *directory, long position)
{
	if (!seek_stream(stream_of(directory), position))
		NEXT(seekdir)(directory, position);
}

EXPORT void rewinddir(DIR *directory)
{
	seek_stream(stream_of(directory), 0);
	NEXT(rewinddir)(directory);
}

/* The caller's buffer need not be aligned. Returns the length that is left, and the last d_off. */
static size_t drop_hidden(const char *parent, char *records, size_t length, off_t *next)
{
	struct dirent head;
	size_t kept = 0;

	for (size_t at = 0; at < length; at += head.d_reclen) {
		memcpy(&head, records + at, offsetof(struct dirent, d_name));
		*next = head.d_off;
		if (is_our_entry(parent, records + at + offsetof(struct dirent, d_name)))
			continue;
		memmove(records + kept, records + at, head.d_reclen);
		kept += head.d_reclen;
	}
	return kept;
}

/*
 * A descriptor has no state but its position, which is Linux's. So our entries all come with the
 * first of the machine's, and a buffer without room for that is too small.
 */
static __attribute__((noinline)) ssize_t read_records(const char *parent, int fd, char *records,
						      size_t size)
{
	struct sysfs_listing ours = { 0 };
	size_t reserved = 0, length;
	struct dirent record;
	off_t next = 0;
	ssize_t got;

	if (!lseek(fd, 0, SEEK_CUR))
		list_ours(parent, &ours);
	for (unsigned int i = 0; i < ours.count; i++)
		reserved += record_length(&ours.entries[i]);
	if (size < reserved)
		return libc_result(-EINVAL);
	do {
		got = NEXT(getdents64)(fd, records, size - reserved);
		if (got <= 0)
			return got;
		length = drop_hidden(parent, records, got, &next);
	} while (!length);
	for (unsigned int i = 0; i < ours.count; i++) {
		fill_record(&record, &ours.entries[i], next);
		memcpy(records + length, &record, record.d_reclen);
		length += record.d_reclen;
	}
	return length;
}

EXPORT ssize_t getdents64(int fd, void *records, size_t size)
{
	const char *parent = fd >= 0 && may_be_parent("") ? parent_behind(fd) : NULL;

	return parent ? read_records(parent, fd, records, size)
		      : with_true_types(fd, records, NEXT(getdents64)(fd, records, size));
}

EXPORT ssize_t getdirentries(int fd, char *records, size_t size, off_t *start)
{
	const char *parent = fd >= 0 && may_be_parent("") ? parent_behind(fd) : NULL;

	if (!parent)
		return with_true_types(fd, records, NEXT(getdirentries)(fd, records, size, start));
	*start = lseek(fd, 0, SEEK_CUR);
	return read_records(parent, fd, records, size);
}
EXPORT_ALIAS(getdirentries64, getdirentries);
