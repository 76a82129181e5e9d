// SPDX-License-Identifier: MIT
/*
 * Each way to list a parent gives what Linux itself lists there, and our entries, once each. Runs
 * on mlx4 and mlx4-roce.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/magic.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wordexp.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FUNCTION "/sys/devices/pci7700:00/7700:00:01.0"
#define DEVICE "/sys/class/infiniband/mlx4_0"

struct names {
	size_t count;
	char *list[4096];
};

static const struct parent {
	const char *path;
	const char *ours[5];
} parents[] = {
	{ "/dev", { "infiniband" } },
	{ "/sys/bus/pci/devices", { "7700:00:01.0", "7700:00:02.0" } },
	{ "/sys/class", { "infiniband", "infiniband_verbs", "misc", "pci_bus" } },
	{ "/sys/class/misc", { "rdma_cm" } },
	{ "/sys/class/net", { "ib0", "ib1", "roce2", "roce3" } },
	{ "/sys/class/pci_bus", { "7700:00" } },
	{ "/sys/dev/char", { "231:192", "231:193" } },
	{ "/sys/devices", { "pci7700:00" } },
	{ "/sys/devices/virtual/misc", { "rdma_cm" } },
};

static void add(struct names *names, const char *path)
{
	const char *name = basename(path);

	assert_true(names->count < COUNT_OF(names->list));
	if (name[0] != '.')
		names->list[names->count++] = strdup(name);
}

static bool has(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++) {
		if (!strcmp(names->list[i], name))
			return true;
	}
	return false;
}

static void clear(struct names *names)
{
	while (names->count)
		free(names->list[--names->count]);
}

static void assert_same(struct names *found, const struct names *expected)
{
	for (size_t i = 0; i < expected->count; i++) {
		if (!has(found, expected->list[i]))
			fail_msg("%s is missing", expected->list[i]);
	}
	assert_int_equal(found->count, expected->count);
	clear(found);
}

static void add_records(struct names *names, const char *records, ssize_t length)
{
	for (ssize_t at = 0; at < length; at += ((const struct dirent *)(records + at))->d_reclen)
		add(names, ((const struct dirent *)(records + at))->d_name);
}

/* A real adapter's entries are hidden. */
static void expect(const struct parent *parent, struct names *names)
{
	const int fd = syscall(SYS_openat, AT_FDCWD, parent->path, O_RDONLY);
	_Alignas(struct dirent) char records[4096];
	struct names machines = { 0 };
	ssize_t length;

	while ((length = syscall(SYS_getdents64, fd, records, sizeof(records))) > 0)
		add_records(&machines, records, length);
	close(fd);
	for (size_t i = 0; i < machines.count; i++) {
		if (!strstr(machines.list[i], "infiniband") &&
		    strncmp(machines.list[i], "231:", 4) != 0)
			add(names, machines.list[i]);
	}
	clear(&machines);
	for (const char *const *name = parent->ours; *name; name++) {
		if (!has(names, *name))
			add(names, *name);
	}
}

/* By name, because the headers would choose one spelling for us. */
static bool large;

static void *spelled(const char *plain, const char *with_64)
{
	void *function = dlsym(RTLD_DEFAULT, large ? with_64 : plain);

	assert_non_null(function);
	return function;
}
#define SPELLED(plain, with_64) ((__typeof__(&(plain)))spelled(#plain, #with_64))

static void read_rest(DIR *directory, struct names *names)
{
	assert_non_null(directory);
	errno = EXDEV;
	for (struct dirent *entry; (entry = SPELLED(readdir, readdir64)(directory));)
		add(names, entry->d_name);
	assert_int_equal(errno, EXDEV);
	assert_int_equal(closedir(directory), 0);
}

static void by_opendir(const char *path, struct names *names)
{
	read_rest(opendir(path), names);
}

static void by_relative_steps(const char *path, struct names *names)
{
	char *copy = strdup(path), *rest = copy + 1;
	int fd = open("/", O_RDONLY);

	for (const char *name; (name = strsep(&rest, "/"));) {
		const int inner = openat(fd, name, O_RDONLY | O_DIRECTORY);

		close(fd);
		fd = inner;
	}
	free(copy);
	read_rest(fdopendir(dup(fd)), names);
	close(fd);
}

static void by_working_directory(const char *path, struct names *names)
{
	assert_int_equal(chdir(path), 0);
	by_opendir(".", names);
	assert_int_equal(chdir("/"), 0);
}

static void by_readdir_r(const char *path, struct names *names)
{
	int (*read_entry)(DIR *, struct dirent *, struct dirent **) =
		spelled("readdir_r", "readdir64_r");
	DIR *directory = opendir(path);
	struct dirent copy, *entry;

	while (!read_entry(directory, &copy, &entry) && entry)
		add(names, copy.d_name);
	closedir(directory);
}

