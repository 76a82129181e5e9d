// SPDX-License-Identifier: MIT
/* Processes reach each other although /proc shows one of them nothing of the other. */
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/process/side.h"

enum {
	NOBODY = 65534
};

static struct side side;

static void meet_and_trade(void)
{
	side_sync(&side);
	side_connect(&side);
	side_trade(&side);
	side_finish(&side);
}

/* Root would otherwise see through it. The simulator's threads start with the same. */
static void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	REQUIRE(!syscall(SYS_capset, &header, none));
}

static void open_undumpable(void)
{
	drop_capabilities();
	side_fork(&side);
	side_open(&side);
	REQUIRE(!prctl(PR_SET_DUMPABLE, 0));
}

static void undumpable(void)
{
	open_undumpable();
	meet_and_trade();
}

static void another_user(void)
{
	if (geteuid()) {
		fputs("skipped: only root can become another user\n", stderr);
		exit(EXIT_SKIPPED);
	}
	side_fork(&side);
	side_open(&side);
	if (!side.child)
		REQUIRE(!setgid(NOBODY) && !setuid(NOBODY));
	meet_and_trade();
}

static void write_setting(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	REQUIRE(file && fputs(text, file) >= 0 && !fclose(file));
}

static void map_to_root(const char *path, unsigned int id)
{
	char line[32];

	snprintf(line, sizeof(line), "0 %u 1", id);
	write_setting(path, line);
}

/* The new root is an empty directory that has been removed. */
static void enter_jail(void)
{
	char path[] = "/tmp/softhca-jail-XXXXXX";

	REQUIRE(mkdtemp(path) && !chdir(path) && !rmdir(path) && !chroot("."));
}

/* Only the child is confined, so that the parent can remove the fabric. */
static void confine_child(void (*confine)(void))
{
	const uid_t user = geteuid();
	const gid_t group = getegid();

	if (unshare(CLONE_NEWUSER)) {
		fputs("skipped: this needs a user namespace\n", stderr);
		exit(EXIT_SKIPPED);
	}
	write_setting("/proc/self/setgroups", "deny");
	map_to_root("/proc/self/uid_map", user);
	map_to_root("/proc/self/gid_map", group);
	side_fork(&side);
	side_open(&side);
	if (side.child) {
		meet_and_trade();
		return;
	}
	confine();
	drop_capabilities();
	REQUIRE(!prctl(PR_SET_DUMPABLE, 0));
	REQUIRE(ibv_create_comp_channel(side.endpoint.context));
	meet_and_trade();
}

static void changed_root(void)
{
	confine_child(enter_jail);
}

static void *do_nothing(void *unused)
{
	return unused;
}

/* Unlike RLIMIT_NPROC, this binds root too. */
static void forbid_threads(void)
{
	pthread_t thread;

	REQUIRE(!unshare(CLONE_NEWPID));
	REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL));
}

static void no_more_threads(void)
{
	confine_child(forbid_threads);
}

static void *carry_on(void *main_thread)
{
	REQUIRE(!pthread_join(*(pthread_t *)main_thread, NULL));
	meet_and_trade();
	return NULL;
}

static void main_has_exited(void)
{
	static pthread_t main_thread;
	pthread_t thread;

	side_fork(&side);
	side_open(&side);
	/* Linux would send it when the parent's main thread exits. */
	REQUIRE(!prctl(PR_SET_PDEATHSIG, 0));
	side_sync(&side);
	main_thread = pthread_self();
	REQUIRE(!pthread_create(&thread, NULL, carry_on, &main_thread));
	pthread_exit(NULL);
}

/* stderr is a file, which stays empty until there is a finding. */
static void *continue_after_finding(void *unused)
{
	struct stat log;

	while (!fstat(STDERR_FILENO, &log) && !log.st_size)
		usleep(10000);
	REQUIRE(!kill(side.child, SIGCONT));
	return unused;
}

/* The parent posts to a child that has to be asked for its memory, and cannot answer. */
static void asked_while_stopped(void)
{
	struct extent own, remote;
	pthread_t thread;
	uint32_t qpn, theirs;
	int status;

	open_undumpable();
	side.qp = endpoint_create_qp(&side.endpoint);
	qpn = side.qp->qp_num;
	own = (struct extent){ (uintptr_t)side.buffer, 1, side.mr->rkey };
	socket_swap(side.socket, &qpn, &theirs, sizeof(qpn));
	socket_swap(side.socket, &own, &remote, sizeof(own));
	if (!side.child) {
		endpoint_connect(side.qp, side.endpoint.lid, theirs);
		REQUIRE(!raise(SIGSTOP));
		side_sync(&side);
		REQUIRE(side.buffer[0] == 1);
		side_finish(&side);
	}
	REQUIRE(waitpid(side.child, &status, WUNTRACED) == side.child && WIFSTOPPED(status));
	REQUIRE(!pthread_create(&thread, NULL, continue_after_finding, NULL));
	endpoint_connect(side.qp, side.endpoint.lid, theirs);
	side.buffer[0] = 1;
	own.key = side.mr->lkey;
	endpoint_post_send(side.qp, IBV_WR_RDMA_WRITE, own, remote);
	endpoint_complete(&side.endpoint);
	REQUIRE(!pthread_join(thread, NULL));
	side_sync(&side);
	side_finish(&side);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "undumpable", undumpable },
		{ "another-user", another_user },
		{ "changed-root", changed_root },
		{ "no-more-threads", no_more_threads },
		{ "main-has-exited", main_has_exited },
		{ "asked-while-stopped", asked_while_stopped },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
