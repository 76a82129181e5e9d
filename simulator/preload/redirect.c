// SPDX-License-Identifier: MIT
/* The paths that belong to the simulator. Taking them whole is what hides a real adapter. */
#include "simulator/preload/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/session.h"
#include "simulator/kernel/sysfs/sysfs.h"

#define NET_CLASS "/sys/class/net/"

/* One that ends in '/' is a whole name; the others are how names begin. */
static const char *const prefixes[] = {
	"/dev/infiniband/",
	"/sys/class/infiniband",
	"/sys/class/misc/rdma_cm/",
	"/sys/devices/virtual/misc/rdma_cm/",
	"/sys/devices/pci" SYSFS_PCI_DOMAIN ":00/",
	"/sys/bus/pci/devices/" SYSFS_PCI_DOMAIN ":",
};

/*
 * These run in every program, also before a sanitizer's runtime is ready for calls to the string
 * functions that it intercepts. Hence the loops.
 */
static bool has_prefix(const char *path, const char *prefix)
{
	while (*prefix && *path == *prefix) {
		path++;
		prefix++;
	}
	return !*prefix || (!*path && prefix[0] == '/' && !prefix[1]);
}

static bool mentions_rdma(const char *path)
{
	for (; *path; path++) {
		if (has_prefix(path, "infiniband") || has_prefix(path, "rdma_cm"))
			return true;
	}
	return false;
}

/* Appends path without repeated slashes and "." steps. Returns false if it does not fit. */
static bool append_tidily(struct redirect *buffer, size_t used, const char *path)
{
	while (*path) {
		const bool at_name = used && buffer->path[used - 1] == '/';

		if (used == sizeof(buffer->path) - 1)
			return false;
		if (!at_name || (*path != '/' && !(path[0] == '.' && path[1] == '/')))
			buffer->path[used++] = *path;
		path++;
	}
	buffer->path[used] = '\0';
	return true;
}

static __attribute__((noinline)) bool make_absolute(struct redirect *buffer, int directory_fd,
						    const char *path)
{
	char link[sizeof("/proc/thread-self/fd/-2147483648")] = "/proc/thread-self/cwd";
	const int saved_errno = errno;
	long length;

	if (directory_fd != AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", directory_fd);
	length = syscall(SYS_readlinkat, AT_FDCWD, link, buffer->path, sizeof(buffer->path) - 2);
	errno = saved_errno;
	if (length <= 0)
		return false;
	if (length > 1)
		buffer->path[length++] = '/';
	return append_tidily(buffer, length, path);
}

/* Programs look at all the machine's interfaces; only a name like ours is worth joining for. */
static __attribute__((noinline)) bool is_simulated_interface(const char *name)
{
	char copy[IFNAMSIZ];
	const struct fabric_host *host;

	if (!has_prefix(name, "ib") && !has_prefix(name, "roce") && !has_prefix(name, "iwarp"))
		return false;
	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(name, "/"), name);
	host = session_host();
	return host && interface_by_name(host, copy);
}

static bool is_ours(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (has_prefix(path, prefixes[i]))
			return true;
	}
	return has_prefix(path, NET_CLASS) && path[sizeof(NET_CLASS) - 2] &&
	       is_simulated_interface(path + sizeof(NET_CLASS) - 1);
}

static __attribute__((noinline)) const char *move_into_tree(struct redirect *buffer)
{
	const char *root = session_root();
	const size_t length = strlen(buffer->path) + 1;
	size_t root_length;

	if (!root)
		return "";
	root_length = strlen(root);
	if (root_length + length > sizeof(buffer->path))
		return "";
	memmove(buffer->path + root_length, buffer->path, length);
	memcpy(buffer->path, root, root_length);
	return buffer->path;
}

const char *redirect_at(struct redirect *buffer, int directory_fd, const char *path)
{
	if (!path || session_is_starting())
		return path;
	if (path[0] == '/') {
		if (!append_tidily(buffer, 0, path))
			return path;
	} else {
		/* So that stat() already knows the tree's device nodes. */
		if (session_is_near_tree())
			session_root();
		if (!mentions_rdma(path) || !make_absolute(buffer, directory_fd, path))
			return path;
	}
	return is_ours(buffer->path) || is_identity_file(buffer->path) ? move_into_tree(buffer)
								       : path;
}

bool may_be_in_tree(const char *path)
{
	const char *root;

	if (!path || !session_is_near_tree())
		return false;
	root = session_root();
	return root && (path[0] != '/' || has_prefix(path, root));
}

void hide_tree(char *path)
{
	const char *rest;

	if (!may_be_in_tree(path) || path[0] != '/')
		return;
	rest = path + strlen(sysfs_root());
	if (rest[0] == '/')
		memmove(path, rest, strlen(rest) + 1);
}
