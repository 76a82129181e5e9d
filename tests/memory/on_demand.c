// SPDX-License-Identifier: MIT
/* On-demand regions follow the program's mappings, and are never stale. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define AREA (1 << 20)
#define LENGTH 10000
#define ON_DEMAND (ACCESS_ALL | IBV_ACCESS_ON_DEMAND)

enum kind {
	EXPLICIT,
	IMPLICIT
};

static uint8_t *map_at(uint8_t *address, size_t length, int protection, int sharing)
{
	uint8_t *start = mmap(address, length, protection,
			      sharing | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	assert_ptr_not_equal(start, MAP_FAILED);
	return start;
}

static int unmap_area(void *area)
{
	return munmap(area, AREA);
}

static uint8_t *new_area(struct end *e, int protection)
{
	uint8_t *area = map_at(NULL, AREA, protection, MAP_PRIVATE);

	end_defer(e, unmap_area, area);
	return area;
}

static struct ibv_mr *register_area(struct end *e, uint8_t *area)
{
	return e->scenario->arg == IMPLICIT ? end_mr(e, e->pd, NULL, SIZE_MAX, ON_DEMAND)
					    : end_mr(e, e->pd, area, AREA, ON_DEMAND);
}

static struct remote swap_area(struct end *e, const uint8_t *area, const struct ibv_mr *mr)
{
	const struct remote mine = { (uintptr_t)area, mr->rkey };
	struct remote theirs;

	end_swap(e, e->peer, &mine, &theirs, sizeof(mine));
	return theirs;
}

static void post_between(struct link *link, struct ibv_sge sge, struct remote remote)
{
	struct ibv_send_wr wr = link_request(link, link->end->scenario->opcode, 1, &sge, 1);

	if (link->options.type != IBV_QPT_UD)
		aim_request(&wr, remote.addr, remote.rkey);
	post_request(link, &wr);
}

static void is_advertised(struct end *e)
{
	struct ibv_device_attr_ex device;

	OK(ibv_query_device_ex(e->context, NULL, &device));
	assert_int_equal(device.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
	assert_int_equal(device.odp_caps.per_transport_caps.rc_odp_caps,
			 device.xrc_odp_caps | IBV_ODP_SUPPORT_RECV);
	assert_int_equal(device.xrc_odp_caps,
			 IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				 IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV);
	assert_int_equal(device.odp_caps.per_transport_caps.ud_odp_caps, IBV_ODP_SUPPORT_SEND);
	assert_int_equal(device.odp_caps.per_transport_caps.uc_odp_caps, 0);
}

/*
 * Both ends register what they cannot access, and put new memory there for each transfer. There are
 * enough transfers for the local link to take its short cut.
 */
static void follows_the_mappings(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool is_source = e->active != (opcode == IBV_WR_RDMA_READ);
	uint8_t *area = new_area(e, PROT_NONE);
	const struct ibv_mr *mr = register_area(e, area);
	const struct remote peer = swap_area(e, area, mr);
	struct ibv_sge sge = { (uintptr_t)area, LENGTH, mr->lkey };
	struct link *link = LINK_OPEN(e);

	for (uint32_t n = 0; n < 20; n++) {
		map_at(area, AREA, PROT_READ | PROT_WRITE, n % 2 ? MAP_SHARED : MAP_PRIVATE);
		if (is_source)
			fill_pattern(area, LENGTH, n);
		else if (opcode == IBV_WR_SEND)
			post_recv_list(link, 2, &sge, 1);
		end_sync(e);
		if (e->active) {
			post_between(link, sge, peer);
			expect_sent(link, 1, opcode);
		} else if (opcode == IBV_WR_SEND) {
			expect_received(link, 2, LENGTH);
		}
		end_sync(e);
		check_pattern(area, LENGTH, n);
		assert_int_equal(area[LENGTH], 0);
	}
}

