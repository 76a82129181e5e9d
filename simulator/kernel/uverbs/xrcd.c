// SPDX-License-Identifier: MIT
/*
 * XRC domains. Processes share one by naming the same file. It exists while any of them holds a
 * read lock on its byte of a file in the fabric's directory, so a death needs no cleaning up.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/runtime/system.h"

#define NAMED_DOMAIN (UINT64_C(1) << 62)

static int hold_domain(const struct call *call, struct object *object, unsigned int flags)
{
	struct flock byte = { .l_type = F_WRLCK, .l_start = object->domain, .l_len = 1 };
	bool exists;

	if (fcntl(object->domain_fd, F_OFD_GETLK, &byte))
		return -errno;
	exists = byte.l_type != F_UNLCK;
	if (exists ? flags & O_EXCL : !(flags & O_CREAT))
		return diag_refuse(exists ? EINVAL : EAGAIN, RULE_BAD_COMMAND, "%s() found that %s",
				   call->name,
				   exists ? "the file has a domain already; drop O_EXCL"
					  : "the file has no domain yet; add O_CREAT");
	byte = (struct flock){ .l_type = F_RDLCK, .l_start = object->domain, .l_len = 1 };
	return fcntl(object->domain_fd, F_OFD_SETLK, &byte) ? -errno : 0;
}

static int open_named(const struct call *call, struct object *object, int fd, unsigned int flags)
{
	const struct fabric_adapter *adapter = call->file->context.device.adapter;
	char path[PATH_MAX];
	struct stat status;
	int error;

	if (fstat(fd, &status))
		return diag_refuse(
			EBADF, RULE_BAD_COMMAND,
			"%s() was given descriptor %d, which is not open; pass a file's, or -1",
			call->name, fd);
	object->domain =
		NAMED_DOMAIN | ((status.st_ino ^ status.st_dev << 40) & (NAMED_DOMAIN / 2 - 1));
	snprintf(path, sizeof(path), "%s/xrc-%u-%u", fabric_directory(), adapter->host,
		 adapter->index);
	object->domain_fd = descriptor_set_aside(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
	if (object->domain_fd < 0)
		return diag_refuse(errno, RULE_SETUP, "cannot open %s: %s; see `softhca doctor`",
				   path, strerror(errno));
	fabric_lock_mutex(); /* makes looking and locking one step */
	error = hold_domain(call, object, flags);
	fabric_unlock_mutex();
	return error;
}

int command_open_xrcd(const struct call *call)
{
	static uint32_t unnamed;
	const struct ib_uverbs_open_xrcd *command = call->in;
	struct ib_uverbs_open_xrcd_resp *response = call->out;
	struct object *object;
	int error;

	if (!(call_limits(call)->device_cap_flags & IBV_DEVICE_XRC))
		return call_unsupported(call, "XRC");
	object = object_new(call, OBJECT_XRCD);
	if (!object)
		return -ENOMEM;
	object->domain_fd = -1;
	object->domain = (uint64_t)process_self << 24 | (++unnamed & 0xffffff);
	error = (int)command->fd == -1 ? 0 : open_named(call, object, command->fd, command->oflags);
	if (error) {
		xrcd_end(call->file, object);
		return object_discard(call, object, error);
	}
	response->xrcd_handle = object->handle;
	return 0;
}

int xrcd_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	if (object->domain_fd >= 0)
		sys_close(object->domain_fd);
	return 0;
}

int command_close_xrcd(const struct call *call)
{
	const struct ib_uverbs_close_xrcd *command = call->in;

	return object_destroy(call, OBJECT_XRCD, command->xrcd_handle, NULL);
}
