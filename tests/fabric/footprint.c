// SPDX-License-Identifier: MIT
/* What the fabric costs a process, and what it can do without. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/preload/loopback.h"

enum {
	MOST_KIB = 1024,
	GROUPS = 8192, /* all that a fabric holds, which takes more than it maps at first */
	NOBODY = 65534
};

static unsigned int count_descriptors(void)
{
	unsigned int count = 0;

	/* Past the wrappers, which hide the simulator's. */
	for (int fd = 0; fd < 4096; fd++)
		count += syscall(SYS_fcntl, fd, F_GETFD) >= 0;
	return count;
}

static unsigned long mapped_kib(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned long sum = 0;
	char line[512], *end;

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps)) {
		const unsigned long start = strtoul(line, &end, 16);

		if (strstr(line, "/shm/softhca-") && strstr(line, "/state"))
			sum += (strtoul(end + 1, NULL, 16) - start) / 1024;
	}
	fclose(maps);
	return sum;
}

static void asking_keeps_no_descriptor(void)
{
	const unsigned int before = count_descriptors();
	struct ifaddrs *interfaces;

	REQUIRE(!getifaddrs(&interfaces));
	freeifaddrs(interfaces);
	REQUIRE(!access("/sys/class/infiniband/mlx4_0/ports/1/lid", R_OK));
	REQUIRE(mapped_kib() > 0 && count_descriptors() == before);
}

static void joins_with_no_descriptor_free(void)
{
	struct rlimit limit;

	REQUIRE(!setenv("SOFTHCA_HOST", "2", true) && !getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = 16;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	while (open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0)
		continue;
	REQUIRE(!access("/sys/class/infiniband/mlx4_0/ports/1/lid", R_OK));
}

/* mlockall() can fill no more than is mapped. */
static void little_is_mapped(void)
{
	struct loopback loopback;

	REQUIRE(!setenv("SOFTHCA_HOST", "1023", true));
	loopback_open(&loopback);
	loopback_exchange(&loopback);
	REQUIRE(mapped_kib() > 0 && mapped_kib() <= MOST_KIB);
}

static void grows_without_descriptors_or_privileges(void)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD };
	union ibv_gid group = { .raw = { 0xff, 0x12 } };
	struct loopback loopback;
	struct rlimit limit;
	struct ibv_qp *qp;

	loopback_open(&loopback);
	init.send_cq = init.recv_cq = loopback.cq;
	qp = ibv_create_qp(loopback.pd, &init);
	REQUIRE(qp && !getrlimit(RLIMIT_NOFILE, &limit));
	if (syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT))
		puts("RLIMIT_MEMLOCK is too low for mlockall(), so that is left out");
	/* What the fabric maps from now on must not count as locked. */
	REQUIRE(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 1, 1 }));
	if (setuid(NOBODY))
		puts("only root can change its user, so that is left out");
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }));
	for (unsigned int i = 0; i <= GROUPS; i++) {
		group.global.interface_id = i;
		REQUIRE(ibv_attach_mcast(qp, &group, 0xc001) == (i < GROUPS ? 0 : ENOMEM));
	}
}

int main(void)
{
	static void (*const tests[])(void) = { asking_keeps_no_descriptor,
					       joins_with_no_descriptor_free, little_is_mapped,
					       grows_without_descriptors_or_privileges };

	setbuf(stdout, NULL);
	for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); i++) {
		const pid_t child = fork();
		int status;

		if (!child) {
			tests[i]();
			_exit(EXIT_SUCCESS);
		}
		REQUIRE(waitpid(child, &status, 0) == child && !status);
	}
	return EXIT_SUCCESS;
}