/* With --dma share the pinned region keeps the old pages, and the other must not. */
static void parts_from_a_pinned_region(struct end *e)
{
	uint8_t *area = new_area(e, PROT_READ | PROT_WRITE);
	const struct ibv_mr *pinned = end_mr(e, e->pd, area, AREA, ACCESS_ALL);
	const struct remote old = swap_area(e, area, pinned);
	const struct remote current = swap_area(e, area, register_area(e, area));
	struct link *link = LINK_OPEN(e);

	fill_pattern(area, LENGTH, 1);
	map_at(area, AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	fill_pattern(area, LENGTH, 2);
	end_sync(e);
	if (e->active) {
		post_between(link, end_sge(e, 0, LENGTH), old);
		expect_sent(link, 1, IBV_WR_RDMA_READ);
		check_pattern(e->buffer, LENGTH, 1);
		post_between(link, end_sge(e, 0, LENGTH), current);
		expect_sent(link, 1, IBV_WR_RDMA_READ);
		check_pattern(e->buffer, LENGTH, 2);
	}
	end_sync(e);
}

static void the_requester_has_no_page(struct end *e)
{
	const bool is_written = e->scenario->opcode != IBV_WR_RDMA_WRITE;
	uint8_t *area = new_area(e, is_written ? PROT_READ : PROT_NONE);
	const struct ibv_mr *mr = register_area(e, area);
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		post_between(link, (struct ibv_sge){ (uintptr_t)area, 8, mr->lkey },
			     link->remote.buffer);
		expect_wc(link->send_cq, 1, IBV_WC_LOC_PROT_ERR);
		expect_finding("protection", is_written
						     ? "is not writable, so the on-demand region"
						     : "is not readable, so the on-demand region");
	}
	end_sync(e);
}

static void the_responder_has_no_page(struct end *e)
{
	const bool is_send = e->scenario->opcode == IBV_WR_SEND;
	uint8_t *area = new_area(e, PROT_READ | PROT_WRITE);
	/* The first page of all is one that nothing else can come to be mapped at. */
	uint8_t *hole = e->scenario->arg == IMPLICIT ? NULL : area;
	const struct ibv_mr *mr = register_area(e, area);
	const struct remote peer = swap_area(e, hole, mr);
	struct link *link = LINK_OPEN(e);

	OK(mprotect(area, AREA, PROT_NONE));
	if (is_send && !e->active)
		post_recv_list(link, 2, &(struct ibv_sge){ (uintptr_t)hole, 100, mr->lkey }, 1);
	end_sync(e);
	if (e->active) {
		post_between(link, end_sge(e, 0, is_send ? 100 : 8), peer);
		expect_wc(link->send_cq, 1, is_send ? IBV_WC_REM_OP_ERR : IBV_WC_REM_ACCESS_ERR);
		expect_finding("protection", hole ? "able, so the on-demand region"
						  : "is not mapped, so the on-demand region");
	} else if (is_send) {
		expect_wc(link->recv_cq, 2, IBV_WC_LOC_PROT_ERR);
	} else {
		expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
	}
	end_sync(e);
}

static void a_datagram_cannot_wait_for_a_page(struct end *e)
{
	uint8_t *area = new_area(e, PROT_READ | PROT_WRITE);
	struct ibv_sge sge = { (uintptr_t)area, GRH_SIZE + 100, register_area(e, area)->lkey };
	struct link *link = LINK_OPEN(e);

	post_recv_list(link, 2, &sge, 1);
	post_op(link, IBV_WR_SEND, 1, 0, 100);
	expect_sent(link, 1, IBV_WR_SEND);
	expect_received(link, 2, 100);
	expect_finding("unsupported", "loses the message unless the page happens to be present");
}

static size_t resident_pages(uint8_t *area)
{
	unsigned char pages[AREA / 4096];
	size_t count = 0;

	OK(mincore(area, AREA, pages));
	for (int i = 0; i < AREA / getpagesize(); i++)
		count += pages[i] & 1;
	return count;
}

static int advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		  const uint8_t *start, uint32_t length, const struct ibv_mr *mr)
{
	return ibv_advise_mr(pd, advice, flags,
			     &(struct ibv_sge){ (uintptr_t)start, length, mr->lkey }, 1);
}

#define READING IBV_ADVISE_MR_ADVICE_PREFETCH
#define WRITING IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
#define NO_FAULT IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT
#define FLUSH IBV_ADVISE_MR_FLAG_FLUSH

static void prefetching_brings_pages_in(struct end *e)
{
	const size_t page = getpagesize();
	uint8_t *area = new_area(e, PROT_READ | PROT_WRITE);
	const struct ibv_mr *mr = register_area(e, area);

	OK(madvise(area, AREA, MADV_NOHUGEPAGE));
	OK(advise(e->pd, NO_FAULT, FLUSH, area, AREA, mr));
	assert_int_equal(resident_pages(area), 0);
	OK(advise(e->pd, WRITING, FLUSH, area + page - 1, 2, mr));
	assert_int_equal(resident_pages(area), 2);
	OK(advise(e->pd, READING, FLUSH, area + 4 * page, page, mr));
	assert_int_equal(resident_pages(area), 3);
}

