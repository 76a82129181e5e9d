// SPDX-License-Identifier: MIT
/* The objects that an end owns, and the events that they raise. */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/internal.h"

void end_defer(struct end *e, int (*destroy)(void *object), void *object)
{
	struct owned *owned = MUST(malloc(sizeof(*owned)));

	*owned = (struct owned){ .destroy = destroy, .object = object, .older = e->state->newest };
	e->state->newest = owned;
}

void end_release(struct end *e, void *object)
{
	struct owned **place = &e->state->newest;

	while (*place && (*place)->object != object)
		place = &(*place)->older;
	struct owned *owned = MUST(*place);

	*place = owned->older;
	OK(owned->destroy(object));
	free(owned);
}

void objects_destroy(struct end *e)
{
	while (e->state->newest)
		end_release(e, e->state->newest->object);
}

/* A page before the memory records its size. */
static int unmap_memory(void *memory)
{
	size_t *header = (size_t *)((uint8_t *)memory - getpagesize());

	return munmap(header, *header);
}

uint8_t *end_memory(struct end *e, size_t size)
{
	const size_t page = getpagesize();
	const size_t total = page + (size + page - 1) / page * page;
	size_t *header =
		mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(header != MAP_FAILED);
	*header = total;
	uint8_t *memory = memset((uint8_t *)header + page, POISON, total - page);

	end_defer(e, unmap_memory, memory);
	return memory;
}

static int destroy_pd(void *pd)
{
	return ibv_dealloc_pd(pd);
}

struct ibv_pd *end_pd(struct end *e)
{
	struct ibv_pd *pd = MUST(ibv_alloc_pd(e->context));

	end_defer(e, destroy_pd, pd);
	return pd;
}

static int destroy_mr(void *mr)
{
	return ibv_dereg_mr(mr);
}

struct ibv_mr *end_mr(struct end *e, struct ibv_pd *pd, void *addr, size_t length, unsigned access)
{
	struct ibv_mr *mr = MUST(ibv_reg_mr(pd, addr, length, access));

	end_defer(e, destroy_mr, mr);
	return mr;
}

static int destroy_channel(void *channel)
{
	return ibv_destroy_comp_channel(channel);
}

struct ibv_comp_channel *end_channel(struct end *e)
{
	struct ibv_comp_channel *channel = MUST(ibv_create_comp_channel(e->context));

	end_defer(e, destroy_channel, channel);
	return channel;
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

struct ibv_cq *end_cq(struct end *e, int depth, struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq = MUST(ibv_create_cq(e->context, depth, e, channel, 0));

	end_defer(e, destroy_cq, cq);
	e->state->newest->cq = cq;
	return cq;
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

struct ibv_srq *end_srq(struct end *e, uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth, .max_sge = sges } };
	struct ibv_srq *srq = MUST(ibv_create_srq(e->pd, &init));

	end_defer(e, destroy_srq, srq);
	return srq;
}

static int destroy_ah(void *ah)
{
	return ibv_destroy_ah(ah);
}

struct ibv_ah *end_ah(struct end *e, struct ibv_ah_attr attr)
{
	struct ibv_ah *ah = MUST(ibv_create_ah(e->pd, &attr));

	end_defer(e, destroy_ah, ah);
	return ah;
}

struct ibv_sge end_sge(const struct end *e, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)e->buffer + offset, length, e->mr->lkey };
}

static void collect_events(struct end *e)
{
	struct end_state *state = e->state;
	struct ibv_async_event event;

	while (!ibv_get_async_event(e->context, &event)) {
		ibv_ack_async_event(&event);
		assert_true(state->event_count < COUNT_OF(state->events));
		state->events[state->event_count++] = event;
	}
	assert_int_equal(errno, EAGAIN);
}

bool take_async(struct end *e, enum ibv_event_type type, const void *object)
{
	struct end_state *state = e->state;

	collect_events(e);
	for (size_t i = 0; i < state->event_count; i++) {
		const struct ibv_async_event *event = &state->events[i];

		if (event->event_type == type && (!object || event->element.qp == object)) {
			state->events[i] = state->events[--state->event_count];
			return true;
		}
	}
	return false;
}

void expect_async(struct end *e, enum ibv_event_type type, const void *object)
{
	struct wait wait = { 0 };

	while (!take_async(e, type, object))
		keep_waiting(&wait, ibv_event_type_str(type));
}

static bool readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) > 0;
}

static void check_no_events(struct end *e)
{
	collect_events(e);
	if (e->state->event_count)
		harness_fail("end %u has an unexpected event: %s", e->index,
			     ibv_event_type_str(e->state->events[0].event_type));
}

void expect_no_async(struct end *e)
{
	readable(e->context->async_fd, QUIET_MS);
	check_no_events(e);
}

void allow_leftovers(struct end *e)
{
	e->state->leftovers_allowed = true;
}

void objects_check_idle(struct end *e)
{
	struct ibv_wc wc;

	if (!e->context || e->state->leftovers_allowed)
		return;
	check_no_events(e);
	for (const struct owned *owned = e->state->newest; owned; owned = owned->older) {
		int count = owned->cq ? ibv_poll_cq(owned->cq, 1, &wc) : 0;

		if (count > 0)
			harness_fail("end %u has an unexpected completion of request %llu: %s",
				     e->index, (unsigned long long)wc.wr_id,
				     ibv_wc_status_str(wc.status));
		OK(count);
	}
}

void expect_cq_event(struct ibv_cq *cq)
{
	struct ibv_cq *source;
	void *context;

	AWAIT(readable(cq->channel->fd, 1));
	OK(ibv_get_cq_event(cq->channel, &source, &context));
	ibv_ack_cq_events(source, 1);
	assert_ptr_equal(source, cq);
	assert_ptr_equal(context, cq->cq_context);
}

void expect_no_cq_event(const struct ibv_comp_channel *channel)
{
	assert_false(readable(channel->fd, QUIET_MS));
}
