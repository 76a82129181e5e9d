// SPDX-License-Identifier: MIT
/* Wrong writers of a ConnectX's registers, and the finding that each must get. */
#include <dlfcn.h>
#include <endian.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-abi/kick.h"
#include "kernel-abi/mlx4.h"
#include "tests/support/harness.h"

enum {
	WORDS = MLX4_CHUNK / 8,
	SECOND_BUFFER = 256
};

static int unmap_page(void *page)
{
	return munmap(page, getpagesize());
}

/* A second view of a register page, as a provider would make it. */
static volatile uint8_t *map_page(struct end *e, enum mlx4_page number)
{
	__typeof__(&softhca_kick_attach) attach = MUST(dlsym(RTLD_DEFAULT, "softhca_kick_attach"));
	const off_t offset = number * getpagesize();
	void *page = mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, e->context->cmd_fd, offset);

	assert_ptr_not_equal(page, MAP_FAILED);
	assert_null(attach(e->context->cmd_fd, offset, page));
	end_defer(e, unmap_page, page);
	return page;
}

struct store {
	volatile uint8_t *to;
	const void *from;
	size_t width;
};

static void *make_store(void *argument)
{
	const struct store *store = argument;
	uint64_t quad;
	uint32_t word;

	memcpy(store->width == 8 ? (void *)&quad : &word, store->from, store->width);
	if (store->width == 8)
		*(volatile uint64_t *)store->to = quad;
	else if (store->width == 4)
		*(volatile uint32_t *)store->to = word;
	else
		*store->to = *(const uint8_t *)store->from;
	return NULL;
}

/* Copies the bytes from start up to end, in stores of one width. */
static void copy(volatile uint8_t *to, const void *from, size_t start, size_t end, size_t width)
{
	for (size_t at = start; at < end; at += width)
		make_store(&(struct store){ to + at, (const uint8_t *)from + at, width });
}

static void store_in_other_thread(struct store store)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, make_store, &store));
	OK(pthread_join(thread, NULL));
}

static void make_a_command(struct end *e)
{
	end_pd(e);
}

/* A well-formed request to arm a CQ that does not exist, so that its delivery shows as a finding.
 */
static const uint8_t arm[8] = { 0x12, 0x00, 0xab, 0xcd, 0, 0, 0, 0 };

static volatile uint8_t *arm_register(struct end *e)
{
	return map_page(e, MLX4_PAGE_UAR) + MLX4_REG_ARM;
}

static void good_doorbell_is_delivered(struct end *e)
{
	copy(arm_register(e), arm, 0, 8, e->scenario->arg);
	expect_finding("bad-doorbell", "abcd");
}

static void bytewise_doorbell(struct end *e)
{
	copy(arm_register(e), arm, 0, 8, 1);
	expect_finding("torn-doorbell", "lone piece, 1 byte (12) at 0x20");
	assert_int_equal(count_findings(NULL, NULL), 1);
}

static void descending_halves(struct end *e)
{
	volatile uint8_t *doorbell = arm_register(e);

	copy(doorbell, arm, 4, 8, 4);
	expect_finding("torn-doorbell", "4 bytes (00000000) at 0x24");
	copy(doorbell, arm, 0, 4, 4);
	make_a_command(e);
	expect_finding("torn-doorbell", "got no second");
}

static void unlocked_halves(struct end *e)
{
	volatile uint8_t *doorbell = arm_register(e);

	copy(doorbell, arm, 0, 4, 4);
	store_in_other_thread((struct store){ doorbell + e->scenario->arg, arm, 4 });
	copy(doorbell, arm, 4, 8, 4);
	expect_finding("torn-doorbell", "4 bytes (1200abcd) at 0x20 by thread");
	expect_finding("torn-doorbell", "was followed by");
}

static void store_to_no_register(struct end *e)
{
	copy(map_page(e, MLX4_PAGE_UAR) + 0x100, arm, 0, 8, 8);
	expect_finding("bad-doorbell", "at 0x100");
}

struct flame {
	volatile uint8_t *to;
	union {
		struct mlx4_control_segment control;
		uint8_t bytes[MLX4_CHUNK];
	} wqe;
};

