// SPDX-License-Identifier: MIT
// Finds the bytes of the process that a scatter list names, and marks them as delivered.
#include "providers/common/memcheck.h"

#include "providers/common/context.h"
#include "providers/common/region.h"

struct anchor {
	const void *block;
	LIST_ENTRY(anchor) link;
};

static LIST_HEAD(, anchor) anchors;
static pthread_mutex_t anchors_lock = PTHREAD_MUTEX_INITIALIZER;

void memcheck_add_anchor(const void *block)
{
	struct anchor *anchor = block && memcheck_is_running() ? malloc(sizeof(*anchor)) : NULL;

	if (!anchor)
		return;
	anchor->block = block;
	pthread_mutex_lock(&anchors_lock);
	LIST_INSERT_HEAD(&anchors, anchor, link);
	pthread_mutex_unlock(&anchors_lock);
}

void memcheck_remove_anchor(const void *block)
{
	struct anchor *anchor;

	if (!memcheck_is_running())
		return;
	pthread_mutex_lock(&anchors_lock);
	LIST_FOREACH(anchor, &anchors, link)
		if (anchor->block == block)
			break;
	if (anchor)
		LIST_REMOVE(anchor, link);
	pthread_mutex_unlock(&anchors_lock);
	free(anchor);
}

void memcheck_add_region(struct ibv_context *ibv, struct provider_mr *mr, const void *address,
			 uint64_t iova)
{
	struct provider_context *context = to_context(ibv);

	if (!memcheck_is_running() || iova == (uintptr_t)address)
		return;
	pthread_mutex_lock(&context->aliases_lock);
	mr->alias_distance = (uintptr_t)address - iova;
	LIST_INSERT_HEAD(&context->aliases, mr, alias_link);
	pthread_mutex_unlock(&context->aliases_lock);
}

void memcheck_remove_region(struct ibv_context *ibv, struct provider_mr *mr)
{
	struct provider_context *context = to_context(ibv);

	if (!mr->alias_distance)
		return;
	pthread_mutex_lock(&context->aliases_lock);
	LIST_REMOVE(mr, alias_link);
	mr->alias_distance = 0;
	pthread_mutex_unlock(&context->aliases_lock);
}

static uintptr_t process_address(struct provider_context *context, const struct ibv_sge *entry)
{
	uint64_t address = entry->addr;
	const struct provider_mr *mr;

	pthread_mutex_lock(&context->aliases_lock);
	LIST_FOREACH(mr, &context->aliases, alias_link)
		if (mr->library.ibv.lkey == entry->lkey)
			address += mr->alias_distance;
	pthread_mutex_unlock(&context->aliases_lock);
	return address;
}

/* A buffer that the program has freed meanwhile stays out of bounds. */
static void mark_if_addressable(uintptr_t address, size_t size)
{
#if WITH_VALGRIND
	VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, size);
#else
	(void)address;
	(void)size;
#endif
}

void memcheck_mark_scattered(struct ibv_context *context, const struct ibv_sge *list,
			     uint32_t count, uint32_t start, uint32_t end)
{
	for (uint32_t i = 0; i < count && end; i++) {
		uint32_t from = min_u32(start, list[i].length), to = min_u32(end, list[i].length);

		if (from < to)
			mark_if_addressable(process_address(to_context(context), &list[i]) + from,
					    to - from);
		start -= from;
		end -= to;
	}
}
