// SPDX-License-Identifier: MIT
/* Maps device memory. Its place in the file is taken for as long as the first page is no hole. */
#include "simulator/memory/backing/device.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/system.h"

static int map_free_pages(struct device_memory *memory, int fd)
{
	const uint64_t size = page_up(memory->length);
	struct stat status;
	int error = 0;

	if (syscall(SYS_lseek, fd, memory->offset, SEEK_DATA) == (long)memory->offset)
		return -EBUSY;
	if (syscall(SYS_fstat, fd, &status))
		return -errno;
	if ((uint64_t)status.st_size < memory->offset + size)
		error = file_resize(fd, memory->offset + size);
	if (error)
		return error;
	memory->start = map_for_adapter(fd, memory->offset, size);
	if (!memory->start)
		return -ENOMEM;
	/* A forked child forgets the object, and would never unmap it. */
	syscall(SYS_madvise, memory->start, size, MADV_DONTFORK);
	memory->start[0] = 0;
	return 0;
}

int device_memory_take(struct device_memory *memory, struct descriptor *file, uint64_t offset,
		       uint64_t length)
{
	const int fd = descriptor_get(file);
	int error;

	if (fd < 0)
		return fd;
	*memory = (struct device_memory){ .length = length, .offset = offset };
	error = map_free_pages(memory, fd);
	descriptor_put(file);
	if (!error || error == -EBUSY)
		return error;
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "cannot map %" PRIu64
			   " bytes of device memory: %s; lift `ulimit -f` and `ulimit -v`",
			   length, strerror(-error));
}

void device_memory_give(const struct device_memory *memory, struct descriptor *file)
{
	const int fd = descriptor_get(file);

	sys_munmap(memory->start, page_up(memory->length));
	if (fd < 0)
		return;
	file_punch(fd, memory->offset, page_up(memory->length));
	descriptor_put(file);
}

int device_memory_locate(const struct device_memory *memory, uint64_t offset, uint64_t length,
			 uint64_t *address)
{
	if (offset > memory->length || length > memory->length - offset)
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "cannot register %" PRIu64 " bytes at offset %" PRIu64
				   " of device memory that has %" PRIu64
				   "; check the offset and length",
				   length, offset, memory->length);
	*address = (uintptr_t)memory->start + offset;
	return 0;
}