/* A request of one block for a real QP, whose ring does not hold it. */
static struct flame prepare_flame(struct end *e)
{
	const struct link *link = LINK_OPEN(e);

	return (struct flame){
		.to = map_page(e, MLX4_PAGE_BLUEFLAME),
		.wqe.control = {
			.owner_opcode = htobe32(0x0a),
			.qpn_size = htobe32(link->qp->qp_num << MLX4_WQE_QPN_SHIFT | 4),
		},
	};
}

static void flame_unlike_the_ring(struct end *e)
{
	const struct flame flame = prepare_flame(e);

	copy(flame.to, &flame.wqe, 0, MLX4_CHUNK, e->scenario->arg);
	expect_finding("bad-blueflame", "unlike the WQE in the ring");
	assert_int_equal(count_findings(NULL, NULL), 1);
}

static void bytewise_flame(struct end *e)
{
	const struct flame flame = prepare_flame(e);

	copy(flame.to, &flame.wqe, 0, MLX4_CHUNK, 1);
	expect_finding("bad-blueflame", "byte-wise: it has a store of 1 byte (00) at 0x0");
	assert_int_equal(count_findings(NULL, NULL), 1);
}

static void descending_flame(struct end *e)
{
	const struct flame flame = prepare_flame(e);

	for (size_t word = WORDS; word--;)
		copy(flame.to, &flame.wqe, 8 * word, 8 * word + 8, 8);
	make_a_command(e);
	expect_finding("bad-blueflame", "descending");
	expect_finding("bad-blueflame", "at 0x38");
	assert_int_equal(count_findings(NULL, NULL), 1);
}

static void partial_flame(struct end *e)
{
	const struct flame flame = prepare_flame(e);

	copy(flame.to, &flame.wqe, 0, 40, 8);
	copy(flame.to + SECOND_BUFFER, &flame.wqe, 0, 16, 8);
	expect_finding("bad-blueflame", "partial: after 40 bytes");
	make_a_command(e);
	expect_finding("bad-blueflame", "partial: it ends after 16 bytes");
}

static void unlocked_flame(struct end *e)
{
	const struct flame flame = prepare_flame(e);

	copy(flame.to, &flame.wqe, 0, 24, 8);
	store_in_other_thread((struct store){ flame.to, &flame.wqe, 8 });
	copy(flame.to, &flame.wqe, 24, MLX4_CHUNK, 8);
	expect_finding("bad-blueflame", "interleaved between threads: after 24 bytes");
}

static void oversized_flame(struct end *e)
{
	struct flame flame = prepare_flame(e);

	flame.wqe.control.qpn_size |= htobe32(MLX4_WQE_SIZE_MASK);
	copy(flame.to, &flame.wqe, 0, MLX4_CHUNK, 8);
	expect_finding("bad-blueflame", "gives its size as 1024 bytes");
}

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, number);
}

static void undecodable_store_is_reported_and_faults(struct end *e)
{
	volatile uint32_t *doorbell = (volatile uint32_t *)arm_register(e);
	struct sigaction old;

	OK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = recover }, &old));
	if (!sigsetjmp(recovery, true)) {
		__atomic_fetch_add(doorbell, 1, __ATOMIC_RELAXED);
		harness_fail("the store was dropped");
	}
	OK(sigaction(SIGSEGV, &old, NULL));
	expect_finding("undecoded-store", "offset 0x20");
}

static const struct scenario scenarios[] = {
	SOLO(good_doorbell_is_delivered, .arg = 8),
	SOLO(good_doorbell_is_delivered, .arg = 4),
	SOLO(bytewise_doorbell),
	SOLO(descending_halves),
	SOLO(unlocked_halves, .arg = 0),
	SOLO(unlocked_halves, .arg = 4),
	SOLO(store_to_no_register),
	SOLO(flame_unlike_the_ring, .arg = 8),
	SOLO(flame_unlike_the_ring, .arg = 4),
	SOLO(bytewise_flame),
	SOLO(descending_flame),
	SOLO(partial_flame),
	SOLO(unlocked_flame),
	SOLO(oversized_flame),
	SOLO(undecodable_store_is_reported_and_faults),
};

HARNESS_MAIN(scenarios)
