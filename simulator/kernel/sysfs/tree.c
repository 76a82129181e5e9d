// SPDX-License-Identifier: MIT
/* Makes or finds the host's tree, and recognises its files by their inodes. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "simulator/fabric/directory.h"
#include "simulator/faults/faults.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/kernel/sysfs/walk.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/system.h"

/* Made last, so a tree that has it is whole. */
#define COMPLETE_FILE "complete"

/* A copy of an attribute is a memfd with this and the attribute's path for a name. */
#define COPY_MARK "softhca-attribute:"

/* They keep the inodes that programs see apart from the machine's. */
#define DIRECTORY_INODES ((ino_t)1 << 40)
#define ATTRIBUTE_INODES ((ino_t)1 << 41)

enum {
	ROOT_MAX = 160,
	ATTRIBUTE_MODE = S_IFREG | 0444,
	/* The sticky bit means nothing on a file, so hardly another has it. */
	COPY_MODE = ATTRIBUTE_MODE | S_ISVTX,
};

static struct {
	const struct fabric_host *host;
	bool stock;
	char root[ROOT_MAX];
	dev_t file_system;
	ino_t blank;
	unsigned int node_count;
	struct {
		ino_t inode;
		dev_t number;
	} nodes[HOST_MAX_ADAPTERS + 1];
} tree;

/* Publishes tree to threads that only call stat(), and never waited for sysfs_attach(). */
static atomic_bool attached;

static int make_file(int root_fd, const char *name)
{
	if (mknodat(root_fd, name, S_IFREG | 0444, 0) && errno != EEXIST)
		return -errno;
	return 0;
}

/*
 * libibverbs lists devices in the order of their directory, and many programs take the first. That
 * must be the first adapter, but the order of a tmpfs differs between Linux releases.
 */
static bool lists_newest_first(int root_fd)
{
	struct listing listing = { 0 };
	const char *first;

	mkdirat(root_fd, "order", 0755);
	make_file(root_fd, "order/old");
	make_file(root_fd, "order/new");
	listing.fd = file_open_at(root_fd, "order", O_RDONLY | O_DIRECTORY);
	first = listing_next(&listing);
	sys_close(listing.fd);
	return first && !strcmp(first, "new");
}

static int build(int root_fd)
{
	struct walk walk = { .host = tree.host, .root_fd = root_fd, .directory_fd = -1 };

	if (!syscall(SYS_faccessat, root_fd, COMPLETE_FILE, F_OK))
		return 0;
	walk.error = make_file(root_fd, BLANK_FILE);
	walk.backwards = tree.host->adapter_count > 1 && lists_newest_first(root_fd);
	walk_tree(&walk);
	if (walk.directory_fd >= 0)
		sys_close(walk.directory_fd);
	return walk.error ?: make_file(root_fd, COMPLETE_FILE);
}

static int note_node(int root_fd, const char *path, dev_t number)
{
	struct stat status;

	if (syscall(SYS_newfstatat, root_fd, path, &status, 0))
		return -errno;
	tree.nodes[tree.node_count].inode = status.st_ino;
	tree.nodes[tree.node_count++].number = number;
	return 0;
}

static int note_inodes(int root_fd)
{
	struct stat status;
	int error;

	if (syscall(SYS_newfstatat, root_fd, BLANK_FILE, &status, 0))
		return -errno;
	tree.file_system = status.st_dev;
	tree.blank = status.st_ino;
	error = note_node(root_fd, "dev/infiniband/rdma_cm", makedev(RDMA_CM_MAJOR, RDMA_CM_MINOR));
	for (unsigned int i = 0; !error && i < tree.host->adapter_count; i++) {
		char path[WALK_PATH_MAX];

		snprintf(path, sizeof(path), "dev/infiniband/uverbs%u", i);
		error = note_node(root_fd, path, makedev(UVERBS_MAJOR, UVERBS_FIRST_MINOR + i));
	}
	return error;
}

/* /dev/shm may be a link, and paths that come back from Linux have links resolved. */
static int path_of(int fd, char *path, size_t size)
{
	char link[sizeof("/proc/thread-self/fd/-2147483648")];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	length = syscall(SYS_readlinkat, AT_FDCWD, link, path, size);
	if (length < 0)
		return -errno;
	if ((size_t)length == size)
		return -ENAMETOOLONG;
	path[length] = '\0';
	return 0;
}

static int attach_job(void *unused)
{
	int root_fd, error;

	(void)unused;
	if (mkdir(tree.root, 0755) && errno != EEXIST)
		return -errno;
	root_fd = file_open_at(AT_FDCWD, tree.root, O_PATH | O_DIRECTORY);
	if (root_fd < 0)
		return root_fd;
	error = build(root_fd) ?: note_inodes(root_fd) ?: path_of(root_fd, tree.root, sizeof(tree.root));
	sys_close(root_fd);
	return error;
}

int sysfs_attach(const struct fabric_host *host, bool stock)
{
	int error;

	tree.host = host;
	tree.stock = stock;
	snprintf(tree.root, sizeof(tree.root), "%s" SYSFS_TREE_MARK "%u", fabric_directory(),
		 host->number);
	error = descriptors_run_apart(attach_job, NULL);
	if (error)
		return diag_refuse(-error, RULE_SETUP,
				   "cannot make the sysfs tree of host %u in %s: %s; see "
				   "`softhca doctor`",
				   host->number, fabric_directory(), strerror(-error));
	atomic_store_explicit(&attached, true, memory_order_release);
	return 0;
}

const char *sysfs_root(void)
{
	return tree.root;
}

bool sysfs_is_for_stock_provider(const struct fabric_adapter *adapter)
{
	return tree.stock || !hca_has_own_provider(hca_model(adapter->spec.model));
}

