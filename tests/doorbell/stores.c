// SPDX-License-Identifier: MIT
// Checks the bytes, order and atomicity of doorbells on this CPU. It uses only libc, because
// cross.sh runs it for CPUs that have no test library installed.
#undef NDEBUG
#include <assert.h>
#include <endian.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "doorbell/blueflame.h"

enum {
	HALF = 256,
	REGISTER = 0x20,
	WRITERS = 3,
	ROUNDS = 20000
};

static _Alignas(BLUEFLAME_BLOCK) uint8_t registers[2 * HALF + 1];
static struct blueflame flame;
static struct doorbell_page *const page = &flame.page;

static struct {
	unsigned int calls;
	uint32_t offset;
	uint32_t length;
} kicked;

static void record_kick(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes,
			uint32_t length)
{
	assert(hook == page->hook);
	assert(!page->lock.held);
	assert(!memcmp(registers + offset, bytes, length));
	kicked.calls++;
	kicked.offset = offset;
	kicked.length = length;
}

static struct kick_hook recorder = { record_kick };

static void reset(uint8_t *base, struct kick_hook *hook)
{
	memset(registers, 0, sizeof(registers));
	memset(&kicked, 0, sizeof(kicked));
	flame = (struct blueflame){ .page.hook = hook, .half_size = HALF };
	page->base = base;
}

static bool all_equal(const uint8_t *bytes, size_t length, uint8_t value)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != value)
			return false;
	return true;
}

static void doorbells_keep_their_byte_order(void)
{
	reset(registers, &recorder);
	doorbell_ring32(page, REGISTER, htobe32(0x01020304));
	assert(!memcmp(registers + REGISTER - 1, "\0\1\2\3\4\0", 6));
	assert(kicked.calls == 1 && kicked.offset == REGISTER && kicked.length == 4);

	doorbell_ring32(page, REGISTER, htole32(0x01020304));
	assert(!memcmp(registers + REGISTER, "\4\3\2\1", 4));

	doorbell_ring64(page, REGISTER, htobe32(0x01020304), htobe32(0x05060708));
	assert(!memcmp(registers + REGISTER - 1, "\0\1\2\3\4\5\6\7\10\0", 10));
	assert(kicked.calls == 3 && kicked.offset == REGISTER && kicked.length == 8);
}

static void blueflame_copies_whole_blocks_to_alternate_halves(void)
{
	uint8_t wqe[HALF];

	for (size_t i = 0; i < sizeof(wqe); i++)
		wqe[i] = i % 255 + 1;
	reset(registers, &recorder);
	for (uint32_t units = 1; units <= HALF / 16; units++) {
		uint32_t length = (units + 3) / 4 * BLUEFLAME_BLOCK, offset = units % 2 ? 0 : HALF;

		memset(registers, 0, sizeof(registers));
		blueflame_post(&flame, wqe, units * 16);
		assert(kicked.calls == units && kicked.offset == offset && kicked.length == length);
		assert(all_equal(registers, offset, 0));
		assert(!memcmp(registers + offset, wqe, length));
		assert(all_equal(registers + offset + length, sizeof(registers) - offset - length,
				 0));
	}
}

static sigjmp_buf after_fault;

static void on_fault(int signal_number)
{
	siglongjmp(after_fault, signal_number);
}

/* Copies so that only the first bytes are on a writable page, which a fault then leaves written. */
static void copy_until_fault(uint8_t *edge, size_t writable, const uint8_t *wqe)
{
	memset(edge - HALF, 0, HALF);
	reset(edge - writable, NULL);
	if (!sigsetjmp(after_fault, 1)) {
		blueflame_post(&flame, wqe, HALF);
		assert(!"the copy reached the protected page");
	}
	assert(!memcmp(edge - writable, wqe, writable));
}

static void blueflame_stores_ascend(void)
{
	size_t size = getpagesize();
	uint8_t *pages =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t wqe[HALF];

	assert(pages != MAP_FAILED);
	mprotect(pages + size, size, PROT_NONE);
	memset(wqe, 0xab, sizeof(wqe));
	signal(SIGSEGV, on_fault);
	for (size_t writable = sizeof(long); writable < HALF; writable += sizeof(long))
		copy_until_fault(pages + size, writable, wqe);
	signal(SIGSEGV, SIG_DFL);
	munmap(pages, 2 * size);
}

static atomic_uint writers_left;

/* Each writer stores one byte value throughout, so any mixture shows. */
static void *write_doorbells(void *value)
{
	uint32_t word = *(const uint8_t *)value * 0x01010101U;

	for (int i = 0; i < ROUNDS; i++)
		doorbell_ring64(page, REGISTER, word, word);
	writers_left--;
	return NULL;
}

static void *write_flames(void *value)
{
	uint8_t wqe[HALF];

	memset(wqe, *(const uint8_t *)value, sizeof(wqe));
	for (int i = 0; i < ROUNDS; i++)
		blueflame_post(&flame, wqe, sizeof(wqe));
	writers_left--;
	return NULL;
}

static void check_doorbell(void)
{
	uint64_t seen;

	/* The lock stops nobody who stores all 64 bits at once. */
	spin_lock(&page->lock);
	seen = __atomic_load_n((uint64_t *)__builtin_assume_aligned(registers + REGISTER, 8),
			       __ATOMIC_RELAXED);
	spin_unlock(&page->lock);
	assert(seen >> 32 == (uint32_t)seen);
}

static void check_flames(void)
{
	spin_lock(&page->lock);
	assert(all_equal(registers, HALF, registers[0]));
	assert(all_equal(registers + HALF, HALF, registers[HALF]));
	spin_unlock(&page->lock);
}

static void race(void *(*writer)(void *value), void (*check)(void))
{
	static uint8_t values[WRITERS] = { 1, 2, 3 };
	pthread_t threads[WRITERS];

	reset(registers, NULL);
	writers_left = WRITERS;
	for (int i = 0; i < WRITERS; i++) {
		int err = pthread_create(&threads[i], NULL, writer, &values[i]);

		assert(!err);
	}
	while (writers_left)
		check();
	for (int i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	assert(registers[REGISTER]);
}

int main(void)
{
	doorbells_keep_their_byte_order();
	blueflame_copies_whole_blocks_to_alternate_halves();
	blueflame_stores_ascend();
	race(write_doorbells, check_doorbell);
	race(write_flames, check_flames);
	printf("%s-endian, %s\n", htobe32(1) == 1 ? "big" : "little",
	       mmio_has_store64() ? "one store" : "two halves");
	return 0;
}
