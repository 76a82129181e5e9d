// SPDX-License-Identifier: MIT
/* --check takes none of a program's own advice on its memory for a mistake. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/process/side.h"

enum {
	PAGES = 8
};

static struct side side;
static uint8_t *pages;
static size_t page;

static void begin(void)
{
	setenv("SOFTHCA_CHECK", "1", true);
	setenv("SOFTHCA_IGNORE", "leak", true);
	side_open(&side);
	side.qp = endpoint_create_qp(&side.endpoint);
	endpoint_connect(side.qp, side.endpoint.lid, side.qp->qp_num);
	page = getpagesize();
}

static struct ibv_mr *register_page(size_t number, size_t length)
{
	pages = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	REQUIRE(pages != MAP_FAILED);
	return endpoint_register(&side.endpoint, pages + number * page, length);
}

static void write_from(struct ibv_mr *mr)
{
	endpoint_post_send(side.qp, IBV_WR_RDMA_WRITE,
			   (struct extent){ (uintptr_t)mr->addr, 1, mr->lkey },
			   (struct extent){ (uintptr_t)side.buffer, 1, side.mr->rkey });
	endpoint_complete(&side.endpoint);
	REQUIRE(!ibv_dereg_mr(mr));
}

static void by_posix(void)
{
	struct ibv_mr *mr;

	begin();
	mr = register_page(1, page);
	REQUIRE(!posix_madvise(pages, PAGES * page, POSIX_MADV_SEQUENTIAL));
	write_from(mr);
}

static void beside_a_region(void)
{
	begin();
	for (int advice = MADV_RANDOM; advice <= MADV_SEQUENTIAL; advice++) {
		for (size_t number = 1; number <= 2; number++) {
			struct ibv_mr *mr = register_page(number, page);

			REQUIRE(!madvise(pages + (number + 1) * page, page, advice));
			write_from(mr);
			mr = register_page(number, page);
			REQUIRE(!madvise(pages, number * page, advice));
			write_from(mr);
		}
	}
}

static void hidden_on_purpose(void)
{
	struct ibv_mr *mr;
	pid_t child;

	begin();
	mr = register_page(1, 1);
	REQUIRE(!madvise(pages, PAGES * page, MADV_DONTFORK));
	child = child_start();
	if (!child)
		_exit(EXIT_SUCCESS);
	child_expect_success(child);
	write_from(mr);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "by-posix", by_posix },
		{ "beside-a-region", beside_a_region },
		{ "hidden-on-purpose", hidden_on_purpose },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
