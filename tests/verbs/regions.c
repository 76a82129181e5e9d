// SPDX-License-Identifier: MIT
/* Memory regions: their keys, I/O addresses, kinds of memory, and what registration refuses. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

/* Writes `length` bytes through a region of each end, and reads them back. */
static void round_trip(struct link *link, const struct ibv_mr *mr, uint8_t *bytes, uint64_t iova,
		       uint32_t length)
{
	struct end *e = link->end;
	struct ibv_sge sge = { iova, length, mr->lkey };
	struct ibv_send_wr write = link_request(link, IBV_WR_RDMA_WRITE, 1, &sge, 1);
	struct ibv_send_wr read = link_request(link, IBV_WR_RDMA_READ, 2, &sge, 1);

	memset(bytes, POISON, length);
	const uint64_t addr = end_swap_number(e, iova);
	const uint32_t rkey = end_swap_number(e, mr->rkey);

	if (e->active) {
		aim_request(&write, addr, rkey);
		aim_request(&read, addr, rkey);
		fill_pattern(bytes, length, length);
		post_request(link, &write);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		memset(bytes, POISON, length);
		post_request(link, &read);
		expect_sent(link, 2, IBV_WR_RDMA_READ);
	}
	end_sync(e);
	check_pattern(bytes, length, length);
}

static void use_memory(struct link *link, uint8_t *bytes, uint32_t length)
{
	struct ibv_mr *mr = MUST(ibv_reg_mr(link->end->pd, bytes, length, ACCESS_ALL));

	assert_ptr_equal(mr->addr, bytes);
	assert_int_equal(mr->length, length);
	round_trip(link, mr, bytes, (uintptr_t)bytes, length);
	OK(ibv_dereg_mr(mr));
	check_pattern(bytes, length, length);
}

static void kinds_of_memory(struct end *e)
{
	enum {
		LENGTH = 3 * 4096 + 11
	};
	static uint8_t in_data[MAX_ENDS][LENGTH];
	uint8_t on_stack[LENGTH];
	uint8_t *on_heap = MUST(malloc(LENGTH));
	uint8_t *shared =
		mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct link *link = LINK_OPEN(e);

	MUST(shared != MAP_FAILED);
	use_memory(link, in_data[e->index], LENGTH);
	use_memory(link, on_stack, LENGTH);
	use_memory(link, on_heap, LENGTH);
	use_memory(link, on_heap + 1, 1);
	use_memory(link, shared, LENGTH);
	OK(munmap(shared, LENGTH));
	free(on_heap);
}

static void io_addresses(struct end *e)
{
	/* An I/O address keeps the offset that the memory has within its page. */
	static const uint64_t bases[] = { 0, 0x10000, 0xffff0000, 0xfedcba9876540000 };
	enum {
		START = 100,
		SKIP = 5000,
		LENGTH = 70000
	};
	struct link *link = LINK_OPEN(e);

	for (size_t i = 0; i < COUNT_OF(bases); i++) {
		const size_t start = bases[i] ? START : 0;
		struct ibv_mr *mr = MUST(ibv_reg_mr_iova(e->pd, e->buffer + start, SKIP + LENGTH,
							 bases[i] + start, ACCESS_ALL));

		memset(e->buffer, POISON, END_BUFFER_SIZE);
		round_trip(link, mr, e->buffer + start + SKIP, bases[i] + start + SKIP, LENGTH);
		check_poison(e->buffer, start + SKIP);
		check_poison(e->buffer + start + SKIP + LENGTH, 4096);
		OK(ibv_dereg_mr(mr));
	}
}

static void overlapping(struct end *e)
{
	struct ibv_mr *left = end_mr(e, e->pd, e->buffer, 30000, ACCESS_ALL);
	struct ibv_mr *right = end_mr(e, e->pd, e->buffer + 10000, 30000, ACCESS_ALL);
	struct link *link = LINK_OPEN(e);
	uint8_t *middle = e->buffer + 10000;

	assert_int_not_equal(left->lkey, right->lkey);
	assert_int_not_equal(left->rkey, right->rkey);
	round_trip(link, left, middle, (uintptr_t)middle, 20000);
	end_release(e, left);
	round_trip(link, right, middle, (uintptr_t)middle, 19999);
	end_release(e, right);
	link_prove(link);
}

