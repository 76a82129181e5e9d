// SPDX-License-Identifier: MIT
/* The CM in a process that uses up or replaces descriptors, drops privileges, or forks at any time.
 */
#include <fcntl.h>
#include <ifaddrs.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

enum {
	MOST_DESCRIPTORS = 1024,
	/* More than the first block of the shared records holds */
	MANY_IDS = 200,
	NOBODY = 65534,
};

/* Makes the shared pools grow, and needs the default of AFONLY from Linux. */
static void bind_many(struct cm_end *cm)
{
	union address any = address_of("::", 0);
	struct rdma_cm_id *ids[MANY_IDS];

	for (int i = 0; i < MANY_IDS; i++)
		OK(rdma_bind_addr(ids[i] = new_id(cm), &any.any));
	for (int i = 0; i < MANY_IDS; i++)
		OK(rdma_destroy_id(ids[i]));
}

static void hear_of_disconnect(struct cm_end *cm)
{
	end_sync(cm->end);
	if (cm->end->active)
		OK(rdma_disconnect(cm->id));
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	if (!cm->end->active && !cm->iwarp)
		OK(rdma_disconnect(cm->id));
}

static void full_table_loses_nothing(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, limit.rlim_max }));
	FAILS(dup(STDERR_FILENO), EMFILE);
	bind_many(cm);
	hear_of_disconnect(cm);
	OK(setrlimit(RLIMIT_NOFILE, &limit));
}

/* Anybody can become undumpable, which is what changing the user does to /proc. */
static void dropping_privileges_loses_nothing(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	const bool has_changed_user = !geteuid() && !seteuid(NOBODY);

	OK(prctl(PR_SET_DUMPABLE, false));
	bind_many(cm);
	rdma_destroy_event_channel(MUST(rdma_create_event_channel()));
	hear_of_disconnect(cm);
	if (has_changed_user)
		OK(seteuid(0));
}

/* libc's wrappers keep the simulator's descriptors out of sight, but the system call shows them. */
static bool is_simulators(int fd)
{
	return syscall(SYS_fcntl, fd, F_GETFD) >= 0 && fcntl(fd, F_GETFD) < 0;
}

static void check_untouched(int fd, int file)
{
	struct stat status, original;

	OK(fstat(fd, &status) | fstat(file, &original));
	assert_int_equal(status.st_ino, original.st_ino);
	assert_int_equal(status.st_size, 0);
}

/* On an iWARP wire this also moves a listening socket, and one that waits for rdma_accept(). */
static void dup2_over_the_simulators_descriptors_loses_nothing(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const int file = memfd_create("bystander", 0);
	bool replaced[MOST_DESCRIPTORS];

	cm_end_prepare(cm);
	for (int round = 0; round < 2; round++) {
		for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
			replaced[fd] = is_simulators(fd);
		assert_non_null(memchr(replaced, true, sizeof(replaced)));
		for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
			assert_true(!replaced[fd] || dup2(file, fd) == fd);
		end_sync(e);
		(round ? cm_end_establish : cm_end_request)(cm);
		for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
			if (replaced[fd]) {
				check_untouched(fd, file);
				OK(close(fd));
			}
		}
	}
	cm_end_talk(cm);
	OK(close(file));
}

static int hidden_end_of(const struct rdma_event_channel *channel)
{
	struct stat pipe, other;

	OK(syscall(SYS_fstat, channel->fd, &pipe));
	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
		if (fd != channel->fd && !syscall(SYS_fstat, fd, &other) &&
		    other.st_ino == pipe.st_ino)
			return fd;
	}
	harness_fail("the channel has no other end");
}

static void file_put_in_place_of_the_pipe_is_left_alone(struct end *e)
{
	struct cm_end cm = *cm_end_open(e);
	const int file = memfd_create("bystander", 0);
	struct rdma_cm_event *event;
	int fd;

	cm.channel = MUST(rdma_create_event_channel());
	fd = hidden_end_of(cm.channel);
	assert_int_equal(syscall(SYS_dup3, file, fd, 0), fd);
	OK(rdma_resolve_addr(cm.id = new_id(&cm), NULL, &cm.server.any, RESOLVE_MS));
	expect_finding("setup", "closed or replaced");
	OK(rdma_get_cm_event(cm.channel, &event));
	assert_int_equal(event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_ack_cm_event(event));
	drop_id(&cm);
	rdma_destroy_event_channel(cm.channel);
	check_untouched(fd, file);
	OK(close(fd) | close(file));
}

static atomic_int forks;

static void fork_and_wait(int signal)
{
	const int saved_errno = errno;
	const pid_t child = fork();

	(void)signal;
	if (!child)
		_exit(0);
	forks += waitpid(child, NULL, 0) == child;
	errno = saved_errno;
}

/* The call allocates nothing, since fork() would wait for an interrupted malloc() on Linux too. */
static void fork_in_a_handler_returns(struct end *e)
{
	const struct itimerval soon = { .it_value.tv_usec = 200 };
	struct cm_end *cm = cm_end_open(e);
	uint8_t service = 0;

	cm->id = new_id(cm);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = fork_and_wait }, NULL));
	for (int round = 0; round < 50; round++) {
		OK(setitimer(ITIMER_REAL, &soon, NULL));
		while (forks == round)
			OK(rdma_set_option(cm->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &service,
					   1));
	}
}

/* The sizes, in KiB, of the mappings of the fabric's files */
static size_t fabric_kib(const char *field)
{
	FILE *maps = MUST(fopen("/proc/self/smaps", "r"));
	bool is_fabric = false;
	size_t total = 0;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (line[strcspn(line, "-:")] == '-')
			is_fabric = strstr(line, "/dev/shm/softhca-");
		else if (is_fabric && !strncmp(line, field, strlen(field)))
			total += strtoul(line + strlen(field), NULL, 10);
	}
	OK(fclose(maps));
	return total;
}

/* What is not mapped, mlockall() cannot make resident. */
static void shared_pools_take_little_address_space(struct end *e)
{
	const size_t before = fabric_kib("Size:");

	bind_many(cm_end_open(e));
	assert_true(before > 0);
	assert_in_range(fabric_kib("Size:"), before, before + 512);
}

static unsigned count_descriptors(void)
{
	unsigned count = 0;

	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		count += syscall(SYS_fcntl, fd, F_GETFD) >= 0;
	return count;
}

static void asking_about_interfaces_keeps_nothing_open(struct end *e)
{
	const unsigned before = count_descriptors();
	struct ifaddrs *list;

	(void)e;
	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		assert_false(is_simulators(fd));
	OK(getifaddrs(&list));
	freeifaddrs(list);
	assert_int_equal(count_descriptors(), before);
}

#define APART .apart = LAYOUT_PROCESSES

static const struct scenario scenarios[] = {
	PAIR(full_table_loses_nothing, APART),
	PAIR(dropping_privileges_loses_nothing, APART),
	PAIR(dup2_over_the_simulators_descriptors_loses_nothing, APART),
	SOLO(file_put_in_place_of_the_pipe_is_left_alone),
	SOLO(fork_in_a_handler_returns),
	SOLO(shared_pools_take_little_address_space),
	SOLO(asking_about_interfaces_keeps_nothing_open, .bare = true),
};

HARNESS_MAIN(scenarios)
