// SPDX-License-Identifier: MIT
/* Each spelling of each wrapped call, on the simulator's files and on others. Runs on mlx4. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/preload/loopback.h"

#define DEVICE "/sys/class/infiniband/mlx4_0"
#define ATTRIBUTE DEVICE "/node_type"
#define CONTENTS "1: CA\n"
#define NODE "/dev/infiniband/uverbs0"
#define FUNCTION "/sys/devices/pci7700:00/7700:00:01.0"

#define assert_fails(call, error)               \
	do {                                    \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

/* By name, because the headers would choose one spelling for us. */
static void *spelling(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);

	assert_non_null(function);
	return function;
}

static int count_entries(const char *directory)
{
	struct dirent **entries;
	const int count = scandir(directory, &entries, NULL, NULL);

	assert_true(count >= 2);
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return count - 2;
}

static void assert_contents(int fd, const char *expected)
{
	char text[64] = "";

	assert_true(fd >= 0);
	assert_int_equal(read(fd, text, sizeof(text) - 1), strlen(expected));
	assert_string_equal(text, expected);
	assert_int_equal(close(fd), 0);
}

static bool is_command_file(int fd)
{
	struct stat status;

	assert_int_equal(fstat(fd, &status), 0);
	return S_ISCHR(status.st_mode) && status.st_rdev == makedev(231, 192);
}

/* Must come first. */
static void nothing_starts_before_rdma_is_touched(void **state)
{
	const int descriptors = count_entries("/proc/self/fd");

	(void)state;
	assert_int_equal(access("/sys/class", F_OK), 0);
	assert_fails(access("/dev/infinibandit", F_OK), ENOENT);
	assert_fails(access("no/infiniband/here", F_OK), ENOENT);
	assert_int_equal(count_entries("/proc/self/fd"), descriptors);
	assert_int_equal(access(NODE, R_OK | W_OK), 0);
	assert_int_equal(count_entries("/proc/self/task"), 1);
}

static void every_open_reads_an_attribute(void **state)
{
	static const char *const plain[] = { "open", "open64", "__open_2", "__open64_2" };
	static const char *const at[] = { "openat", "openat64", "__openat_2", "__openat64_2" };
	const int directory = open(DEVICE, O_RDONLY | O_DIRECTORY);

	(void)state;
	for (size_t i = 0; i < 4; i++) {
		int (*open_plain)(const char *, int, ...) = spelling(plain[i]);
		int (*open_at)(int, const char *, int, ...) = spelling(at[i]);

		assert_contents(open_plain(ATTRIBUTE, O_RDONLY), CONTENTS);
		assert_contents(open_at(AT_FDCWD, ATTRIBUTE, O_RDONLY), CONTENTS);
		assert_contents(open_at(directory, "node_type", O_RDONLY), CONTENTS);
	}
	close(directory);
	for (size_t i = 0; i < 2; i++) {
		FILE *(*open_stream)(const char *, const char *) =
			spelling(i ? "fopen" : "fopen64");
		FILE *stream = open_stream(ATTRIBUTE, "r");

		assert_non_null(stream);
		assert_contents(dup(fileno(stream)), CONTENTS);
		fclose(stream);
	}
}

static void odd_paths_lead_to_the_same_place(void **state)
{
	const int sys = open("/sys", O_RDONLY | O_DIRECTORY);

	(void)state;
	assert_contents(open("//sys/./class//infiniband/mlx4_0/ports/../node_type", O_RDONLY),
			CONTENTS);
	assert_contents(open(DEVICE "/device/infiniband/mlx4_0/node_type", O_RDONLY), CONTENTS);
	assert_contents(openat(sys, "class/infiniband/mlx4_0/node_type", O_RDONLY), CONTENTS);
	assert_contents(open("/sys/bus/pci/devices/7700:00:01.0/vendor", O_RDONLY), "0x15b3\n");
	assert_contents(open("/sys/class/net/ib1/dev_port", O_RDONLY), "1\n");
	assert_contents(open("/sys/class/misc/rdma_cm/abi_version", O_RDONLY), "4\n");
	close(sys);
}