static bool is_beside_tree(dev_t file_system)
{
	return atomic_load_explicit(&attached, memory_order_acquire) &&
	       file_system == tree.file_system;
}

bool sysfs_is_attribute(dev_t file_system, ino_t inode)
{
	return is_beside_tree(file_system) && inode == tree.blank;
}

dev_t sysfs_device_number(dev_t file_system, ino_t inode)
{
	if (!is_beside_tree(file_system))
		return 0;
	for (unsigned int i = 0; i < tree.node_count; i++) {
		if (tree.nodes[i].inode == inode)
			return tree.nodes[i].number;
	}
	return 0;
}

bool sysfs_may_be_device(ino_t inode)
{
	return atomic_load_explicit(&attached, memory_order_acquire) &&
	       sysfs_device_number(tree.file_system, inode);
}

int sysfs_read_attribute(int fd)
{
	const size_t root_length = strlen(tree.root);
	char path[ROOT_MAX + WALK_PATH_MAX];
	char name[sizeof(COPY_MARK) + sizeof(path)];
	struct walk walk = { .host = tree.host };

	walk.error = path_of(fd, path, sizeof(path));
	if (walk.error)
		return walk.error;
	if (strncmp(path, tree.root, root_length) != 0)
		return -ENOENT;
	faults_catch_up();
	walk.wanted = path + root_length + 1;
	snprintf(name, sizeof(name), COPY_MARK "%s", path + root_length);
	walk.output_fd = memfd_create(name, MFD_CLOEXEC);
	if (walk.output_fd < 0)
		return -errno;
	fchmod(walk.output_fd, COPY_MODE & ALLPERMS);
	walk_tree(&walk);
	if (walk.found && !walk.error)
		return walk.output_fd;
	close(walk.output_fd);
	return walk.error ?: -ENOENT;
}

bool sysfs_may_be_copy(const struct stat *status)
{
	return status->st_mode == COPY_MODE && !status->st_nlink;
}

bool sysfs_name_of_copy(char *name)
{
	static const char start[] = "/memfd:" COPY_MARK;
	size_t length;

	if (strncmp(name, start, strlen(start)) != 0)
		return false;
	/* Linux appends " (deleted)". */
	length = strcspn(name + strlen(start), " ");
	memmove(name, name + strlen(start), length);
	name[length] = '\0';
	return true;
}

bool sysfs_may_hold(const struct stat *status)
{
	return is_beside_tree(status->st_dev) &&
	       (!S_ISREG(status->st_mode) || status->st_ino == tree.blank ||
		sysfs_device_number(status->st_dev, status->st_ino));
}

const char *sysfs_mount_point(const char *path)
{
	static const char *const others[] = { "/dev", "/etc", "/proc", "/var" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (!strncmp(path, others[i], strlen(others[i])))
			return others[i];
	}
	return "/sys";
}

static off_t size_of_attribute(const char *path)
{
	const off_t size = identity_file_size(path, tree.host->number);

	return size < 0 ? ATTRIBUTE_MAX : size;
}

/* The attributes share one inode, by which `diff` would take any two for the same. It is FNV-1a. */
static ino_t inode_of_attribute(const char *path)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *path; path++)
		hash = (hash ^ (uint8_t)*path) * 0x100000001b3;
	return ATTRIBUTE_INODES | hash % ATTRIBUTE_INODES;
}

void sysfs_disguise(struct stat *status, const char *path)
{
	const bool is_attribute =
		sysfs_may_be_copy(status) || sysfs_is_attribute(status->st_dev, status->st_ino);
	const int saved_errno = errno;
	struct stat mount;

	if (!syscall(SYS_newfstatat, AT_FDCWD, sysfs_mount_point(path), &mount, 0)) {
		status->st_dev = mount.st_dev;
		status->st_uid = mount.st_uid;
		status->st_gid = mount.st_gid;
	}
	status->st_ino =
		is_attribute ? inode_of_attribute(path) : DIRECTORY_INODES | status->st_ino;
	/* A copy keeps its size, or `cp` would take the rest of the page for a hole. */
	if (!sysfs_may_be_copy(status))
		status->st_size = is_attribute ? size_of_attribute(path) : 0;
	status->st_blocks = 0;
	if (is_attribute) {
		status->st_mode = ATTRIBUTE_MODE;
		status->st_nlink = 1;
	}
	errno = saved_errno;
}

struct list_job {
	char path[ROOT_MAX + WALK_PATH_MAX];
	struct sysfs_listing *result;
};

static int list_job(void *argument)
{
	const struct list_job *job = argument;
	struct listing listing = { .fd = file_open_at(AT_FDCWD, job->path,
						      O_RDONLY | O_DIRECTORY) };
	struct sysfs_listing *result = job->result;
	const char *name;

	if (listing.fd < 0)
		return listing.fd;
	while (result->count < ARRAY_SIZE(result->entries) && (name = listing_next(&listing))) {
		const struct dirent64 *found = container_of(name, struct dirent64, d_name);
		struct sysfs_entry *entry = &result->entries[result->count++];

		*entry = (struct sysfs_entry){ DIRECTORY_INODES | found->d_ino, found->d_type, "" };
		memcpy(entry->name, name, strnlen(name, sizeof(entry->name) - 1));
	}
	sys_close(listing.fd);
	return 0;
}

void sysfs_list(const char *path, struct sysfs_listing *listing)
{
	struct list_job job = { .result = listing };

	listing->count = 0;
	snprintf(job.path, sizeof(job.path), "%s%s", tree.root, path);
	descriptors_run_apart(list_job, &job);
}