static void many(struct end *e)
{
	enum {
		COUNT = 1000,
		SIZE = 100
	};
	struct link *link = LINK_OPEN(e);
	struct ibv_mr *mrs[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		mrs[i] = end_mr(e, e->pd, e->buffer + i * SIZE, SIZE, ACCESS_ALL);
	for (size_t i = 0; i < COUNT; i += 111)
		round_trip(link, mrs[i], mrs[i]->addr, (uintptr_t)mrs[i]->addr, SIZE);
}

static void read_only_source(struct end *e)
{
	enum {
		LENGTH = 10000
	};
	uint8_t *bytes = end_memory(e, LENGTH);

	fill_pattern(bytes, LENGTH, 1);
	OK(mprotect(bytes, LENGTH, PROT_READ));
	struct ibv_mr *mr = end_mr(e, e->pd, bytes, LENGTH, IBV_ACCESS_REMOTE_READ);
	struct remote remote = end_swap_region(e, mr);
	struct link *link = LINK_OPEN(e);
	struct ibv_sge source = { (uintptr_t)bytes, LENGTH, mr->lkey },
		       sink = end_sge(e, 0, LENGTH);
	struct ibv_send_wr write = link_request(link, IBV_WR_RDMA_WRITE, 1, &source, 1);
	struct ibv_send_wr read = link_request(link, IBV_WR_RDMA_READ, 2, &sink, 1);

	if (e->active) {
		aim_request(&read, remote.addr, remote.rkey);
		write.next = &read;
		post_request(link, &write);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		expect_sent(link, 2, IBV_WR_RDMA_READ);
	}
	await_pattern(e->buffer, LENGTH, 1);
}

static void remote_rights_need_local_write(struct end *e)
{
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 100, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 100, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	expect_finding(NULL, NULL);
}

/* Linux refuses only a range that spans no page. */
static void empty(struct end *e)
{
	assert_int_equal(end_mr(e, e->pd, e->buffer + 1, 0, ACCESS_ALL)->length, 0);
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 0, ACCESS_ALL), EINVAL);
	expect_finding("protection", "0 bytes");
}

static void unknown_right(struct end *e)
{
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 100, IBV_ACCESS_LOCAL_WRITE | 1 << 15), EINVAL);
	expect_finding(NULL, NULL);
}

static void iova_with_another_page_offset(struct end *e)
{
	REFUSED(ibv_reg_mr_iova(e->pd, e->buffer + 1, 100, 0x10002, ACCESS_ALL), EINVAL);
	expect_finding(NULL, NULL);
}

/* The argument is the protection of the middle page, or -1 for a hole. */
static void inaccessible_page(struct end *e)
{
	const size_t page = getpagesize();
	uint8_t *bytes =
		mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(bytes != MAP_FAILED);
	if (e->scenario->arg < 0)
		OK(munmap(bytes + page, page));
	else
		OK(mprotect(bytes + page, page, e->scenario->arg));
	REFUSED(ibv_reg_mr(e->pd, bytes, 3 * page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	expect_finding(NULL, NULL);
	OK(ibv_dereg_mr(MUST(ibv_reg_mr(e->pd, bytes, page, IBV_ACCESS_LOCAL_WRITE))));
}

static const struct scenario scenarios[] = {
	PAIR(kinds_of_memory),
	PAIR(io_addresses),
	PAIR(overlapping),
	PAIR(many),
	PAIR(read_only_source),
	SOLO(remote_rights_need_local_write),
	SOLO(empty),
	SOLO(unknown_right),
	SOLO(iova_with_another_page_offset),
	SOLO(inaccessible_page, .arg = -1),
	SOLO(inaccessible_page, .arg = PROT_NONE),
	SOLO(inaccessible_page, .arg = PROT_READ),
};

HARNESS_MAIN(scenarios)
