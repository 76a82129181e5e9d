// SPDX-License-Identifier: MIT
/*
 * /proc/PID/maps and smaps. Since Linux 6.11 a query finds one mapping, at a cost that does not
 * grow with their number. Otherwise the text is read: from a file that is kept open or, where there
 * is none or another thread is reading it, in batches on a thread with a descriptor table of its
 * own.
 */
#include "simulator/memory/mappings/vma.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/ioctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

#include "simulator/observe/report/diag.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"

/* Linux's struct procmap_query, which the headers of current distributions lack. */
struct maps_query {
	uint64_t size, flags, address;
	uint64_t start, end, vma_flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};
static_assert(sizeof(struct maps_query) == 104, "PROCMAP_QUERY");

#define MAPS_QUERY _IOWR('f', 17, struct maps_query)

enum {
	QUERY_PROTECTION = 7,
	QUERY_SHARED = 8,
	QUERY_COVERING_OR_NEXT = 0x10
};
static_assert((PROT_READ | PROT_WRITE | PROT_EXEC) == QUERY_PROTECTION, "the same bits");

enum answer {
	FOUND,
	NO_MORE,
	NO_ANSWER
};

struct kept_file {
	struct descriptor descriptor;
	atomic_bool being_read; /* Linux keeps one position in the text for each open file */
};

static struct kept_file own_maps, own_smaps;
static atomic_bool queries_fail;

static int open_file(const char *path)
{
	return procfs_open(path, O_RDONLY | O_CLOEXEC);
}

/* The text lasts as long as the thread that it names. The first one's entry outlasts all others. */
static void keep_open(struct kept_file *file, const char *name)
{
	const int saved_errno = errno;
	char path[32], byte;
	int fd;

	snprintf(path, sizeof(path), "self/%s", name);
	fd = open_file(path);
	if (fd >= 0 && syscall(SYS_pread64, fd, &byte, 1L, 0L) != 1) {
		/* The first thread had exited already. */
		sys_close(fd);
		snprintf(path, sizeof(path), "thread-self/%s", name);
		fd = open_file(path);
	}
	file->being_read = false;
	descriptor_adopt(&file->descriptor, fd);
	errno = saved_errno;
}

void vma_start(bool with_flags)
{
	keep_open(&own_maps, "maps");
	if (with_flags)
		keep_open(&own_smaps, "smaps");
}

void vma_finish(void)
{
	descriptor_close(&own_maps.descriptor);
	descriptor_close(&own_smaps.descriptor);
}

static enum answer query(int fd, uint64_t address, struct vma *vma)
{
	struct maps_query query = { .size = sizeof(query),
				    .flags = QUERY_COVERING_OR_NEXT,
				    .address = address };

	/* Valgrind warns of an ioctl that it does not know. */
	if (queries_fail || under_valgrind())
		return NO_ANSWER;
	if (syscall(SYS_ioctl, fd, MAPS_QUERY, &query)) {
		if (errno == ENOTTY)
			queries_fail = true;
		return errno == ENOENT ? NO_MORE : NO_ANSWER;
	}
	*vma = (struct vma){ .start = query.start,
			     .end = query.end,
			     .offset = query.offset,
			     .inode = query.inode,
			     .device = makedev(query.major, query.minor),
			     .protection = query.vma_flags & QUERY_PROTECTION,
			     .shared = query.vma_flags & QUERY_SHARED };
	return FOUND;
}

/* Takes a number and the character after it. */
static uint64_t take_number(const char **text, int base)
{
	char *rest;
	const uint64_t number = strtoull(*text, &rest, base);

	*text = rest + !!*rest;
	return number;
}

/* As in "7f20-7f40 rw-p 00000000 fe:00 1234    name". */
static void parse_heading(const char *text, struct vma *vma)
{
	unsigned int major, minor;

	*vma = (struct vma){ .start = take_number(&text, 16) };
	vma->end = take_number(&text, 16);
	for (; *text && *text != ' '; text++) {
		vma->protection |= (*text == 'r' ? PROT_READ : 0) |
				   (*text == 'w' ? PROT_WRITE : 0) | (*text == 'x' ? PROT_EXEC : 0);
		vma->shared |= *text == 's';
	}
	vma->offset = take_number(&text, 16);
	major = take_number(&text, 16);
	minor = take_number(&text, 16);
	vma->device = makedev(major, minor);
	vma->inode = take_number(&text, 10);
	if (!vma->inode && text[strspn(text, " ")])
		vma->flags = VMA_NAMED;
}

static unsigned int flag_named(const char *name)
{
	static const struct {
		char name[3];
		uint16_t flag;
	} known[] = {
		/* These follow from the protection and the kind of mapping. */
		{ "rd", 0 },
		{ "wr", 0 },
		{ "ex", 0 },
		{ "sh", 0 },
		{ "mr", 0 },
		{ "mw", 0 },
		{ "me", 0 },
		{ "ms", 0 },
		{ "ac", 0 },
		{ "sd", 0 },
		{ "lo", VMA_LOCKED },
		{ "lf", VMA_LOCKED_ON_FAULT },
		{ "dd", VMA_DONT_DUMP },
		{ "dc", VMA_DONT_FORK },
		{ "wf", VMA_WIPE_ON_FORK },
		{ "hg", VMA_HUGE_PAGES },
		{ "nh", VMA_NO_HUGE_PAGES },
		{ "rr", VMA_RANDOM },
		{ "sr", VMA_SEQUENTIAL },
		{ "nr", VMA_NO_RESERVE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (!strncmp(name, known[i].name, 2))
			return known[i].flag;
	}
	return VMA_OTHER;
}

static const char *value_of(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) ? NULL : line + strlen(key);
}

