// SPDX-License-Identifier: MIT
/* End 1 has a capture. Whatever the programs do to their descriptors, packets go there or nowhere.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/harness.h"

enum {
	LENGTH = 200,
	MOST_DESCRIPTORS = 4096,
};

enum action {
	CLOSE,
	DUP_OVER,
	DUP_OVER_PAST_LIBC,
};

static int capture_number(void)
{
	struct stat capture, candidate;

	OK(stat(MUST(getenv("SOFTHCA_PCAP")), &capture));
	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
		char path[32];

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (!stat(path, &candidate) && candidate.st_ino == capture.st_ino &&
		    candidate.st_dev == capture.st_dev)
			return fd;
	}
	harness_fail("the capture is not open");
}

static off_t size_of(int fd)
{
	struct stat status;

	OK(fstat(fd, &status));
	return status.st_size;
}

static unsigned int times_captured(const uint8_t *message)
{
	const int fd = open(MUST(getenv("SOFTHCA_PCAP")), O_RDONLY | O_CLOEXEC);
	const size_t size = size_of(fd);
	uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	unsigned int count = 0;

	MUST(bytes != MAP_FAILED);
	for (const uint8_t *at = bytes; (at = memmem(at, bytes + size - at, message, LENGTH)); at++)
		count++;
	OK(munmap(bytes, size) | close(fd));
	return count;
}

/* Each end sends a message that no other scenario has, from the place that it then has at both. */
static void exchange(struct link *link)
{
	struct end *e = link->end;
	const size_t ours = (size_t)e->index * LENGTH, theirs = (size_t)e->peer * LENGTH;

	snprintf((char *)e->buffer + ours, LENGTH, "%s %u %d", e->scenario->name, e->index,
		 getpid());
	post_recv(link, 1, theirs, LENGTH);
	end_sync(e);
	if (!e->active)
		expect_received(link, 1, LENGTH);
	post_op(link, IBV_WR_SEND, 2, ours, LENGTH);
	expect_sent(link, 2, IBV_WR_SEND);
	if (e->active)
		expect_received(link, 1, LENGTH);
	end_sync(e);
}

static void expect_captured(const struct end *e, unsigned int times)
{
	if (e->active)
		return;
	assert_int_equal(times_captured(e->buffer), times);
	assert_int_equal(times_captured(e->buffer + LENGTH), times);
}

static void number_is_taken(struct end *e)
{
	const enum action action = e->scenario->arg;
	struct link *link = LINK_OPEN(e);
	const int own = memfd_create("the program's", MFD_CLOEXEC);
	int number = e->active ? -1 : capture_number();

	if (!e->active && action == CLOSE) {
		close(number);
		number = fcntl(own, F_DUPFD_CLOEXEC, number);
	} else if (!e->active) {
		assert_int_equal(action == DUP_OVER ? dup2(own, number)
						    : syscall(SYS_dup3, own, number, 0),
				 number);
	}
	exchange(link);
	assert_int_equal(size_of(own), 0);
	expect_captured(e, action != DUP_OVER_PAST_LIBC);
	if (action == DUP_OVER_PAST_LIBC)
		expect_finding("setup", NULL);
	OK(close(own));
	if (!e->active)
		OK(close(number));
}

static void tables_are_full(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct rlimit limit;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, limit.rlim_max }));
	while (dup(STDERR_FILENO) >= 0)
		continue;
	assert_int_equal(errno, EMFILE);
	exchange(link);
	OK(setrlimit(RLIMIT_NOFILE, &limit));
	expect_captured(e, 1);
}

static const struct scenario scenarios[] = {
	PAIR(number_is_taken, .arg = CLOSE, .apart = LAYOUT_HOSTS),
	PAIR(number_is_taken, .arg = DUP_OVER, .apart = LAYOUT_HOSTS),
	PAIR(number_is_taken, .arg = DUP_OVER_PAST_LIBC, .apart = LAYOUT_HOSTS),
	PAIR(tables_are_full, .apart = LAYOUT_HOSTS),
};

HARNESS_MAIN(scenarios)
