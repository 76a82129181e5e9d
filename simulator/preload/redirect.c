// SPDX-License-Identifier: MIT
/*
 * The paths that belong to the simulator. Taking them whole is what hides a real adapter.
 *
 * A path is judged by its names first, so that one which cannot be ours costs no system call.
 */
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
#include "simulator/observe/report/diag.h"

#define NET_CLASS "/sys/class/net/"

enum {
	MOST_LINKS = 40 /* in one path, as in Linux */
};

/* In these lists, one that ends in '/' is a whole name; the others are how names begin. */
static const char *const prefixes[] = {
	"/dev/char/231:", /* where libibverbs would find a real adapter if ours does not open */
	"/dev/infiniband/",
	"/sys/bus/pci/devices/" SYSFS_PCI_DOMAIN ":",
	"/sys/class/infiniband",
	"/sys/class/misc/rdma_cm/",
	"/sys/class/pci_bus/" SYSFS_PCI_DOMAIN ":",
	"/sys/dev/char/231:",
	"/sys/devices/pci" SYSFS_PCI_DOMAIN ":00/",
	"/sys/devices/virtual/misc/rdma_cm/",
	NULL,
};

/* The last names of those. */
static const char *const our_names[] = {
	"infiniband", "rdma_cm/", SYSFS_PCI_DOMAIN ":", "pci" SYSFS_PCI_DOMAIN ":", "231:", NULL,
};

/* The only names by which a path leaves the simulator's files again. */
static const char *const ways_out[] = { "../", "subsystem/", NULL };

static const char *const parents[] = {
	"/dev",
	"/sys",
	"/sys/bus",
	"/sys/bus/pci",
	"/sys/bus/pci/devices",
	"/sys/class",
	"/sys/class/misc",
	"/sys/class/net",
	"/sys/class/pci_bus",
	"/sys/dev",
	"/sys/dev/char",
	"/sys/devices",
	"/sys/devices/virtual",
	"/sys/devices/virtual/misc",
};

/* The last names of those that some machines lack. */
static const char *const parent_names[] = {
	"bus/", "pci/",	    "devices/", "class/",   "misc/",
	"net/", "pci_bus/", "char/",	"virtual/", NULL,
};

