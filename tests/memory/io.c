// SPDX-License-Identifier: MIT
/* Linux ties I/O and futexes to pages, not to addresses, so pages do not move under them. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/memory/owner.h"

enum {
	BYTES = 4 << 20,
	RING_BYTES = 64 << 10,
	SEED = 5,
};

/* The call that comes while Linux holds the pages. */
enum moment {
	REGISTERING,
	DEREGISTERING
};

static struct ibv_mr *register_before(const struct link *link, uint8_t *memory, size_t length,
				      long moment)
{
	struct ibv_mr *mr = moment == DEREGISTERING ? register_bytes(link, memory, length) : NULL;

	assert_int_equal(is_shared(memory), mr && sharing_is_on());
	return mr;
}

/* The pages must stay of the kind that they are. */
static void make_the_call(const struct link *link, uint8_t *memory, size_t length,
			  struct ibv_mr **mr)
{
	const bool was_shared = *mr && sharing_is_on();

	if (*mr) {
		OK(ibv_dereg_mr(*mr));
		*mr = NULL;
	} else {
		*mr = register_bytes(link, memory, length);
	}
	assert_int_equal(is_shared(memory), was_shared);
}

/* In the current directory, which is more likely to be on a disk than /tmp. */
static int file_with_pattern(size_t length)
{
	uint8_t *contents = MUST(malloc(length));
	char name[] = "io-XXXXXX";
	const int fd = mkstemp(name);

	assert_true(fd >= 0);
	OK(unlink(name));
	fill_pattern(contents, length, SEED);
	assert_int_equal(write(fd, contents, length), length);
	free(contents);
	return fd;
}

static void direct_read_arrives(struct link *link, long moment)
{
	uint8_t *memory = map_pages(BYTES / PAGE);
	const int fd = file_with_pattern(BYTES);
	struct ibv_mr *mr = register_before(link, memory, BYTES, moment);
	struct iocb read = { .aio_lio_opcode = IOCB_CMD_PREAD,
			     .aio_fildes = fd,
			     .aio_buf = (uintptr_t)memory,
			     .aio_nbytes = BYTES };
	struct iocb *list[] = { &read };
	aio_context_t context = 0;
	struct io_event event;

	assert_true(!fcntl(fd, F_SETFL, O_DIRECT) || errno == EINVAL);
	OK(syscall(SYS_io_setup, 1, &context));
	assert_int_equal(syscall(SYS_io_submit, context, 1L, list), 1);
	make_the_call(link, memory, BYTES, &mr);
	assert_int_equal(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL), 1);
	assert_int_equal(event.res, BYTES);
	check_pattern(memory, BYTES, SEED);
	OK(syscall(SYS_io_destroy, context));
	/* Any later deregistration gives back what had to stay shared. */
	OK(ibv_dereg_mr(mr ?: register_bytes(link, map_pages(1), 1)));
	assert_false(is_shared(memory));
	check_pattern(memory, BYTES, SEED);
}

static uint8_t *map_ring(int ring, off_t offset)
{
	uint8_t *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);

	assert_ptr_not_equal(start, MAP_FAILED);
	return start;
}

static void fixed_buffer_gets_its_read(struct link *link, long moment)
{
	uint8_t *memory = map_pages(RING_BYTES / PAGE), *queues;
	struct ibv_mr *mr = register_before(link, memory, RING_BYTES, moment);
	struct io_uring_params layout = { 0 };
	const int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);

	/* Containers forbid io_uring. */
	if (ring < 0) {
		assert_true(errno == EPERM || errno == ENOSYS);
	} else {
		OK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
			   &(struct iovec){ memory, RING_BYTES }, 1));
		make_the_call(link, memory, RING_BYTES, &mr);
		queues = map_ring(ring, IORING_OFF_SQ_RING);
		*(struct io_uring_sqe *)map_ring(ring, IORING_OFF_SQES) =
			(struct io_uring_sqe){ .opcode = IORING_OP_READ_FIXED,
					       .fd = file_with_pattern(RING_BYTES),
					       .addr = (uintptr_t)memory,
					       .len = RING_BYTES };
		*(uint32_t *)(queues + layout.sq_off.tail) = 1;
		assert_int_equal(
			syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L),
			1);
		check_pattern(memory, RING_BYTES, SEED);
	}
	if (mr)
		OK(ibv_dereg_mr(mr));
}

static void *wait_on(void *word)
{
	syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
	return NULL;
}

static void futex_keeps_its_waiter(struct link *link, long moment)
{
	uint8_t *memory = memset(map_pages(1), 0, PAGE);
	struct ibv_mr *mr = register_before(link, memory, PAGE, moment);
	pthread_t thread;

	OK(pthread_create(&thread, NULL, wait_on, memory));
	/* Requeueing onto the same word counts the sleepers. */
	AWAIT(syscall(SYS_futex, memory, FUTEX_CMP_REQUEUE, 0, 1L, memory, 0) == 1);
	make_the_call(link, memory, PAGE, &mr);
	assert_int_equal(syscall(SYS_futex, memory, FUTEX_WAKE, 1), 1);
	OK(pthread_join(thread, NULL));
	if (mr)
		OK(ibv_dereg_mr(mr));
}

static void spliced_bytes_reach_the_pipe(struct link *link, long moment)
{
	uint8_t *memory = map_pages(1), *received = map_pages(1);
	struct ibv_mr *mr = register_before(link, memory, PAGE, moment);
	int ends[2];

	OK(pipe(ends));
	fill_pattern(memory, PAGE, SEED);
	assert_int_equal(vmsplice(ends[1], &(struct iovec){ memory, PAGE }, 1, 0), PAGE);
	OK(ibv_dereg_mr(mr ?: register_bytes(link, memory, PAGE)));
	assert_int_equal(read(ends[0], received, PAGE), PAGE);
	check_pattern(received, PAGE, SEED);
}

#define AT_BOTH_MOMENTS(function) OWNED(function, REGISTERING), OWNED(function, DEREGISTERING)

static const struct scenario scenarios[] = {
	AT_BOTH_MOMENTS(direct_read_arrives),
	AT_BOTH_MOMENTS(fixed_buffer_gets_its_read),
	AT_BOTH_MOMENTS(futex_keeps_its_waiter),
	AT_BOTH_MOMENTS(spliced_bytes_reach_the_pipe),
};
HARNESS_MAIN(scenarios)