static void open_keeps_its_promises(void **state)
{
	const int lowest = dup(STDERR_FILENO);
	int fd;

	(void)state;
	close(lowest);
	fd = open(ATTRIBUTE, O_RDONLY);
	assert_int_equal(fd, lowest);
	assert_int_equal(fcntl(fd, F_GETFD), 0);
	close(fd);
	fd = open(NODE, O_RDWR | O_CLOEXEC);
	assert_int_equal(fd, lowest);
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	close(fd);

	assert_fails(open(ATTRIBUTE, O_WRONLY), EACCES);
	assert_fails(open(DEVICE "/new", O_WRONLY | O_CREAT, 0600), ENOENT);
	assert_fails(open("/dev/infiniband/uverbs1", O_RDWR), ENOENT);
	assert_fails(open(DEVICE "/ports/1/gid_attrs/types/1", O_RDONLY), EINVAL);
}

static void assert_node(int result, struct stat *status)
{
	assert_int_equal(result, 0);
	assert_true(S_ISCHR(status->st_mode));
	assert_int_equal(status->st_rdev, makedev(231, 192));
	memset(status, 0, sizeof(*status));
}

static void every_stat_shows_a_character_device(void **state)
{
	const int fd = open(NODE, O_RDWR);
	struct statx extended;
	struct stat st;

	(void)state;
	for (int large = 0; large < 2; large++) {
		int (*by_path)(const char *, struct stat *) = spelling(large ? "stat64" : "stat");
		int (*by_link)(const char *, struct stat *) = spelling(large ? "lstat64" : "lstat");
		int (*by_fd)(int, struct stat *) = spelling(large ? "fstat64" : "fstat");
		int (*at)(int, const char *, struct stat *, int) =
			spelling(large ? "fstatat64" : "fstatat");
		int (*old_path)(int, const char *, struct stat *) =
			spelling(large ? "__xstat64" : "__xstat");
		int (*old_link)(int, const char *, struct stat *) =
			spelling(large ? "__lxstat64" : "__lxstat");
		int (*old_fd)(int, int, struct stat *) =
			spelling(large ? "__fxstat64" : "__fxstat");
		int (*old_at)(int, int, const char *, struct stat *, int) =
			spelling(large ? "__fxstatat64" : "__fxstatat");

		assert_node(by_path(NODE, &st), &st);
		assert_node(by_link(NODE, &st), &st);
		assert_node(by_fd(fd, &st), &st);
		assert_node(at(AT_FDCWD, NODE, &st, 0), &st);
		assert_node(at(fd, "", &st, AT_EMPTY_PATH), &st);
		assert_node(old_path(1, NODE, &st), &st);
		assert_node(old_link(1, NODE, &st), &st);
		assert_node(old_fd(1, fd, &st), &st);
		assert_node(old_at(1, AT_FDCWD, NODE, &st, 0), &st);
	}
	assert_int_equal(statx(AT_FDCWD, NODE, 0, STATX_BASIC_STATS, &extended), 0);
	assert_true(S_ISCHR(extended.stx_mode) && extended.stx_rdev_minor == 192);
	close(fd);
}

