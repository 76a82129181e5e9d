// SPDX-License-Identifier: MIT
/* A program does what it likes with the numbers that it has not opened, and traffic goes on. */
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/process/hidden.h"
#include "tests/process/side.h"

static struct side side;
/* An empty file of the program's, and the lowest number above all that the program has. */
static int own_file, first_unused;

static int count_hidden(void)
{
	int count = 0;

	for (int fd = 0; fd < NUMBERS; fd++)
		count += is_hidden(fd);
	return count;
}

static void begin(void)
{
	struct rlimit limit;

	REQUIRE(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = NUMBERS;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	side_fork(&side);
	side_open(&side);
	own_file = memfd_create("own", 0);
	REQUIRE(own_file >= 0 && count_hidden());
	for (int fd = 0; fd < NUMBERS; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			first_unused = fd + 1;
	}
}

static void expect_own_file_untouched(void)
{
	struct stat status;

	REQUIRE(!fstat(own_file, &status) && !status.st_size);
}

/* Once before the sides have mapped each other, and once after. */
static void survive(void (*meddle)(void))
{
	begin();
	meddle();
	side_connect(&side);
	side_trade(&side);
	meddle();
	side_connect(&side);
	side_trade(&side);
	expect_own_file_untouched();
	/* LeakSanitizer needs a free number at exit. */
	close(own_file);
	closefrom(first_unused);
	side_finish(&side);
}

static void find_none_open(void)
{
	for (int fd = first_unused; fd < NUMBERS; fd++) {
		REQUIRE(fcntl(fd, F_GETFL) < 0 && errno == EBADF);
		REQUIRE(dup(fd) < 0 && errno == EBADF);
		REQUIRE(dup2(fd, own_file) < 0 && errno == EBADF);
		REQUIRE(close(fd) < 0 && errno == EBADF);
	}
}

static void close_each(void)
{
	survive(find_none_open);
}

static void close_ranges(void)
{
	REQUIRE(dup2(own_file, first_unused) >= 0 && dup2(own_file, NUMBERS - 1) >= 0);
	REQUIRE(!close_range(first_unused, ~0U, 0));
	find_none_open();
	REQUIRE(dup2(own_file, first_unused) >= 0 && dup2(own_file, NUMBERS - 1) >= 0);
	closefrom(first_unused);
	find_none_open();
}

static void close_at_once(void)
{
	survive(close_ranges);
}

/* The copies stay, so that a peer which goes by the old numbers finds the wrong file. */
static void replace_hidden(void)
{
	const int count = count_hidden();
	bool hidden[NUMBERS];

	for (int fd = 0; fd < NUMBERS; fd++)
		hidden[fd] = is_hidden(fd);
	for (int fd = 0; fd < NUMBERS; fd++) {
		if (!hidden[fd])
			continue;
		REQUIRE(dup2(-1, fd) < 0 && errno == EBADF && fcntl(fd, F_GETFD) < 0);
		REQUIRE((fd % 2 ? dup2(own_file, fd) : dup3(own_file, fd, 0)) == fd);
		REQUIRE(fcntl(fd, F_GETFD) == 0);
	}
	REQUIRE(count_hidden() == count);
}

static void replace(void)
{
	survive(replace_hidden);
}

static void fill_table(void)
{
	while (dup(own_file) >= 0)
		continue;
	REQUIRE(errno == EMFILE);
}

static void exhaust(void)
{
	survive(fill_table);
}

static void clear_table_in_vfork_child(void)
{
	const int count = count_hidden();
	const pid_t child = vfork(); // NOLINT(*vfork)

	// NOLINTBEGIN(*Vfork)
	if (!child) {
		for (int fd = first_unused; fd < NUMBERS; fd++)
			dup2(own_file, fd);
		closefrom(STDERR_FILENO + 1);
		_exit(syscall(SYS_fcntl, NUMBERS - 1, F_GETFD) >= 0);
	}
	// NOLINTEND(*Vfork)
	child_expect_success(child);
	REQUIRE(count_hidden() == count);
}

static void in_vfork_child(void)
{
	survive(clear_table_in_vfork_child);
}

static atomic_int sweeps;
static atomic_bool enough;

static void sweep(void)
{

	for (int fd = NUMBERS / 2; fd < NUMBERS; fd++) {
		dup2(own_file, fd);
		close(fd);
	}
	sweeps++;
}

static void *keep_sweeping(void *unused)
{
	while (!enough)
		sweep();
	return unused;
}

static void trade_during_sweeps(void)
{
	for (bool done = false, theirs = false; !done || !theirs;) {
		if (side.round % 8 == 0)
			side_connect(&side);
		side_trade(&side);
		done = sweeps >= 20;
		socket_swap(side.socket, &done, &theirs, sizeof(done));
	}
	expect_own_file_untouched();
}

static void from_another_thread(void)
{
	pthread_t thread;

	begin();
	REQUIRE(!pthread_create(&thread, NULL, keep_sweeping, NULL));
	trade_during_sweeps();
	enough = true;
	REQUIRE(!pthread_join(thread, NULL));
	side_finish(&side);
}

/* Nothing can save the device from this, but the files that now have the numbers are safe. */
static void past_libc(void)
{
	static uint8_t more[SIDE_BYTES];
	struct ibv_cq *cq;
	bool hidden[NUMBERS];

	begin();
	if (!side.child)
		side_finish(&side);
	for (int fd = 0; fd < NUMBERS; fd++) {
		hidden[fd] = is_hidden(fd);
		REQUIRE(!hidden[fd] || syscall(SYS_dup3, own_file, fd, 0) == fd);
	}
	ibv_reg_mr(side.endpoint.pd, more, sizeof(more), ENDPOINT_ACCESS);
	cq = ibv_create_cq(side.endpoint.context, 60000, NULL, NULL, 0);
	if (cq)
		ibv_destroy_cq(cq);
	ibv_close_device(side.endpoint.context);
	for (int fd = 0; fd < NUMBERS; fd++)
		REQUIRE(!hidden[fd] || fcntl(fd, F_GETFD) == 0);
	expect_own_file_untouched();
	side_finish(&side);
}

static void provoke_finding(void)
{
	static int excess;

	REQUIRE(!ibv_create_cq(side.endpoint.context, INT_MAX - excess++, NULL, NULL, 0));
}

/* Only the last finding has a standard error to go to. */
static void standard_error(void)
{
	const int saved = dup(STDERR_FILENO);
	int ends[2];

	side_open(&side);
	REQUIRE(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
	REQUIRE(!pipe(ends) && !close(ends[0]) && dup2(ends[1], STDERR_FILENO) >= 0);
	provoke_finding();
	REQUIRE(!close(STDERR_FILENO));
	own_file = memfd_create("own", 0);
	REQUIRE(own_file == STDERR_FILENO);
	provoke_finding();
	expect_own_file_untouched();
	REQUIRE(dup2(saved, STDERR_FILENO) >= 0);
	provoke_finding();
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "close-each", close_each },
		{ "close-at-once", close_at_once },
		{ "replace", replace },
		{ "exhaust", exhaust },
		{ "in-vfork-child", in_vfork_child },
		{ "from-another-thread", from_another_thread },
		{ "past-libc", past_libc },
		{ "standard-error", standard_error },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
