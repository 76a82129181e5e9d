// SPDX-License-Identifier: MIT
/* What Linux refuses an ordinary user, or under a limit, or for a kind of memory. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/checks/rig.h"

static void open_without_privilege(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	REQUIRE(!syscall(SYS_capset, &header, none));
	rig_open(IBV_QPT_RC);
}

/* Only a strict run refuses, and then with Linux's errno. */
static void refused_if(bool failed, int error)
{
	REQUIRE(!failed || (is_strict() && errno == error));
	lost_if(failed);
}

static void controlled_qkey(bool wrong)
{
	struct ibv_qp *qp;

	open_without_privilege();
	qp = datagram_qp();
	errno = set_qkey(qp, wrong ? 0x80000000 : 0x7fffffff);
	refused_if(errno, EPERM);
	REQUIRE(!ibv_destroy_qp(qp));
}

static void raw_packets(bool wrong)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = wrong ? IBV_QPT_RAW_PACKET : IBV_QPT_UD };
	struct ibv_qp *qp;

	open_without_privilege();
	init.send_cq = init.recv_cq = send_cq;
	qp = ibv_create_qp(pd, &init);
	refused_if(!qp, EPERM);
	REQUIRE(!qp || !ibv_destroy_qp(qp));
}

/* A page counts once for each region that has it, and no longer when that has gone. */
static void over_memlock(bool wrong)
{
	enum {
		LIMIT = 1 << 20,
		SIZE = 640 << 10
	};
	void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *first, *second;

	REQUIRE(memory != MAP_FAILED &&
		!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LIMIT, LIMIT }));
	open_without_privilege();
	REQUIRE(!ibv_dereg_mr(mr));
	mr = NULL;
	REQUIRE((first = ibv_reg_mr(pd, memory, SIZE, 0)));
	REQUIRE(wrong || !ibv_dereg_mr(first));
	second = ibv_reg_mr(pd, memory, SIZE, 0);
	refused_if(!second, ENOMEM);
	REQUIRE((!wrong || !ibv_dereg_mr(first)) && (!second || !ibv_dereg_mr(second)));
}

static void register_file(int fd, int sharing, int access)
{
	struct ibv_mr *region;
	void *memory;

	REQUIRE(fd >= 0 && !ftruncate(fd, BUFFER_SIZE));
	memory = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, sharing, fd, 0);
	REQUIRE(memory != MAP_FAILED);
	region = ibv_reg_mr(pd, memory, BUFFER_SIZE, access);
	refused_if(!region, EFAULT);
	REQUIRE((!region || !ibv_dereg_mr(region)) && !munmap(memory, BUFFER_SIZE) && !close(fd));
}

static int file_in(const char *directory)
{
	char *path;
	int fd;

	REQUIRE(asprintf(&path, "%s/softhca-test-XXXXXX", directory) > 0);
	fd = mkostemp(path, O_CLOEXEC);
	unlink(path);
	free(path);
	return fd;
}

/* Of the temporary directories, /var/tmp is the one that has to be on a disk. */
static void file_on_disk(bool wrong)
{
	rig_open(IBV_QPT_RC);
	register_file(file_in(wrong ? "/var/tmp" : "/dev/shm"), MAP_SHARED, FULL_ACCESS);
	register_file(memfd_create("test", MFD_CLOEXEC), MAP_SHARED, FULL_ACCESS);
	register_file(file_in("/var/tmp"), MAP_SHARED, IBV_ACCESS_REMOTE_READ);
	register_file(file_in("/var/tmp"), MAP_PRIVATE, FULL_ACCESS);
}

const struct program privilege_programs[] = {
	{ "privilege", "controlled-qkey", controlled_qkey, "risk race" },
	{ "privilege", "raw-packets", raw_packets, "risk race mlx4-roce" },
	{ "locked-memory", "over-memlock", over_memlock, "risk race" },
	{ "unpinnable", "file-on-disk", file_on_disk, "risk race" },
	{ 0 },
};