/* Goes to the end, and from there to each position in turn. */
static void by_seeking(const char *path, struct names *names)
{
	DIR *directory = opendir(path);
	long positions[COUNT_OF(names->list)];
	size_t count = 0;

	while (readdir(directory))
		;
	rewinddir(directory);
	do
		positions[count++] = telldir(directory);
	while (readdir(directory));
	seekdir(directory, positions[--count]);
	assert_null(readdir(directory));
	while (count--) {
		seekdir(directory, positions[count]);
		add(names, readdir(directory)->d_name);
	}
	closedir(directory);
}

static void by_getdents(const char *path, struct names *names)
{
	const int fd = open(path, O_RDONLY);
	_Alignas(struct dirent) char records[sizeof(struct dirent)];
	ssize_t length;
	off_t start;

	assert_true(getdents64(fd, records, sizeof(records)) > 0);
	lseek(fd, 0, SEEK_SET);
	while ((length = large ? getdents64(fd, records, sizeof(records))
			       : getdirentries(fd, records, sizeof(records), &start)) > 0)
		add_records(names, records, length);
	assert_int_equal(length, 0);
	close(fd);
}

static void add_scanned(int count, struct dirent ***entries, struct names *names)
{
	assert_true(count > 0);
	for (int i = 1; i < count; i++)
		assert_true(strcmp((*entries)[i - 1]->d_name, (*entries)[i]->d_name) < 0);
	for (int i = 0; i < count; i++) {
		add(names, (*entries)[i]->d_name);
		free((*entries)[i]);
	}
	free(*entries);
}

