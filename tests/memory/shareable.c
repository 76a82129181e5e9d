// SPDX-License-Identifier: MIT
/* Peers map shareable memory. This runs where process_vm_writev() is denied. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "tests/memory/owner.h"

enum kind {
	MEMFD,
	POSIX,
	SYSTEM_V,
	MANY_FILES
};

enum {
	BYTES = 16 << 20,
	FILES = 64,
	LENGTH = 70000,
	/* Across the edge of a slice, and of a file. */
	OFFSET = BYTES / 2 - 40000
};

static uint8_t *map_file(int fd, uint8_t *place, size_t size)
{
	OK(ftruncate(fd, size));
	place = mmap(place, size, PROT_READ | PROT_WRITE, MAP_SHARED | (place ? MAP_FIXED : 0), fd,
		     0);
	assert_ptr_not_equal(place, MAP_FAILED);
	return place;
}

static uint8_t *make_memory(enum kind kind, const char *name)
{
	uint8_t *memory;
	int id;

	switch (kind) {
	case POSIX:
		id = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
		memory = map_file(id, NULL, BYTES);
		OK(close(id));
		return memory;
	case SYSTEM_V:
		id = shmget(IPC_PRIVATE, BYTES, 0600);
		memory = shmat(id, NULL, 0);
		OK(shmctl(id, IPC_RMID, NULL));
		return memory;
	case MANY_FILES:
		memory = map_pages(BYTES / PAGE);
		for (size_t at = 0; at < BYTES; at += BYTES / FILES)
			map_file(memfd_create("shareable", 0), memory + at, BYTES / FILES);
		return memory;
	default:
		return map_file(memfd_create("shareable", 0), NULL, BYTES);
	}
}

static bool file_has(const char *path, const char *text)
{
	FILE *file = MUST(fopen(path, "re"));
	char line[512];
	bool found = false;

	while (fgets(line, sizeof(line), file))
		found |= strstr(line, text) != NULL;
	OK(fclose(file));
	return found;
}

static void transfer(struct link *link, enum ibv_wr_opcode opcode, struct remote at,
		     uint32_t length)
{
	struct ibv_sge sge = end_sge(link->end, 0, length);
	struct ibv_send_wr wr = link_request(link, opcode, 0, &sge, 1);

	aim_request(&wr, at.addr, at.rkey);
	if (opcode_is_atomic(opcode))
		wr.wr.atomic.compare_add = 1;
	post_request(link, &wr);
	expect_wc(link->send_cq, 0, IBV_WC_SUCCESS);
}

static void use_stopped_owner(struct end *e, struct link *link)
{
	const pid_t owner = (pid_t)end_swap_number(e, 0);
	const struct remote region = end_swap_region(e, e->mr);
	const struct remote middle = { region.addr + OFFSET, region.rkey };
	static const char *const names[] = { [MEMFD] = "memfd:shareable",
					     [POSIX] = "shm/shareable",
					     [SYSTEM_V] = "/SYSV",
					     [MANY_FILES] = "memfd:shareable" };
	const char *name = names[e->scenario->arg];
	char status[32];

	snprintf(status, sizeof(status), "/proc/%d/status", owner);
	OK(kill(owner, SIGSTOP));
	AWAIT(file_has(status, "(stopped)"));
	fill_pattern(e->buffer, LENGTH, 1);
	transfer(link, IBV_WR_RDMA_WRITE, middle, LENGTH);
	memset(e->buffer, POISON, LENGTH);
	transfer(link, IBV_WR_RDMA_READ, middle, LENGTH);
	check_pattern(e->buffer, LENGTH, 1);
	for (uint64_t count = 0; count < 3; count++) {
		transfer(link, IBV_WR_ATOMIC_FETCH_AND_ADD, region, sizeof(count));
		assert_memory_equal(e->buffer, &count, sizeof(count));
	}
	OK(kill(owner, SIGCONT));
	assert_true(file_has("/proc/self/maps", name));
	end_sync(e);
	AWAIT(!file_has("/proc/self/maps", name));
	end_sync(e);
}

static void mapped_until_deregistered(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	char name[32];
	uint8_t *memory;
	struct ibv_mr *mr;

	link_prove(link);
	if (e->active) {
		use_stopped_owner(e, link);
		return;
	}
	snprintf(name, sizeof(name), "/shareable-%d", getpid());
	memory = make_memory(e->scenario->arg, name);
	mr = register_bytes(link, memory, BYTES);
	end_swap_number(e, getpid());
	end_swap_region(e, mr);
	end_sync(e);
	shm_unlink(name);
	check_pattern(memory + OFFSET, LENGTH, 1);
	OK(ibv_dereg_mr(mr));
	end_sync(e);
}

static void truncation_is_a_finding(struct link *link)
{
	const int fd = memfd_create("shareable", 0);
	uint8_t *memory = map_file(fd, NULL, PAGE);
	struct ibv_mr *mr = register_bytes(link, memory, PAGE);

	check_both_ways(link, mr, memory, PAGE, 1);
	OK(ftruncate(fd, 0));
	peer_is_refused(link, mr, memory);
	expect_finding("stale-registration", NULL);
	OK(ibv_dereg_mr(mr));
}

static void unreachable_file_is_copied(struct link *link)
{
	const int fd = memfd_create("shareable", 0);
	uint8_t *memory = map_file(fd, NULL, PAGE);
	struct ibv_mr *mr = register_bytes(link, memory, PAGE);

	assert_int_equal(dup2(memfd_create("shareable", 0), fd), fd);
	OK(ftruncate(fd, PAGE));
	check_both_ways(link, mr, memory, PAGE, 1);
	OK(ibv_dereg_mr(mr));
}

static void old_key_keeps_the_old_file(struct link *link)
{
	uint8_t *memory = map_file(memfd_create("shareable", 0), NULL, PAGE);
	struct ibv_mr *old = register_bytes(link, memory, PAGE), *new;

	check_both_ways(link, old, memory, PAGE, 1);
	new = register_bytes(link, map_file(memfd_create("shareable", 0), memory, PAGE), PAGE);
	check_both_ways(link, new, memory, PAGE, 3);
	peer_reads(link, old, memory, PAGE, 2);
	OK(ibv_dereg_mr(old));
	OK(ibv_dereg_mr(new));
}

static const struct scenario scenarios[] = {
	PAIR(mapped_until_deregistered, .arg = MEMFD, .apart = LAYOUT_PROCESSES),
	PAIR(mapped_until_deregistered, .arg = POSIX, .apart = LAYOUT_PROCESSES),
	PAIR(mapped_until_deregistered, .arg = SYSTEM_V, .apart = LAYOUT_PROCESSES),
	PAIR(mapped_until_deregistered, .arg = MANY_FILES, .apart = LAYOUT_PROCESSES),
	OWNED_ONCE(truncation_is_a_finding),
	OWNED_ONCE(unreachable_file_is_copied),
	OWNED_ONCE(old_key_keeps_the_old_file),
};
HARNESS_MAIN(scenarios)
