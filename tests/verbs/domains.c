// SPDX-License-Identifier: MIT
/* Parent and thread domains: standing in for a PD, and a program's own allocator. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/verbs/transfer.h"

static int destroy_td(void *td)
{
	return ibv_dealloc_td(td);
}

static int destroy_parent(void *pd)
{
	return ibv_dealloc_pd(pd);
}

static struct ibv_td *thread_domain(struct end *e)
{
	struct ibv_td *td = MUST(ibv_alloc_td(e->context, &(struct ibv_td_init_attr){ 0 }));

	end_defer(e, destroy_td, td);
	return td;
}

static struct ibv_pd *parent_domain(struct end *e, struct ibv_parent_domain_init_attr attr)
{
	struct ibv_pd *parent = MUST(ibv_alloc_parent_domain(e->context, &attr));

	end_defer(e, destroy_parent, parent);
	return parent;
}

/* The queue pair and its address handle are the parent's, and the region is the PD's. */
static void stands_in_for_its_pd(struct end *e)
{
	struct ibv_parent_domain_init_attr attr = { .pd = e->pd,
						    .td = e->scenario->arg ? thread_domain(e)
									   : NULL };
	struct ibv_pd *parent = parent_domain(e, attr);
	struct link *link = LINK_OPEN(e, .pd = parent, .inline_size = 16);

	TRANSFER(link, .length = 1000);
	TRANSFER(link, .length = 10, .flags = IBV_SEND_INLINE);
	e->mr = end_mr(e, parent, e->buffer, END_BUFFER_SIZE, ACCESS_ALL);
	link_prove(LINK_OPEN(e));
}

static void busy_while_in_use(struct end *e)
{
	struct ibv_parent_domain_init_attr attr = { .pd = end_pd(e), .td = thread_domain(e) };
	struct ibv_pd *parent = parent_domain(e, attr);

	assert_int_equal(ibv_dealloc_pd(attr.pd), EBUSY);
	assert_int_equal(ibv_dealloc_td(attr.td), EBUSY);
	LINK_CREATE(e, .pd = parent);
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding("in-use", NULL);
}

struct allocator {
	bool declines;
	int asked, held;
};

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
		      uint64_t kind)
{
	struct allocator *allocator = context;
	void *memory = NULL;

	(void)pd, (void)kind;
	allocator->asked++;
	if (allocator->declines)
		return IBV_ALLOCATOR_USE_DEFAULT;
	allocator->held++;
	OK(posix_memalign(&memory, alignment < sizeof(void *) ? sizeof(void *) : alignment, size));
	return memset(memory, 0, size);
}

static void deallocate(struct ibv_pd *pd, void *context, void *memory, uint64_t kind)
{
	(void)pd, (void)kind;
	((struct allocator *)context)->held--;
	free(memory);
}

/* The argument says whether the allocator leaves the job to the provider. */
static void own_allocator(struct end *e)
{
	struct allocator allocator = { .declines = e->scenario->arg };
	struct ibv_parent_domain_init_attr attr = {
		.pd = e->pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = allocate,
		.free = deallocate,
		.pd_context = &allocator,
	};
	struct ibv_pd *parent = parent_domain(e, attr);
	struct link *link = LINK_OPEN(e, .pd = parent);

	assert_true(allocator.asked > 0);
	link_prove(link);
	end_release(e, link);
	end_release(e, parent);
	assert_int_equal(allocator.held, 0);
}

enum {
	ARENA_BYTES = 4 << 20
};

/* One mapping, with rings in its lower half and a stack in the upper. */
struct arena {
	struct end *end;
	uint8_t *next;
};

static void *take_pages(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
			uint64_t kind)
{
	struct arena *arena = context;
	uint8_t *pages = arena->next;

	(void)pd, (void)alignment, (void)kind;
	arena->next += roundup(size, getpagesize());
	return pages;
}

static void keep_pages(struct ibv_pd *pd, void *context, void *memory, uint64_t kind)
{
	(void)pd, (void)context, (void)memory, (void)kind;
}

static void *use_arena(void *argument)
{
	struct arena *arena = argument;
	struct end *e = arena->end;
	struct ibv_pd *parent =
		parent_domain(e, (struct ibv_parent_domain_init_attr){
					 .pd = e->pd,
					 .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
						      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
					 .alloc = take_pages,
					 .free = keep_pages,
					 .pd_context = arena,
				 });
	struct link *link = LINK_OPEN(e, .pd = parent);

	link_prove(link);
	end_release(e, link);
	end_release(e, parent);
	return NULL;
}

/* A fiber's stack shares the heap with rings, and Linux merges a thread's with its neighbours. */
static void rings_share_a_mapping_with_the_stack(struct end *e)
{
	uint8_t *bytes =
		mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct arena arena = { .end = e, .next = bytes };
	pthread_attr_t attr;
	pthread_t thread;

	assert_ptr_not_equal(bytes, MAP_FAILED);
	OK(pthread_attr_init(&attr));
	OK(pthread_attr_setstack(&attr, bytes + ARENA_BYTES / 2, ARENA_BYTES / 2));
	OK(pthread_create(&thread, &attr, use_arena, &arena));
	OK(pthread_join(thread, NULL));
	OK(pthread_attr_destroy(&attr));
	assert_in_range(arena.next - bytes, 1, ARENA_BYTES / 2);
	OK(munmap(bytes, ARENA_BYTES));
}

static void refusals(struct end *e)
{
	struct ibv_parent_domain_init_attr attr = { 0 };

	allow_finding(NULL);
	REFUSED(ibv_alloc_parent_domain(e->context, &attr),
		has(e, TRAIT_DOMAINS) ? EINVAL : EOPNOTSUPP);
}

static const struct scenario scenarios[] = {
	PAIR(stands_in_for_its_pd, .needs = TRAIT_DOMAINS, .arg = false),
	PAIR(stands_in_for_its_pd, .needs = TRAIT_DOMAINS, .arg = true),
	PAIR(stands_in_for_its_pd, .needs = TRAIT_DOMAINS, .arg = true, .type = IBV_QPT_UD),
	SOLO(busy_while_in_use, .needs = TRAIT_DOMAINS),
	PAIR(own_allocator, .needs = TRAIT_DOMAINS, .arg = false),
	PAIR(own_allocator, .needs = TRAIT_DOMAINS, .arg = true),
	PAIR(rings_share_a_mapping_with_the_stack, .needs = TRAIT_DOMAINS),
	SOLO(refusals),
};

HARNESS_MAIN(scenarios)