static void bad_advice_is_refused(struct end *e)
{
	uint8_t *area = new_area(e, PROT_READ);
	const struct ibv_mr *mr = register_area(e, area);
	const struct ibv_mr *readonly = end_mr(e, e->pd, area, AREA, IBV_ACCESS_ON_DEMAND);

	assert_int_equal(advise(e->pd, READING, 0, e->buffer, 8, e->mr), ENOENT);
	expect_finding("protection", "names no on-demand region");
	assert_int_equal(advise(end_pd(e), READING, 0, area, 8, mr), EPERM);
	expect_finding("protection", "use the region's PD");
	assert_int_equal(advise(e->pd, WRITING, 0, area, 8, readonly), EPERM);
	expect_finding("protection", "cannot prefetch for writing");
	assert_int_equal(advise(e->pd, READING, FLUSH, area + 1, AREA, mr), EFAULT);
	expect_finding("protection", "does not hold that range");
	assert_int_equal(advise(e->pd, WRITING, FLUSH, area, 8, mr), EFAULT);
	expect_finding("protection", "is not writable");
	/* Nobody waits for these, so nobody hears of their failure. */
	OK(advise(e->pd, READING, 0, area + 1, AREA, mr));
	OK(advise(e->pd, WRITING, 0, area, 8, mr));

	assert_int_equal(advise(e->pd, NO_FAULT + 1, 0, area, 8, mr), EOPNOTSUPP);
	expect_finding("unsupported", "such advice");
	assert_int_equal(advise(e->pd, READING, FLUSH << 1, area, 8, mr), EINVAL);
	assert_int_equal(ibv_advise_mr(e->pd, READING, 0, NULL, 0), EINVAL);
	expect_finding("bad-command", "an empty list");
}

static void bad_regions_are_refused(struct end *e)
{
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 0, ON_DEMAND), EINVAL);
	REFUSED(ibv_reg_mr(e->pd, e->buffer, SIZE_MAX, ON_DEMAND), EINVAL);
	expect_finding("protection", "does not wrap around");
	REFUSED(ibv_reg_mr(e->pd, NULL, SIZE_MAX, ON_DEMAND | IBV_ACCESS_HUGETLB), EINVAL);
	expect_finding("protection", "leave out IBV_ACCESS_HUGETLB");
}

static void nothing_is_pinned(struct end *e)
{
	uint8_t *area = new_area(e, PROT_READ | PROT_WRITE);

	register_area(e, area);
	REFUSED(ibv_reg_mr(e->pd, area, AREA, ACCESS_ALL), ENOMEM);
	allow_finding("fault");
}

#define CHECKED .options = "--check"
#define SHARED .options = "--dma share", .apart = LAYOUT_PROCESSES
#define WRITE .opcode = IBV_WR_RDMA_WRITE
#define READ .opcode = IBV_WR_RDMA_READ
#define ADD .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD

static const struct scenario scenarios[] = {
	SOLO(is_advertised),
	PAIR(follows_the_mappings),
	PAIR(follows_the_mappings, WRITE, .arg = IMPLICIT),
	PAIR(follows_the_mappings, READ),
	PAIR(follows_the_mappings, CHECKED, .arg = IMPLICIT),
	PAIR(follows_the_mappings, CHECKED, WRITE),
	PAIR(follows_the_mappings, .options = "--check=strict"),
	PAIR(follows_the_mappings, .options = "--check=strict", WRITE, .arg = IMPLICIT),
	PAIR(follows_the_mappings, SHARED, WRITE),
	PAIR(follows_the_mappings, SHARED, READ, .arg = IMPLICIT),
	PAIR(parts_from_a_pinned_region, SHARED, READ),
	PAIR(the_requester_has_no_page, WRITE),
	SOLO(the_requester_has_no_page, READ, CHECKED, .status = 3),
	PAIR(the_requester_has_no_page, ADD, .arg = IMPLICIT),
	PAIR(the_responder_has_no_page),
	PAIR(the_responder_has_no_page, WRITE, .arg = IMPLICIT),
	PAIR(the_responder_has_no_page, READ),
	PAIR(the_responder_has_no_page, ADD),
	SOLO(a_datagram_cannot_wait_for_a_page, CHECKED, .type = IBV_QPT_UD),
	SOLO(prefetching_brings_pages_in),
	SOLO(prefetching_brings_pages_in, .arg = IMPLICIT),
	SOLO(bad_advice_is_refused),
	SOLO(bad_regions_are_refused),
	SOLO(nothing_is_pinned, .options = "--fault memlock:bytes=512K", .arg = IMPLICIT),
};

HARNESS_MAIN(scenarios)
