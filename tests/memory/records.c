// SPDX-License-Identifier: MIT
/* Doorbell records from a parent domain's allocator, in a page that the program is using too. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define DEPTH 4

/* It has a page to itself. */
struct heap {
	volatile uint64_t counter;
	atomic_bool stop;
	unsigned int used;
	uint64_t records[256];
};

static void *allocate(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
		      uint64_t kind)
{
	struct heap *heap = context;

	(void)pd, (void)alignment, (void)kind;
	return size == sizeof(uint64_t) ? &heap->records[heap->used++] : IBV_ALLOCATOR_USE_DEFAULT;
}

static void deallocate(struct ibv_pd *pd, void *context, void *memory, uint64_t kind)
{
	(void)pd, (void)context, (void)memory, (void)kind;
}

static int destroy_parent(void *pd)
{
	return ibv_dealloc_pd(pd);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static struct heap *new_heap(struct end *e)
{
	struct heap *heap = (struct heap *)end_memory(e, sizeof(*heap));

	heap->counter = heap->used = 0;
	heap->stop = false;
	return heap;
}

static struct ibv_pd *parent_domain(struct end *e, struct heap *heap)
{
	struct ibv_parent_domain_init_attr attr = {
		.pd = e->pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = allocate,
		.free = deallocate,
		.pd_context = heap,
	};
	struct ibv_pd *parent = MUST(ibv_alloc_parent_domain(e->context, &attr));

	end_defer(e, destroy_parent, parent);
	return parent;
}

static struct ibv_cq *create_cq(struct end *e, struct ibv_pd *parent)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = DEPTH,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = parent };

	return ibv_cq_ex_to_cq(MUST(ibv_create_cq_ex(e->context, &attr)));
}

/* Many more messages than any queue holds. The argument asks for an SRQ. */
static void carry_traffic(struct end *e)
{
	struct heap *heap = new_heap(e);
	struct ibv_pd *parent = parent_domain(e, heap);
	struct ibv_cq *cq = create_cq(e, parent);
	struct ibv_srq *srq = NULL;
	struct link *link;

	end_defer(e, destroy_cq, cq);
	if (e->scenario->arg) {
		srq = MUST(ibv_create_srq(parent,
					  &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1, 0 } }));
		end_defer(e, destroy_srq, srq);
	}
	link = LINK_OPEN(e, .pd = parent, .recv_cq = cq, .srq = srq, .send_depth = DEPTH,
			 .recv_depth = DEPTH);
	assert_int_equal(heap->used, 2 + !!srq);
	for (int i = 0; i < 10 * DEPTH; i++)
		link_prove(link);
}

static void *count(void *argument)
{
	struct heap *heap = argument;
	uintptr_t steps = 0;

	for (; !heap->stop; steps++)
		heap->counter++;
	return (void *)steps; // NOLINT(performance-no-int-to-ptr)
}

static void leave_their_page_alone(struct end *e)
{
	struct heap *heap = new_heap(e);
	struct ibv_pd *parent = parent_domain(e, heap);
	struct ibv_cq *cq;
	pthread_t thread;
	void *steps;

	OK(pthread_create(&thread, NULL, count, heap));
	AWAIT(heap->counter);
	for (int i = 0; i < 50; i++)
		OK(ibv_destroy_cq(create_cq(e, parent)));
	heap->stop = true;
	OK(pthread_join(thread, &steps));
	assert_int_equal(heap->counter, (uintptr_t)steps);

	/* Only private memory loses its bytes to this. */
	cq = create_cq(e, parent);
	OK(madvise(heap, getpagesize(), MADV_DONTNEED));
	assert_int_equal(heap->counter, 0);
	OK(ibv_destroy_cq(cq));
}

static const struct scenario scenarios[] = {
	PAIR(carry_traffic),
	PAIR(carry_traffic, .arg = true),
	SOLO(leave_their_page_alone),
};

HARNESS_MAIN(scenarios)
