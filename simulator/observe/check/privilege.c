// SPDX-License-Identifier: MIT
/* The rules privilege and unpinnable. */
#include "simulator/observe/check/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "simulator/memory/mappings/vma.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/procfs.h"

/* Linux gives the first user namespace this inode number. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

bool process_is_capable(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat status;

	if (syscall(SYS_capget, &header, sets) ||
	    !(sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)))
		return false;
	return procfs_stat("thread-self/ns/user", &status) ||
	       status.st_ino == INITIAL_USER_NAMESPACE;
}

int check_net_raw(const char *verb, const char *deed, const char *cure)
{
	if (!diag_options.check || process_is_capable(CAP_NET_RAW))
		return 0;
	diag_report(RULE_PRIVILEGE,
		    "%s() gets EPERM from Linux, as %s takes CAP_NET_RAW and this process lacks "
		    "it; %s",
		    verb, deed, cure);
	return diag_is_strict() ? -EPERM : 0;
}

struct mount_query {
	dev_t device;
	char type[32]; /* stays empty for Linux's own mounts, such as that of memfds */
};

/* A line is "ID PARENT MAJOR:MINOR ... - TYPE ...", with the spaces in paths escaped. */
static int find_mount(void *argument)
{
	struct mount_query *query = argument;
	const int fd = procfs_open("thread-self/mountinfo", O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL, wanted[32], device[32];
	size_t size = 0;

	if (!file)
		return fd < 0 ? 0 : close(fd);
	snprintf(wanted, sizeof(wanted), "%u:%u", major(query->device), minor(query->device));
	while (!query->type[0] && getline(&line, &size, file) > 0) {
		const char *rest = strstr(line, " - ");

		if (rest && sscanf(line, "%*s %*s %31s", device) == 1 && !strcmp(device, wanted))
			(void)sscanf(rest, " - %31s", query->type);
	}
	free(line);
	return fclose(file);
}

/* Whether the file system must be told before one of its pages is written. */
static bool tracks_dirty_pages(dev_t device)
{
	static const char *const in_memory[] = { "", "tmpfs", "devtmpfs", "hugetlbfs", "ramfs" };
	struct mount_query query = { .device = device };

	if (major(device))
		return true;
	descriptors_run_apart(find_mount, &query);
	for (size_t i = 0; i < ARRAY_SIZE(in_memory); i++) {
		if (!strcmp(query.type, in_memory[i]))
			return false;
	}
	return true;
}

/* Finds the first mapping in the range through which a file can be written. */
static bool next_shared_file(uint64_t address, uint64_t end, struct vma *vma)
{
	struct vma_reader reader;
	bool found = false;

	vma_open(&reader);
	while (!found && address < end && vma_next(&reader, address, vma) && vma->start < end) {
		found = vma->shared && vma->inode && (vma->protection & PROT_WRITE);
		address = vma->end;
	}
	vma_close(&reader);
	return found;
}

int check_pinnable(const char *verb, const struct registration *wanted)
{
	const uint64_t end = wanted->address + wanted->length;
	struct vma vma = { .end = wanted->address };

	if (!diag_options.check || wanted->backing != BACKING_PINNED ||
	    !(wanted->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)))
		return 0;
	while (next_shared_file(vma.end, end, &vma)) {
		if (!tracks_dirty_pages(vma.device))
			continue;
		diag_report(RULE_UNPINNABLE,
			    "%s() gets EFAULT from Linux 6.5 and later, as %#" PRIx64
			    " is a shared "
			    "mapping of a file on disk and the access lets the adapter write; keep "
			    "the file in /dev/shm or a memfd, or register it for reading only",
			    verb, vma.start > wanted->address ? vma.start : wanted->address);
		return diag_is_strict() ? -EFAULT : 0;
	}
	return 0;
}
