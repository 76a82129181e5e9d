// SPDX-License-Identifier: MIT
/* Gets at the files that processes offer to each other. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/system.h"

struct remote_file process_offer_file(struct descriptor *descriptor)
{
	descriptor->offered = true;
	return (struct remote_file){ .fd = descriptor->number - 1,
				     .inode = descriptor->inode };
}

void process_withdraw_file(struct descriptor *descriptor)
{
	descriptor->offered = false;
}

struct use {
	process_id owner;
	struct remote_file file;
	int (*run)(int fd, void *argument);
	void *argument;
};

static int use_apart(void *argument)
{
	const struct use *use = argument;
	const int fd = process_open_file(use->owner, &use->file);
	int result;

	if (fd < 0)
		return fd;
	result = use->run(fd, use->argument);
	sys_close(fd);
	return result;
}

int process_use_file(process_id owner, const struct remote_file *file,
		     int (*run)(int fd, void *argument), void *argument)
{
	struct descriptor *descriptor;
	int result;

	if (owner != process_self)
		return descriptors_run_apart(use_apart,
					     &(struct use){ owner, *file, run, argument });
	result = descriptor_find(file->fd, file->inode, &descriptor);
	if (result < 0)
		return result;
	result = run(result, argument);
	descriptor_put(descriptor);
	return result;
}

struct mapping {
	uint64_t offset, length;
	uint8_t *start;
};

static int map(int fd, void *argument)
{
	struct mapping *mapping = argument;

	mapping->start = map_for_adapter(fd, mapping->offset, mapping->length);
	return mapping->start ? 0 : -errno;
}

uint8_t *process_map_file(process_id owner, const struct remote_file *file, uint64_t offset,
			  uint64_t length)
{
	struct mapping mapping = { .offset = offset, .length = length };
	int error = process_use_file(owner, file, map, &mapping);

	if (!error)
		return mapping.start;
	if (owner != process_self && !process_is_alive(owner))
		error = -ESRCH;
	else if (error != -ENOENT && error != -ESTALE)
		diag_report(RULE_SETUP,
			    "cannot map the memory of process %d: %s; see `softhca doctor`",
			    process_slot(owner)->pid, strerror(-error));
	errno = -error;
	return NULL;
}

static int adopt_copy(int fd, void *descriptor)
{
	return descriptor_adopt(descriptor, syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
}

int process_fetch_file(process_id owner, const struct remote_file *file, int flags,
		       struct descriptor *descriptor)
{
	const int fd = process_open_file(owner, file);
	int error = fd;

	if (fd >= 0) {
		syscall(SYS_fcntl, fd, F_SETFL, flags);
		error = adopt_copy(fd, descriptor);
		sys_close(fd);
	}
	return error;
}