static void links_resolve_as_in_linux(void **state)
{
	char path[PATH_MAX] = "", *allocated = realpath(DEVICE "/device", NULL);
	char *(*fortified)(const char *, char *, size_t) = spelling("__realpath_chk");
	glob_t found;

	(void)state;
	assert_string_equal(allocated, FUNCTION);
	free(allocated);
	assert_true(readlink(DEVICE, path, sizeof(path)) > 0);
	assert_string_equal(path, "../../devices/pci7700:00/7700:00:01.0/infiniband/mlx4_0");
	assert_string_equal(fortified(DEVICE, path, sizeof(path)), FUNCTION "/infiniband/mlx4_0");
	assert_contents(open(FUNCTION "/max_link_width", O_RDONLY), "8\n");
	assert_int_equal(count_entries("/sys/class/infiniband"), 1);
	assert_int_equal(count_entries(DEVICE "/device/net"), 2);
	assert_int_equal(glob("/sys/class/infiniband/*/ports/*/lid", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 2);
	assert_string_equal(found.gl_pathv[1], DEVICE "/ports/2/lid");
	globfree(&found);
}

static void duplicates_are_the_same_file(void **state)
{
	const int fd = open(NODE, O_RDWR);
	const int copies[] = { dup(fd), dup2(fd, 200), dup3(fd, 201, O_CLOEXEC),
			       fcntl(fd, F_DUPFD, 210), fcntl(fd, F_DUPFD_CLOEXEC, 220) };

	(void)state;
	close(fd);
	for (size_t i = 0; i < sizeof(copies) / sizeof(copies[0]); i++) {
		assert_true(is_command_file(copies[i]));
		close(copies[i]);
	}
}

/* Puts a pipe at the number behind the wrappers' backs, and writes to it. */
static void assert_forgotten(int number)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(syscall(SYS_dup3, ends[1], number, 0), number);
	assert_int_equal(write(number, "text", 4), 4);
	close(number);
	close(ends[1]);
	assert_contents(ends[0], "text");
}

static void every_close_forgets_the_descriptor(void **state)
{
	enum {
		HIGH = 900
	};
	const int fd = open(NODE, O_RDWR);

	(void)state;
	close(dup2(fd, HIGH));
	assert_forgotten(HIGH);
	fclose(fdopen(dup2(fd, HIGH), "w"));
	assert_forgotten(HIGH);
	closefrom(dup2(fd, HIGH));
	assert_forgotten(HIGH);
	close_range(dup2(fd, HIGH), UINT_MAX, CLOSE_RANGE_CLOEXEC);
	assert_true(is_command_file(HIGH));
	close_range(HIGH, UINT_MAX, 0);
	assert_forgotten(HIGH);
	dup2(STDERR_FILENO, dup2(fd, HIGH));
	assert_forgotten(HIGH);
	close(fd);
}

static void children_do_not_disturb_the_device(void **state)
{
	struct loopback loopback;
	int status;
	pid_t child;

	(void)state;
	loopback_open(&loopback);
	child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): as Python does
	if (!child) {
		closefrom(3); // NOLINT(clang-analyzer-unix.Vfork)
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	child = fork();
	if (!child) {
		loopback_prove();
		exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_contents(open(ATTRIBUTE, O_RDONLY), CONTENTS);
	loopback_exchange(&loopback);
	loopback_close(&loopback);
}

static unsigned long counter(const char *name)
{
	char path[PATH_MAX], text[32] = "";
	int fd;

	snprintf(path, sizeof(path), DEVICE "/ports/1/counters/%s", name);
	fd = open(path, O_RDONLY);
	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtoul(text, NULL, 10);
}

static void counters_are_live_and_count_words(void **state)
{
	enum {
		PAYLOAD_WORDS = (24 + 3000) / 4
	};
	const unsigned long before = counter("port_xmit_data");

	(void)state;
	loopback_prove();
	assert_in_range(counter("port_xmit_data") - before, PAYLOAD_WORDS, 2 * PAYLOAD_WORDS);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_starts_before_rdma_is_touched),
		cmocka_unit_test(every_open_reads_an_attribute),
		cmocka_unit_test(odd_paths_lead_to_the_same_place),
		cmocka_unit_test(open_keeps_its_promises),
		cmocka_unit_test(every_stat_shows_a_character_device),
		cmocka_unit_test(links_resolve_as_in_linux),
		cmocka_unit_test(duplicates_are_the_same_file),
		cmocka_unit_test(every_close_forgets_the_descriptor),
		cmocka_unit_test(children_do_not_disturb_the_device),
		cmocka_unit_test(counters_are_live_and_count_words),
	};

	setvbuf(stdout, NULL, _IOLBF, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
