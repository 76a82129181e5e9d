// SPDX-License-Identifier: MIT
/*
 * Steps that set a thread or the disk to work on the first half of an area, which goes on while
 * other steps register and deregister it. The next step of any of these kinds ends that work.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/transparency/program.h"

static struct {
	struct area *area;
	void (*finish)(struct range range);
	pthread_t thread;
	atomic_bool stop;
	uint32_t sweeps;
	aio_context_t aio;
} work;

static int disk_file;

void background_start(void)
{
	const size_t length = AREA_PAGES * PAGE;
	uint8_t *contents = malloc(length);

	REQUIRE(contents);
	fill_randomly((struct range){ contents, length });
	disk_file = keep_descriptor(open_scratch_file());
	REQUIRE(write(disk_file, contents, length) == (ssize_t)length);
	free(contents);
	observe_call("O_DIRECT", fcntl(disk_file, F_SETFL, O_DIRECT));
}

static struct range busy_bytes(void)
{
	return (struct range){ work.area->start, work.area->busy };
}

void background_finish(void)
{
	if (!work.area)
		return;
	work.finish(busy_bytes());
	work.area->busy = 0;
	work.area = NULL;
}

/* Half the time there is no work, so that the program also runs with a single thread. */
static bool begin(void (*finish)(struct range range))
{
	struct area *area = random_area();

	if (work.area || area->from_malloc) {
		background_finish();
		return false;
	}
	area->busy = area->length / PAGE / 2 * PAGE;
	work.area = area;
	work.finish = finish;
	return true;
}

static uint32_t *word_at(uint8_t *address)
{
	return (uint32_t *)address;
}

static void *keep_storing(void *unused)
{
	const struct range range = busy_bytes();
	void *blocks[16] = { 0 };

	for (work.sweeps = 0; !work.stop; work.sweeps++) {
		void **block = &blocks[work.sweeps % COUNT_OF(blocks)];

		for (size_t offset = 0; offset < range.length; offset += PAGE)
			++*word_at(range.start + offset);
		free(*block);
		*block = malloc(1100 + work.sweeps % 2000);
		sched_yield();
	}
	for (size_t i = 0; i < COUNT_OF(blocks); i++)
		free(blocks[i]);
	return unused;
}

/* Unless a store was lost, this leaves the bytes as they were before the thread. */
static void stop_storing(struct range range)
{
	work.stop = true;
	REQUIRE(!pthread_join(work.thread, NULL));
	for (size_t offset = 0; offset < range.length; offset += PAGE)
		*word_at(range.start + offset) -= work.sweeps;
}

void step_storing_thread(void)
{
	if (!begin(stop_storing))
		return;
	work.stop = false;
	REQUIRE(!pthread_create(&work.thread, NULL, keep_storing, NULL));
}

/* The futex is not a private one, so Linux knows it by what is mapped at its address. */
static void *wait_on_futex(void *unused)
{
	uint32_t *word = word_at(work.area->start);

	syscall(SYS_futex, word, FUTEX_WAIT, *word, NULL);
	return unused;
}

static void wake_waiter(struct range range)
{
	REQUIRE(syscall(SYS_futex, range.start, FUTEX_WAKE, 1) == 1);
	REQUIRE(!pthread_join(work.thread, NULL));
}

void step_futex_waiter(void)
{
	uint32_t *word;

	if (!begin(wake_waiter))
		return;
	word = word_at(work.area->start);
	REQUIRE(!pthread_create(&work.thread, NULL, wait_on_futex, NULL));
	/* Requeueing onto the same word counts the sleepers. */
	while (syscall(SYS_futex, word, FUTEX_CMP_REQUEUE, 0, 1L, word, *word) != 1)
		sched_yield();
}

static void await_read(struct range range)
{
	struct io_event event;

	REQUIRE(syscall(SYS_io_getevents, work.aio, 1L, 1L, &event, NULL) == 1);
	observe("  the read of %zu bytes gave %" PRId64, range.length, (int64_t)event.res);
	REQUIRE(!syscall(SYS_io_destroy, work.aio));
}

void step_asynchronous_read(void)
{
	struct iocb read = { .aio_lio_opcode = IOCB_CMD_PREAD, .aio_fildes = disk_file };
	struct iocb *list[] = { &read };

	if (!begin(await_read))
		return;
	read.aio_buf = (uintptr_t)work.area->start;
	read.aio_nbytes = work.area->busy;
	work.aio = 0;
	REQUIRE(!syscall(SYS_io_setup, 1, &work.aio));
	REQUIRE(syscall(SYS_io_submit, work.aio, 1L, list) == 1);
}

void step_direct_io(void)
{
	const struct area *area = random_area();
	struct range range;

	background_finish();
	if (area->from_malloc)
		return;
	range = random_pages(quiet_bytes(area));
	if (random_below(2))
		observe("  wrote %zd", pwrite(disk_file, range.start, range.length, 0));
	else
		observe("  read %zd", pread(disk_file, range.start, range.length, 0));
}
