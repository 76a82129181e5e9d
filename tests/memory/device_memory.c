// SPDX-License-Identifier: MIT
/* Device memory, and its zero-based regions. */
#include <softhca.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define SIZE 20000
#define OFFSET 4000 /* of a region in it */
#define LENGTH 9000
#define ZERO_BASED (ACCESS_ALL | IBV_ACCESS_ZERO_BASED)

static struct ibv_dm *allocate(struct end *e, size_t length)
{
	return ibv_alloc_dm(e->context, &(struct ibv_alloc_dm_attr){ .length = length });
}

static int free_dm(void *dm)
{
	return ibv_free_dm(dm);
}

static int deregister(void *mr)
{
	return ibv_dereg_mr(mr);
}

/* It starts as POISON. */
static struct ibv_dm *new_dm(struct end *e, size_t length)
{
	struct ibv_dm *dm = MUST(allocate(e, length));

	end_defer(e, free_dm, dm);
	OK(ibv_memcpy_to_dm(dm, 0, end_memory(e, length), length));
	return dm;
}

static struct ibv_mr *new_region(struct end *e, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	struct ibv_mr *mr = MUST(ibv_reg_dm_mr(e->pd, dm, offset, length, ZERO_BASED));

	end_defer(e, deregister, mr);
	return mr;
}

static size_t capacity(struct end *e)
{
	struct ibv_device_attr_ex device;

	OK(ibv_query_device_ex(e->context, NULL, &device));
	assert_int_equal(device.max_dm_size, 128 << 10);
	return device.max_dm_size;
}

static void post_to(struct link *link, struct ibv_sge sge, uint64_t offset, uint32_t rkey)
{
	struct ibv_send_wr wr = link_request(link, link->end->scenario->opcode, 1, &sge, 1);

	aim_request(&wr, offset, rkey);
	if (opcode_is_atomic(wr.opcode))
		wr.wr.atomic.compare_add = 1;
	post_request(link, &wr);
}

static void moves_between_adapters(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool is_source = e->active != (opcode == IBV_WR_RDMA_READ);
	struct ibv_dm *dm = new_dm(e, SIZE);
	const struct ibv_mr *mr = new_region(e, dm, OFFSET, 4 + LENGTH);
	const uint32_t rkey = end_swap_number(e, mr->rkey);
	struct ibv_sge sge = { 4, LENGTH, mr->lkey };
	struct link *link = LINK_OPEN(e);

	for (uint32_t n = 0; n < 20; n++) {
		fill_pattern(e->buffer, LENGTH, n);
		if (is_source)
			OK(ibv_memcpy_to_dm(dm, OFFSET + 4, e->buffer, LENGTH));
		else if (opcode == IBV_WR_SEND)
			post_recv_list(link, 2, &sge, 1);
		end_sync(e);
		if (e->active) {
			post_to(link, sge, 4, rkey);
			expect_sent(link, 1, opcode);
		} else if (opcode == IBV_WR_SEND) {
			expect_received(link, 2, LENGTH);
		}
		end_sync(e);
		OK(ibv_memcpy_from_dm(e->buffer, dm, 0, SIZE));
		check_poison(e->buffer, OFFSET + 4);
		check_pattern(e->buffer + OFFSET + 4, LENGTH, n);
		check_poison(e->buffer + OFFSET + 4 + LENGTH, SIZE - OFFSET - 4 - LENGTH);
	}
}

static void takes_atomics(struct end *e)
{
	struct ibv_dm *dm = new_dm(e, 64);
	const uint32_t rkey = end_swap_number(e, new_region(e, dm, 8, 16)->rkey);
	struct link *link = LINK_OPEN(e);
	uint64_t word = 41;

	OK(ibv_memcpy_to_dm(dm, 16, &word, sizeof(word)));
	end_sync(e);
	post_to(link, end_sge(e, 0, sizeof(word)), 8, rkey);
	expect_sent(link, 1, IBV_WR_ATOMIC_FETCH_AND_ADD);
	assert_int_equal(*(uint64_t *)e->buffer, 41);
	end_sync(e);
	OK(ibv_memcpy_from_dm(&word, dm, 16, sizeof(word)));
	assert_int_equal(word, 42);
}

/* The argument is the region's length. */
static void ends_with_its_region(struct end *e)
{
	struct ibv_dm *dm = new_dm(e, SIZE);
	const uint32_t rkey = end_swap_number(e, new_region(e, dm, 0, e->scenario->arg)->rkey);
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 1);
		post_to(link, end_sge(e, 0, e->scenario->arg + 1), 0, rkey);
		expect_wc(link->send_cq, 1, IBV_WC_REM_ACCESS_ERR);
		expect_finding("protection", "does not hold that range");
	} else {
		expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
		OK(ibv_memcpy_from_dm(e->buffer, dm, 0, SIZE));
		check_poison(e->buffer, SIZE);
	}
}

