// SPDX-License-Identifier: MIT
/* Register pages come and go, and the trap bus must take only those that are there. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

enum {
	PAGES_MAX = 16
};

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, number);
}

static size_t list_trapped_pages(char *pages[static PAGES_MAX])
{
	FILE *maps = MUST(fopen("/proc/self/maps", "re"));
	char line[512];
	size_t count = 0;

	while (count < PAGES_MAX && fgets(line, sizeof(line), maps)) {
		if (strstr(line, " r--s ") && strstr(line, "/memfd:"))
			pages[count++] = (char *)strtoul(line, NULL, 16);
	}
	fclose(maps);
	return count;
}

/* Returns false if the address is still in use. */
static bool store_faults_after_reuse(char *page)
{
	struct sigaction old;

	if (mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) !=
	    page)
		return false;
	OK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = recover }, &old));
	if (!sigsetjmp(recovery, true)) {
		*(volatile uint32_t *)page = 1;
		harness_fail("a store to read-only memory was taken for a doorbell");
	}
	OK(sigaction(SIGSEGV, &old, NULL));
	OK(munmap(page, 1));
	return true;
}

/* Of a T3 the page goes with the QP, and of the others with the context. */
static void a_former_register_page_faults(struct end *e)
{
	struct ibv_context *context = MUST(ibv_open_device(e->context->device));
	struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
	struct ibv_cq *cq = MUST(ibv_create_cq(context, 4, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }
	};
	struct ibv_qp *qp = MUST(ibv_create_qp(pd, &attr));
	char *pages[PAGES_MAX];
	const size_t count = list_trapped_pages(pages);
	size_t reused = 0;

	OK(ibv_destroy_qp(qp));
	for (size_t i = 0; i < count; i++)
		reused += store_faults_after_reuse(pages[i]);
	OK(ibv_destroy_cq(cq));
	OK(ibv_dealloc_pd(pd));
	OK(ibv_close_device(context));
	for (size_t i = 0; i < count; i++)
		reused += store_faults_after_reuse(pages[i]);
	assert_true(reused > 0);
}

static const struct scenario scenarios[] = {
	SOLO(a_former_register_page_faults),
};

HARNESS_MAIN(scenarios)