/* Reads the rest of an entry of smaps, which ends with the flags. */
static bool read_details(struct lines *lines, int fd, struct vma *vma)
{
	const char *flags = NULL;

	while (!flags && lines_next(lines, fd)) {
		const char *key = value_of(lines->line, "ProtectionKey:");

		if (key)
			vma->protection_key = take_number(&key, 10);
		flags = value_of(lines->line, "VmFlags:");
	}
	if (!flags)
		return false;
	for (; *(flags += strspn(flags, " ")); flags += strcspn(flags, " "))
		vma->flags |= flag_named(flags);
	return true;
}

static enum answer read_text(struct vma_reader *reader, int fd, uint64_t address, struct vma *vma)
{
	while (lines_next(&reader->lines, fd)) {
		parse_heading(reader->lines.line, vma);
		if (reader->with_flags && !read_details(&reader->lines, fd, vma))
			break;
		if (vma->end > address)
			return FOUND;
	}
	return reader->lines.error ? NO_ANSWER : NO_MORE;
}

static bool take_text(struct vma_reader *reader, struct kept_file *file)
{
	if (!reader->text && !atomic_exchange(&file->being_read, true)) {
		reader->text = file;
		lines_rewind(&reader->lines);
	}
	return reader->text;
}

static enum answer ask_kept_file(struct vma_reader *reader, uint64_t address, struct vma *vma)
{
	struct kept_file *file = reader->with_flags ? &own_smaps : &own_maps;
	enum answer answer = NO_ANSWER;
	int fd;

	if (reader->task || descriptors_are_apart() || !descriptor_is_open(&file->descriptor))
		return NO_ANSWER;
	fd = descriptor_get(&file->descriptor);
	if (fd < 0)
		return NO_ANSWER;
	if (!reader->with_flags)
		answer = query(fd, address, vma);
	if (answer == NO_ANSWER && take_text(reader, file))
		answer = read_text(reader, fd, address, vma);
	descriptor_put(&file->descriptor);
	return answer;
}

struct batch_job {
	struct vma_reader *reader;
	uint64_t address;
};

static int read_batch(void *argument)
{
	const struct batch_job *job = argument;
	struct vma_reader *reader = job->reader;
	const char *name = reader->with_flags ? "smaps" : "maps";
	uint64_t address = job->address;
	enum answer answer = FOUND;
	char path[40];
	int fd;

	if (reader->task)
		snprintf(path, sizeof(path), "%d/%s", reader->task, name);
	else
		snprintf(path, sizeof(path), "thread-self/%s", name);
	fd = open_file(path);
	if (fd < 0)
		return -errno;
	lines_rewind(&reader->lines);
	while (answer == FOUND && reader->count < VMA_BATCH) {
		struct vma *vma = &reader->batch[reader->count];

		answer = reader->with_flags ? NO_ANSWER : query(fd, address, vma);
		if (answer == NO_ANSWER)
			answer = read_text(reader, fd, address, vma);
		if (answer == FOUND) {
			address = vma->end;
			reader->count++;
		}
	}
	sys_close(fd);
	return reader->lines.error;
}

static bool next_in_batch(struct vma_reader *reader, uint64_t address, struct vma *vma)
{
	while (reader->next < reader->count && reader->batch[reader->next].end <= address)
		reader->next++;
	if (reader->next == reader->count) {
		reader->next = reader->count = 0;
		reader->error =
			descriptors_run_apart(read_batch, &(struct batch_job){ reader, address });
	}
	if (reader->error || !reader->count)
		return false;
	*vma = reader->batch[reader->next];
	return true;
}

static void begin(struct vma_reader *reader, pid_t task, bool with_flags)
{
	reader->error = 0;
	reader->task = task;
	reader->with_flags = with_flags;
	reader->text = NULL;
	reader->next = reader->count = 0;
	reader->latest.end = 0;
}

void vma_open(struct vma_reader *reader)
{
	begin(reader, 0, false);
}

void vma_open_with_flags(struct vma_reader *reader)
{
	begin(reader, 0, true);
}

void vma_open_of(struct vma_reader *reader, pid_t task)
{
	begin(reader, task, false);
}

void vma_close(struct vma_reader *reader)
{
	if (reader->text)
		reader->text->being_read = false;
	reader->text = NULL;
}

bool vma_next(struct vma_reader *reader, uint64_t address, struct vma *vma)
{
	const int saved_errno = errno;
	enum answer answer = FOUND;

	if (reader->latest.end <= address) {
		answer =
			reader->count ? NO_ANSWER : ask_kept_file(reader, address, &reader->latest);
		if (answer == NO_ANSWER && next_in_batch(reader, address, &reader->latest))
			answer = FOUND;
	}
	if (answer == FOUND)
		*vma = reader->latest;
	errno = saved_errno;
	return answer == FOUND;
}

bool vma_at(uint64_t address, struct vma *vma)
{
	struct vma_reader reader;
	bool found;

	vma_open(&reader);
	found = vma_next(&reader, address, vma) && vma->start <= address;
	vma_close(&reader);
	return found;
}

static bool contains(const struct vma *vma, uint64_t address)
{
	return address >= vma->start && address < vma->end;
}

bool vma_is_private_memory(const struct vma *vma)
{
	return !vma->inode && !vma->shared && vma->protection == (PROT_READ | PROT_WRITE);
}

bool vma_is_plain_memory(const struct vma *vma)
{
	/* AT_RANDOM points into the main thread's stack. */
	return vma_is_private_memory(vma) &&
	       !contains(vma, (uintptr_t)__builtin_frame_address(0)) &&
	       !contains(vma, getauxval(AT_RANDOM));
}
