// SPDX-License-Identifier: MIT
/* /proc/self/maps: by query since Linux 6.11, which costs no more with many mappings, or as text.
 */
#include "simulator/memory/vma.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/ioctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

#include "simulator/observe/report/memcheck.h"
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

static int open_maps(struct vma_reader *reader, const char *path)
{
	reader->fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	reader->as_text = under_valgrind(); /* which warns of an ioctl that it does not know */
	reader->begin = reader->end = 0;
	return reader->fd < 0 ? -errno : 0;
}

int vma_open(struct vma_reader *reader)
{
	return open_maps(reader, "/proc/thread-self/maps");
}

int vma_open_of(struct vma_reader *reader, int pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	return open_maps(reader, path);
}

void vma_close(struct vma_reader *reader)
{
	sys_close(reader->fd);
}

/* Keeps the start of a line, where the numbers are. */
static bool read_line(struct vma_reader *reader, char *line, size_t size)
{
	size_t length = 0;

	for (;;) {
		char next;

		if (reader->begin == reader->end) {
			const long count =
				syscall(SYS_read, reader->fd, reader->text, sizeof(reader->text));

			if (count <= 0)
				return false;
			reader->begin = 0;
			reader->end = count;
		}
		next = reader->text[reader->begin++];
		if (next == '\n')
			break;
		if (length + 1 < size)
			line[length++] = next;
	}
	line[length] = '\0';
	return true;
}

static bool next_as_text(struct vma_reader *reader, uint64_t address, struct vma *vma)
{
	char line[128], rights[5];
	unsigned int major, minor;

	do {
		if (!read_line(reader, line, sizeof(line)) ||
		    sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64,
			   &vma->start, &vma->end, rights, &vma->offset, &major, &minor,
			   &vma->inode) != 7)
			return false;
	} while (vma->end <= address);
	vma->device = makedev(major, minor);
	vma->protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) |
			  (rights[2] == 'x' ? PROT_EXEC : 0);
	vma->shared = rights[3] == 's';
	return true;
}

bool vma_next(struct vma_reader *reader, uint64_t address, struct vma *vma)
{
	struct maps_query query = { .size = sizeof(query),
				    .flags = QUERY_COVERING_OR_NEXT,
				    .address = address };

	if (!reader->as_text && syscall(SYS_ioctl, reader->fd, MAPS_QUERY, &query)) {
		if (errno == ENOENT)
			return false;
		reader->as_text = true;
	}
	if (reader->as_text)
		return next_as_text(reader, address, vma);
	*vma = (struct vma){ .start = query.start,
			     .end = query.end,
			     .offset = query.offset,
			     .inode = query.inode,
			     .device = makedev(query.major, query.minor),
			     .protection = query.vma_flags & QUERY_PROTECTION,
			     .shared = query.vma_flags & QUERY_SHARED };
	return true;
}

static bool contains(const struct vma *vma, uint64_t address)
{
	return address >= vma->start && address < vma->end;
}

bool vma_is_plain_memory(const struct vma *vma)
{
	/* AT_RANDOM points into the main thread's stack. */
	return !vma->inode && !vma->shared && vma->protection == (PROT_READ | PROT_WRITE) &&
	       !contains(vma, (uintptr_t)__builtin_frame_address(0)) &&
	       !contains(vma, getauxval(AT_RANDOM));
}