/* Where a program is a few relative steps from a parent. */
static const char *const beside_parents[] = {
	"/sys/bus/", "/sys/class/", "/sys/devices/pci", "/sys/devices/virtual/", NULL,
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

static bool has_any_prefix(const char *path, const char *const *list)
{
	while (*list && !has_prefix(path, *list))
		list++;
	return *list;
}

/* Passes over slashes and "." steps. */
static const char *first_name(const char *path)
{
	while (*path == '/' || (path[0] == '.' && (path[1] == '/' || !path[1])))
		path++;
	return path;
}

static const char *next_name(const char *name)
{
	while (*name && *name != '/')
		name++;
	return first_name(name);
}

static bool mentions(const char *path, const char *const *names)
{
	for (path = first_name(path); *path; path = next_name(path)) {
		if (has_any_prefix(path, names))
			return true;
	}
	return false;
}

static bool looks_like_interface(const char *name)
{
	const size_t letters = has_prefix(name, "ib")	   ? sizeof("ib") - 1
			       : has_prefix(name, "roce")  ? sizeof("roce") - 1
			       : has_prefix(name, "iwarp") ? sizeof("iwarp") - 1
							   : 0;

	return letters && name[letters] >= '0' && name[letters] <= '9';
}

static bool mentions_ours(const char *path)
{
	for (path = first_name(path); *path; path = next_name(path)) {
		if (has_any_prefix(path, our_names) || looks_like_interface(path))
			return true;
	}
	return false;
}

/* Whether the path, if it started at the root, would go into /sys or /dev. */
static bool enters_sys_or_dev(const char *path)
{
	for (path = first_name(path); has_prefix(path, "../");)
		path = next_name(path);
	return has_prefix(path, "sys/") || has_prefix(path, "dev/");
}

static const char *parent_named(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		const char *rest = path, *parent = parents[i];

		while (*parent && *rest == *parent) {
			rest++;
			parent++;
		}
		if (!*parent && (!*rest || *rest == '/') && !*first_name(rest))
			return parents[i];
	}
	return NULL;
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

/* The length of a directory's path without its last name. The root's is 0. */
static size_t step_up(const char *path, size_t length)
{
	while (length && path[--length] != '/')
		;
	return length;
}

static bool read_link(const char *link, struct redirect *target)
{
	const long length =
		syscall(SYS_readlinkat, AT_FDCWD, link, target->path, sizeof(target->path) - 2);

	target->path[length > 0 ? length : 0] = '\0';
	return length > 0 && length < (long)sizeof(target->path) - 2;
}

bool name_of_descriptor(struct redirect *name, int fd)
{
	char link[sizeof("/proc/thread-self/fd/-2147483648")] = "/proc/thread-self/cwd";
	const int saved_errno = errno;
	bool found;

	if (fd != AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	found = read_link(link, name) && name->path[0] == '/';
	errno = saved_errno;
	return found;
}

static bool strip_root(char *path)
{
	const char *rest;

	if (!may_be_in_tree(path) || path[0] != '/')
		return false;
	rest = path + strlen(sysfs_root());
	if (rest[0] != '/')
		return false;
	memmove(path, rest, strlen(rest) + 1);
	return true;
}

/* Gives the path as the program would spell it from the root. */
static bool make_absolute(struct redirect *buffer, int directory_fd, const char *path,
			  bool *starts_in_tree)
{
	size_t length;

	if (!name_of_descriptor(buffer, directory_fd))
		return false;
	*starts_in_tree = strip_root(buffer->path);
	if (!*path)
		return true;
	length = buffer->path[1] ? strlen(buffer->path) : 0;
	for (path = first_name(path); has_prefix(path, "../"); path = next_name(path))
		length = step_up(buffer->path, length);
	buffer->path[length] = '/';
	return append_tidily(buffer, length + 1, path);
}

/* Programs look at all the machine's interfaces; only a name like ours is worth joining for. */
static __attribute__((noinline)) bool is_simulated_interface(const char *name)
{
	char copy[IFNAMSIZ];
	const struct fabric_host *host;

	if (!looks_like_interface(name))
		return false;
	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(name, "/"), name);
	host = session_host();
	return host && interface_by_name(host, copy);
}

/* A parent that the machine lacks, such as the PCI bus of some virtual machines, is the tree's. */
static bool is_ours(const char *path)
{
	if (has_any_prefix(path, prefixes))
		return true;
	if (parent_named(path))
		return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) && errno == ENOENT;
	return has_prefix(path, NET_CLASS) && is_simulated_interface(path + sizeof(NET_CLASS) - 1);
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

/*
 * Takes the links and ".." steps of a path in /sys or /dev as Linux would, if our entries were in
 * their parents. What is missing, or lies elsewhere, stays for Linux to judge.
 */
static __attribute__((noinline)) bool resolve(struct redirect *buffer, bool follow)
{
	struct redirect rest = *buffer, target;
	const char *name = first_name(rest.path);
	unsigned int links = 0;
	size_t done = 0;

	while (*name) {
		const size_t length = strcspn(name, "/");
		const char *after = name + length;
		bool ours;

		if (has_prefix(name, "../")) {
			done = step_up(buffer->path, done);
			name = first_name(after);
			continue;
		}
		if (done + length + 2 >= sizeof(buffer->path))
			return false;
		sprintf(buffer->path + done, "/%.*s", (int)length, name);
		target = *buffer;
		ours = is_ours(target.path);
		if ((!*after && !follow) ||
		    !(ours || has_prefix(target.path, "/sys/") || parent_named(target.path)))
			return append_tidily(buffer, done + 1, name);
		if (read_link(ours ? move_into_tree(&target) : target.path, &target)) {
			if (++links > MOST_LINKS ||
			    !append_tidily(&target, strlen(target.path), after))
				return false;
			done = target.path[0] == '/' ? 0 : done;
			rest = target;
			name = first_name(rest.path);
		} else if (errno != EINVAL || !*first_name(after)) {
			return append_tidily(buffer, done + 1, name);
		} else {
			done += length + 1;
			name = first_name(after);
		}
	}
	buffer->path[0] = '/';
	buffer->path[done ?: 1] = '\0';
	return true;
}

static bool may_matter(const char *path)
{
	if (path[0] == '/')
		return enters_sys_or_dev(path) || is_identity_file(path);
	/* So that stat() already knows the tree's files. */
	if (session_is_near_tree() && session_root() && mentions(path, ways_out))
		return true;
	return mentions_ours(path) || enters_sys_or_dev(path) ||
	       (session_is_near_parent() && mentions(path, parent_names));
}

static __attribute__((noinline)) const char *place(struct redirect *buffer, int directory_fd,
						   const char *path, bool follow)
{
	bool crosses = false; /* between the machine's files and the tree */

	if (path[0] == '/' ? !append_tidily(buffer, 0, path)
			   : !make_absolute(buffer, directory_fd, path, &crosses))
		return path;
	if ((has_prefix(buffer->path, "/sys/") || has_prefix(buffer->path, "/dev/infiniband/")) &&
	    mentions(buffer->path, ways_out) && mentions_ours(buffer->path)) {
		if (!resolve(buffer, follow))
			return path;
		crosses = true;
	}
	if (is_ours(buffer->path) || is_identity_file(buffer->path))
		return move_into_tree(buffer);
	if (parent_named(buffer->path) || has_any_prefix(buffer->path, beside_parents))
		session_note_parent();
	return crosses ? buffer->path : path;
}

const char *redirect_at(struct redirect *buffer, int directory_fd, const char *path, bool follow)
{
	const int saved_errno = errno;

	if (!path || session_is_starting())
		return path;
	if (may_matter(path))
		path = place(buffer, directory_fd, path, follow);
	errno = saved_errno;
	return path;
}

bool may_be_in_tree(const char *path)
{
	const char *root;

	if (!path || !session_is_near_tree())
		return false;
	root = session_root();
	return root && (path[0] != '/' || has_prefix(path, root));
}

bool locate_in_tree(struct redirect *name, int fd, const char *path, bool follow)
{
	const int saved_errno = errno;
	bool found = false;

	if (!may_be_in_tree(path))
		return false;
	if (path[0] == '/')
		found = append_tidily(name, 0, path) && strip_root(name->path);
	else if (!make_absolute(name, fd, path, &found))
		return false;
	if (found && !is_identity_file(name->path))
		found = enters_sys_or_dev(name->path) && (!*path || resolve(name, follow));
	errno = saved_errno;
	return found;
}

void hide_tree(char *path)
{
	strip_root(path);
}

bool may_be_parent(const char *path)
{
	if (!path || session_is_starting() || !session_is_near_parent())
		return false;
	return path[0] != '/' || enters_sys_or_dev(path);
}

const char *parent_behind(int fd)
{
	struct redirect name;

	return name_of_descriptor(&name, fd) ? parent_named(name.path) : NULL;
}

bool is_our_entry(const char *parent, const char *name)
{
	const int saved_errno = errno;
	struct redirect entry;
	bool ours;

	snprintf(entry.path, sizeof(entry.path), "%s/%s", parent, name);
	ours = name[0] != '.' && is_ours(entry.path);
	errno = saved_errno;
	return ours;
}

bool may_lead_to_ours(const char *path)
{
	struct redirect buffer;
	bool starts_in_tree;

	if (!path || !*path || session_is_starting())
		return false;
	if (path[0] == '/' ? !append_tidily(&buffer, 0, path)
			   : !make_absolute(&buffer, AT_FDCWD, path, &starts_in_tree))
		return false;
	return !*first_name(buffer.path) || has_prefix(buffer.path, "/sys/") ||
	       has_prefix(buffer.path, "/dev/infiniband/") || parent_named(buffer.path);
}
