// SPDX-License-Identifier: MIT
/* Memory keeps its bytes and its meaning while the process is out of descriptors or mappings. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/memory/owner.h"

enum {
	PAGES = 8,
	DESCRIPTOR_LIMIT = 128,
	/* More than Linux's default. Where it allows still more, the shortage never comes. */
	MOST_MAPPINGS = 70000,
};

enum resource {
	DESCRIPTORS,
	MAPPINGS
};

static struct {
	struct rlimit limit;
	int fds[DESCRIPTOR_LIMIT];
	size_t count;
	uint8_t *pages;
} held;

static void use_up(long resource)
{
	if (resource == DESCRIPTORS) {
		OK(getrlimit(RLIMIT_NOFILE, &held.limit));
		OK(setrlimit(RLIMIT_NOFILE,
			     &(struct rlimit){ DESCRIPTOR_LIMIT, held.limit.rlim_max }));
		for (int fd; (fd = dup(STDERR_FILENO)) >= 0;)
			held.fds[held.count++] = fd;
		assert_int_equal(errno, EMFILE);
		return;
	}
	held.pages =
		mmap(NULL, MOST_MAPPINGS * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(held.pages, MAP_FAILED);
	for (size_t i = 1; i < MOST_MAPPINGS && !mprotect(held.pages + i * PAGE, PAGE, PROT_READ);)
		i += 2;
}

static void release(long resource)
{
	if (resource == MAPPINGS) {
		OK(munmap(held.pages, MOST_MAPPINGS * PAGE));
		return;
	}
	while (held.count)
		OK(close(held.fds[--held.count]));
	OK(setrlimit(RLIMIT_NOFILE, &held.limit));
}

static uint8_t *map_pattern(void)
{
	uint8_t *memory = map_pages(PAGES);

	fill_pattern(memory, PAGES * PAGE, 1);
	return memory;
}

static void registering(struct link *link, long resource)
{
	uint8_t *memory = map_pattern();
	struct ibv_mr *mr;

	use_up(resource);
	mr = register_bytes(link, memory + PAGE, 4 * PAGE);
	release(resource);
	check_fork(memory, PAGES * PAGE, 1);
	check_both_ways(link, mr, memory + PAGE, 4 * PAGE, 2);
	OK(ibv_dereg_mr(mr));
}

static void deregistering(struct link *link, long resource)
{
	uint8_t *memory = map_pattern();
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	use_up(resource);
	OK(ibv_dereg_mr(mr));
	release(resource);
	check_fork(memory, PAGES * PAGE, 1);
}

static void discarding(struct link *link, long resource)
{
	uint8_t *memory = map_pattern();
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	use_up(resource);
	OK(madvise(memory + 2 * PAGE, PAGE, MADV_DONTNEED));
	release(resource);
	OK(ibv_dereg_mr(mr));
	check_pattern(memory, 2 * PAGE, 1);
	check_zeros(memory + 2 * PAGE, PAGE);
}

static void forking(struct link *link, long resource)
{
	uint8_t *memory = map_pattern();
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	use_up(resource);
	check_fork(memory, PAGES * PAGE, 1);
	release(resource);
	OK(ibv_dereg_mr(mr));
}

static atomic_bool stop_closing;

static void *keep_closing(void *first)
{
	while (!stop_closing) {
		for (int fd = *(const int *)first; fd < *(const int *)first + 4; fd++)
			close(fd);
	}
	return NULL;
}

/* Those are the numbers that the next files would get. */
static void registering_beside_a_thread_that_closes(struct link *link, long rounds)
{
	uint8_t *memory = map_pattern();
	int first = dup(STDERR_FILENO);
	pthread_t thread;

	for (int fd = first + 1; fd < first + 4; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			first = fd + 1;
	}
	OK(pthread_create(&thread, NULL, keep_closing, &first));
	for (long i = 0; i < rounds; i++)
		OK(ibv_dereg_mr(register_bytes(link, memory, PAGES * PAGE)));
	stop_closing = true;
	OK(pthread_join(thread, NULL));
	check_pattern(memory, PAGES * PAGE, 1);
}

static const struct scenario scenarios[] = {
	OWNED(registering, DESCRIPTORS),
	OWNED(deregistering, DESCRIPTORS),
	OWNED(discarding, DESCRIPTORS),
	OWNED(forking, DESCRIPTORS),
	OWNED(registering_beside_a_thread_that_closes, 300),
#ifndef __SANITIZE_ADDRESS__ /* which ends the program if it can map nothing for a new thread */
	OWNED(registering, MAPPINGS),
	OWNED(deregistering, MAPPINGS),
	OWNED(discarding, MAPPINGS),
#endif
};
HARNESS_MAIN(scenarios)