static void by_scandir(const char *path, struct names *names)
{
	struct dirent **entries;

	add_scanned(SPELLED(scandir, scandir64)(path, &entries, NULL, alphasort), &entries, names);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void by_scandirat(const char *path, struct names *names)
{
	const int root = open("/", O_PATH);
	struct dirent **entries;
	const int count =
		SPELLED(scandirat, scandirat64)(root, path + 1, &entries, is_visible, alphasort);

	add_scanned(count, &entries, names);
	assert_int_equal(count, names->count);
	close(root);
}

static void by_glob(const char *path, struct names *names)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/[%c]%s/*", path[1], path + 2);
	assert_int_equal(SPELLED(glob, glob64)(pattern, 0, NULL, &found), 0);
	assert_false(found.gl_flags & GLOB_ALTDIRFUNC);
	for (size_t i = 0; i < found.gl_pathc; i++)
		add(names, found.gl_pathv[i]);
	globfree(&found);
}

static void by_wordexp(const char *path, struct names *names)
{
	char words[PATH_MAX];
	wordexp_t found;

	snprintf(words, sizeof(words), "ls  %s/*", path);
	assert_int_equal(wordexp(words, &found, 0), 0);
	assert_string_equal(found.we_wordv[0], "ls");
	for (size_t i = 1; i < found.we_wordc; i++)
		add(names, found.we_wordv[i]);
	wordfree(&found);
}

static void by_fts(const char *path, struct names *names)
{
	FTS *walk =
		SPELLED(fts_open, fts64_open)((char *[]){ (char *)path, NULL }, FTS_PHYSICAL, NULL);

	for (FTSENT *entry; (entry = SPELLED(fts_read, fts64_read)(walk));) {
		if (entry->fts_level != 1 || entry->fts_info == FTS_DP)
			continue;
		assert_int_not_equal(entry->fts_info, FTS_NS);
		add(names, entry->fts_path);
		fts_set(walk, entry, FTS_SKIP);
	}
	assert_int_equal(SPELLED(fts_close, fts64_close)(walk), 0);
}

static struct names *visited;

static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	assert_int_not_equal(type, FTW_NS);
	if (!place->level)
		return FTW_CONTINUE;
	add(visited, path + place->base);
	return FTW_SKIP_SUBTREE;
}

static void by_nftw(const char *path, struct names *names)
{
	visited = names;
	assert_int_equal(SPELLED(nftw, nftw64)(path, visit, 8, FTW_PHYS | FTW_ACTIONRETVAL), 0);
}

static void check_way(void **state)
{
	void (*list)(const char *path, struct names *names) = *state;
	static struct names expected, found;

	for (size_t i = 0; i < 2 * COUNT_OF(parents); i++) {
		large = i % 2;
		expect(&parents[i / 2], &expected);
		list(parents[i / 2].path, &found);
		assert_same(&found, &expected);
		clear(&expected);
	}
}

static void assert_same_file(const struct stat *one, const struct stat *other)
{
	assert_int_equal(one->st_dev, other->st_dev);
	assert_int_equal(one->st_ino, other->st_ino);
	assert_int_equal(one->st_mode, other->st_mode);
}

static void entries_agree_with_their_files(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT_OF(parents); i++) {
		DIR *directory = opendir(parents[i].path);
		struct stat parent, status;

		assert_int_equal(fstat(dirfd(directory), &parent), 0);
		for (struct dirent *entry; (entry = readdir(directory));) {
			if (strcmp(entry->d_name, parents[i].ours[0]) != 0)
				continue;
			assert_int_equal(fstatat(dirfd(directory), entry->d_name, &status,
						 AT_SYMLINK_NOFOLLOW),
					 0);
			assert_int_equal(status.st_dev, parent.st_dev);
			assert_int_equal(status.st_uid, parent.st_uid);
			assert_int_equal(IFTODT(status.st_mode), entry->d_type);
		}
		closedir(directory);
	}
}

static void devices_are_listed_as_such(void **state)
{
	DIR *directory = opendir("/dev/infiniband");
	_Alignas(struct dirent) char records[1024];
	const ssize_t length = getdents64(dirfd(directory), records, sizeof(records));
	struct dirent **entries;
	const struct dirent *entry;
	int count = scandir("/dev/infiniband", &entries, is_visible, NULL);

	(void)state;
	assert_int_equal(count, 3);
	for (int i = 0; i < count; i++) {
		assert_int_equal(entries[i]->d_type, DT_CHR);
		free(entries[i]);
	}
	free(entries);
	for (ssize_t at = 0; at < length; at += entry->d_reclen) {
		entry = (const struct dirent *)(records + at);
		count -= entry->d_type == DT_CHR;
	}
	assert_int_equal(count, 0);
	closedir(directory);
}

static void paths_lead_out_again(void **state)
{
	static const char *const alike[][2] = {
		{ "/sys/class/infiniband/..", "/sys/class" },
		{ "/dev/infiniband/../null", "/dev/null" },
		{ "/sys/class/net/ib0/subsystem", "/sys/class/net" },
		{ "/sys/class/net/ib0/subsystem/lo/mtu", "/sys/class/net/lo/mtu" },
		{ "/sys/class/net/lo/subsystem/ib1/mtu", FUNCTION "/net/ib1/mtu" },
		{ "/sys/class/net/../infiniband/mlx4_0/device", FUNCTION },
		{ DEVICE "/../../../../system/cpu", "/sys/devices/system/cpu" },
		{ DEVICE "/../../../../../../proc/self", "/proc/self" },
		{ "/sys/class/pci_bus/7700:00/device/7700:00:01.0", FUNCTION },
		{ "/sys/dev/char/231:192/device", FUNCTION },
	};
	const int top = open(FUNCTION "/..", O_RDONLY);
	char one_name[PATH_MAX], other_name[PATH_MAX];
	struct stat one, other;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(alike); i++) {
		assert_int_equal(stat(alike[i][0], &one), 0);
		assert_int_equal(stat(alike[i][1], &other), 0);
		assert_same_file(&one, &other);
		assert_string_equal(realpath(alike[i][0], one_name),
				    realpath(alike[i][1], other_name));
	}
	assert_int_equal(fstatat(top, "..", &one, 0), 0);
	assert_int_equal(stat("/sys/devices", &other), 0);
	assert_same_file(&one, &other);
	close(top);
	assert_int_equal(lstat(FUNCTION "/subsystem", &one), 0);
	assert_true(S_ISLNK(one.st_mode));
	assert_int_equal(access(DEVICE "/missing/..", F_OK), -1);
	assert_int_equal(errno, ENOENT);
}

static void assert_link(const char *link, const char *expected)
{
	char target[PATH_MAX] = "";

	/* Callers such as readlink(1) enlarge their buffer only as long as it comes back full. */
	for (size_t room = 1; room < 256; room++) {
		const size_t length = strnlen(expected, room);

		assert_int_equal(readlink(link, target, room), length);
		assert_memory_equal(target, expected, length);
	}
}

static void the_tree_has_no_name_of_its_own(void **state)
{
	char *(*fortified)(char *, size_t, size_t) = dlsym(RTLD_DEFAULT, "__getcwd_chk");
	char exact[sizeof(FUNCTION)], link[64], *allocated;
	const int fd = open(DEVICE "/device/vendor", O_RDONLY);

	(void)state;
	assert_int_equal(chdir(DEVICE "/device"), 0);
	assert_string_equal(getcwd(exact, sizeof(exact)), FUNCTION);
	assert_string_equal(fortified(exact, sizeof(exact), sizeof(exact)), FUNCTION);
	assert_null(getcwd(exact, sizeof(exact) - 1));
	assert_int_equal(errno, ERANGE);
	for (int i = 0; i < 2; i++) {
		allocated = i ? getcwd(NULL, 0) : get_current_dir_name();
		assert_string_equal(allocated, FUNCTION);
		free(allocated);
	}
	assert_link("/proc/self/cwd", FUNCTION);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	assert_link(link, FUNCTION "/vendor");
	close(fd);
	assert_int_equal(chdir("../.."), 0);
	assert_string_equal(getcwd(exact, sizeof(exact)), "/sys/devices");
	assert_int_equal(chdir("/"), 0);
}

