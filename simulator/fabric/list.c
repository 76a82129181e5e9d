// SPDX-License-Identifier: MIT
/* Claims, publishes and reads the entries of the fabric's lists. */
#include "simulator/fabric/list.h"

#include <string.h>

#include "simulator/fabric/process.h"

enum {
	PUBLISHED = 1
};

static process_id owner_of(uint64_t tag)
{
	return tag >> 32;
}

/* The next version that is not published. */
static uint64_t next_tag(uint64_t tag, process_id owner)
{
	return (uint64_t)owner << 32 | (uint32_t)((tag | PUBLISHED) + 1);
}

static struct list_entry *claim(_Atomic fabric_ref *list, size_t size)
{
	_Atomic fabric_ref *end = list;
	struct list_entry *fresh;
	fabric_ref ref, last = 0;

	FOR_EACH_LIST_ENTRY(entry, list) {
		uint64_t tag = entry->tag;

		if ((!owner_of(tag) || !process_is_alive(owner_of(tag))) &&
		    atomic_compare_exchange_strong(&entry->tag, &tag, next_tag(tag, process_self)))
			return entry;
		end = &entry->next;
	}
	ref = fabric_allocate(sizeof(*fresh) + size);
	fresh = fabric_at(ref);
	if (!fresh)
		return NULL;
	fresh->self = ref;
	fresh->tag = next_tag(0, process_self);
	for (; !atomic_compare_exchange_strong(end, &last, ref); last = 0) {
		struct list_entry *newcomer = fabric_at(last);

		if (!newcomer)
			return NULL;
		end = &newcomer->next;
	}
	return fresh;
}

struct list_entry *list_add(_Atomic fabric_ref *list, const void *contents, size_t size)
{
	struct list_entry *entry = claim(list, size);

	if (!entry)
		return NULL;
	memcpy(entry->contents, contents, size);
	entry->tag |= PUBLISHED;
	return entry;
}

void list_release(struct list_entry *entry)
{
	const uint64_t tag = entry->tag;

	if (owner_of(tag) == process_self)
		entry->tag = next_tag(tag, 0);
}

process_id list_read(const struct list_entry *entry, void *contents, size_t size)
{
	const uint64_t tag = entry->tag;

	if (!(tag & PUBLISHED))
		return 0;
	memcpy(contents, entry->contents, size);
	atomic_thread_fence(memory_order_acquire); /* the copy comes before the second look */
	return entry->tag == tag && process_is_alive(owner_of(tag)) ? owner_of(tag) : 0;
}