static void bad_regions_are_refused(struct end *e)
{
	struct ibv_dm *dm = new_dm(e, 100);

	REFUSED(ibv_reg_dm_mr(e->pd, dm, 4, 97, ZERO_BASED), EINVAL);
	expect_finding("protection", "97 bytes at offset 4 of device memory that has 100");
	REFUSED(ibv_reg_dm_mr(e->pd, dm, UINT64_MAX, 2, ZERO_BASED), EINVAL);
	REFUSED(ibv_reg_dm_mr(e->pd, dm, 0, 8, IBV_ACCESS_ZERO_BASED | IBV_ACCESS_REMOTE_WRITE),
		EINVAL);
	expect_finding("protection", "add IBV_ACCESS_LOCAL_WRITE");
	new_region(e, dm, 100, 0);
}

static void a_region_keeps_its_memory(struct end *e)
{
	struct ibv_dm *dm = new_dm(e, 100);
	struct ibv_pd *other = end_pd(e);
	struct ibv_mr *mr = new_region(e, dm, 4, 96);

	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
	assert_int_equal(ibv_free_dm(dm), EBUSY);
	expect_finding("in-use", "the region of 96 bytes of device memory");
}

/* In the smallest pieces, each of which is its own and starts as zeros. */
static void runs_out(struct end *e)
{
	const size_t count = capacity(e) / 64;
	struct ibv_dm **pieces = MUST(calloc(count, sizeof(struct ibv_dm *)));
	uint32_t word;

	for (uint32_t i = 0; i < count; i++) {
		pieces[i] = MUST(allocate(e, sizeof(i)));
		OK(ibv_memcpy_to_dm(pieces[i], 0, &(uint32_t){ i + 1 }, sizeof(i)));
	}
	REFUSED(allocate(e, 1), ENOMEM);
	expect_finding("limit", "call ibv_free_dm()");
	for (uint32_t i = 0; i < count; i++) {
		OK(ibv_memcpy_from_dm(&word, pieces[i], 0, sizeof(word)));
		assert_int_equal(word, i + 1);
		OK(ibv_free_dm(pieces[i]));
	}
	pieces[0] = MUST(allocate(e, capacity(e)));
	OK(ibv_memcpy_from_dm(&word, pieces[0], 0, sizeof(word)));
	assert_int_equal(word, 0);
	OK(ibv_free_dm(pieces[0]));
	free(pieces);
}

static void bad_sizes_are_refused(struct end *e)
{
	REFUSED(allocate(e, 0), EINVAL);
	expect_finding("limit", "for 0 bytes");
	REFUSED(allocate(e, capacity(e) + 1), EINVAL);
	REFUSED(ibv_alloc_dm(e->context,
			     &(struct ibv_alloc_dm_attr){ .length = 64, .log_align_req = 13 }),
		EINVAL);
	expect_finding("limit", "log_align_req");
}

/* The child has the same command file, and allocates first. */
static void a_child_gets_its_own(struct end *e)
{
	const pid_t child = fork();
	struct ibv_dm *dm;
	uint32_t word = 7;
	int status;

	if (!child) {
		dm = allocate(e, 64);
		_exit(!dm || ibv_memcpy_to_dm(dm, 0, &word, sizeof(word)));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	dm = MUST(allocate(e, 64));
	OK(ibv_memcpy_from_dm(&word, dm, 0, sizeof(word)));
	assert_int_equal(word, 0);
	OK(ibv_free_dm(dm));
}

static void faults_know_its_verbs(struct end *e)
{
	struct ibv_dm *dm;

	REFUSED(allocate(e, 64), EAGAIN);
	dm = new_dm(e, 64);
	REFUSED(ibv_reg_dm_mr(e->pd, dm, 0, 64, ZERO_BASED), ENOMEM);
	new_region(e, dm, 0, 64);
	allow_finding("fault");
}

static void outlives_the_adapter(struct end *e)
{
	struct ibv_dm *dm = new_dm(e, 64);

	new_region(e, dm, 0, 64);
	assert_true(softhca_fault_inject("device-fatal") > 0);
	expect_async(e, IBV_EVENT_DEVICE_FATAL, NULL);
	REFUSED(allocate(e, 64), EIO);
	allow_finding("fault");
	allow_leftovers(e);
}

#define WRITE .opcode = IBV_WR_RDMA_WRITE

static const struct scenario scenarios[] = {
	PAIR(moves_between_adapters),
	PAIR(moves_between_adapters, WRITE),
	PAIR(moves_between_adapters, .opcode = IBV_WR_RDMA_READ),
	PAIR(moves_between_adapters, WRITE, .options = "--check"),
	PAIR(moves_between_adapters, WRITE, .options = "--dma share"),
	PAIR(moves_between_adapters, .options = "--check=strict"),
	PAIR(takes_atomics, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(ends_with_its_region, WRITE, .arg = 100),
	PAIR(ends_with_its_region, WRITE, .arg = 0),
	SOLO(bad_regions_are_refused),
	SOLO(a_region_keeps_its_memory),
	SOLO(outlives_the_adapter),
	SOLO(runs_out),
	SOLO(bad_sizes_are_refused),
	SOLO(a_child_gets_its_own, .apart = LAYOUT_PROCESSES),
	SOLO(faults_know_its_verbs, .options = "--fault verb-fail:verb=alloc_dm,nth=1,errno=EAGAIN "
					       "--fault verb-fail:verb=reg_dm_mr,nth=1"),
};

HARNESS_MAIN(scenarios)