static void attributes_are_described_as_sysfs_files(void **state)
{
	const int fd = open(DEVICE "/node_type", O_RDONLY), directory = open(DEVICE, O_PATH);
	struct stat machines, ours, other;
	struct statfs file_system;
	struct statx extended;

	(void)state;
	assert_int_equal(stat("/sys/class/net/lo/type", &machines), 0);
	assert_int_equal(stat(DEVICE "/node_type", &ours), 0);
	assert_int_equal(ours.st_dev, machines.st_dev);
	assert_int_equal(ours.st_mode, machines.st_mode);
	assert_int_equal(ours.st_nlink, machines.st_nlink);
	assert_int_equal(ours.st_size, 4096);
	assert_int_equal(fstat(fd, &other), 0);
	assert_same_file(&ours, &other);
	assert_int_equal(fstatat(directory, "node_type", &other, 0), 0);
	assert_same_file(&ours, &other);
	assert_int_equal(statx(directory, "node_type", 0, STATX_BASIC_STATS, &extended), 0);
	assert_int_equal(extended.stx_ino, ours.st_ino);
	assert_int_equal(stat(DEVICE "/node_guid", &other), 0);
	assert_int_not_equal(other.st_ino, ours.st_ino);
	assert_int_equal(statfs(DEVICE, &file_system), 0);
	assert_int_equal(file_system.f_type, SYSFS_MAGIC);
	assert_int_equal(fstatfs(directory, &file_system), 0);
	assert_int_equal(file_system.f_type, SYSFS_MAGIC);
	close(fd);
	close(directory);
}

static void every_list_of_interfaces_agrees(void **state)
{
	static struct names expected, found;
	struct if_nameindex *indexes = if_nameindex();
	FILE *table = fopen("/proc/net/dev", "re");
	struct ifaddrs *addresses;
	char line[512], name[IFNAMSIZ];

	(void)state;
	for (const struct if_nameindex *entry = indexes; entry->if_name; entry++) {
		assert_int_equal(if_nametoindex(entry->if_name), entry->if_index);
		add(&expected, entry->if_name);
	}
	if_freenameindex(indexes);
	assert_true(has(&expected, "lo") && has(&expected, "ib0") && has(&expected, "roce3"));

	assert_int_equal(getifaddrs(&addresses), 0);
	for (const struct ifaddrs *entry = addresses; entry; entry = entry->ifa_next) {
		if (!entry->ifa_addr || entry->ifa_addr->sa_family == AF_PACKET)
			add(&found, entry->ifa_name);
	}
	freeifaddrs(addresses);
	assert_same(&found, &expected);

	while (fgets(line, sizeof(line), table)) {
		if (strchr(line, ':') && sscanf(line, " %15[^:]", name) == 1)
			add(&found, name);
	}
	fclose(table);
	assert_same(&found, &expected);
	clear(&expected);
}

static void no_descriptor_is_kept(void **state)
{
	static struct names before, after;

	(void)state;
	by_opendir("/proc/self/fd", &before);
	by_fts("/sys/class/net", &after);
	by_nftw("/sys/devices", &after);
	by_scandir("/sys/class", &after);
	clear(&after);
	by_opendir("/proc/self/fd", &after);
	assert_same(&after, &before);
	clear(&before);
}

#define WAY(way)                                 \
	{                                        \
#way, check_way, NULL, NULL, way \
	}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		WAY(by_relative_steps),
		WAY(by_opendir),
		WAY(by_working_directory),
		WAY(by_readdir_r),
		WAY(by_seeking),
		WAY(by_getdents),
		WAY(by_scandir),
		WAY(by_scandirat),
		WAY(by_glob),
		WAY(by_wordexp),
		WAY(by_fts),
		WAY(by_nftw),
		cmocka_unit_test(entries_agree_with_their_files),
		cmocka_unit_test(devices_are_listed_as_such),
		cmocka_unit_test(paths_lead_out_again),
		cmocka_unit_test(the_tree_has_no_name_of_its_own),
		cmocka_unit_test(attributes_are_described_as_sysfs_files),
		cmocka_unit_test(every_list_of_interfaces_agrees),
		cmocka_unit_test(no_descriptor_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
