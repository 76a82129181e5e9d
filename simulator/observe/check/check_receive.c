// SPDX-License-Identifier: MIT
/*
 * Looks at a receive just before its message is placed, in whichever process does that. The owner
 * leaves a digest of the buffer in its space, and learns there whether the message found the same.
 */
#include <sys/param.h>

#include "simulator/faults/faults.h"
#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/responder.h"

enum {
	WATCHED_BYTES = 16 << 10,
	LEAST_WITH_TAIL = 1 << 10,
};

/* Added to a ticket, which is a multiple of their count. An entry without a ticket is free. */
enum {
	WATCH_OPEN,
	WATCH_UNCHANGED,
	WATCH_CHANGED,
	WATCH_STATES
};

static struct watched_receive *entry_for(struct space *space, const struct buffer_list *list)
{
	const uint32_t hash = list->buffers[0].address * UINT64_C(0x9e3779b97f4a7c15) >> 32;

	return &tables_of(space)->watched_receives[hash % WATCHED_RECEIVES];
}

/* The same for the program's list and for its WQE, which may lack the empty entries. */
static uint64_t shape_of(const struct buffer_list *list)
{
	uint64_t shape = 0;

	for (uint32_t i = 0; i < list->count; i++) {
		const struct buffer *buffer = &list->buffers[i];

		if (buffer->length)
			shape = fault_mix(fault_mix(shape, buffer->address),
					  (uint64_t)buffer->key << 32 | buffer->length);
	}
	return shape;
}

/*
 * Pools of buffers are often posted a little too long, over the next one's header. So the end of a
 * buffer is kept as it is, and counts only as far as the message reaches.
 */
static uint32_t digested_length(const struct buffer_list *list)
{
	const uint32_t length = list->buffers[0].length;

	return list->count == 1 && length >= LEAST_WITH_TAIL
		       ? MIN(length - WATCHED_TAIL, WATCHED_BYTES)
		       : WATCHED_BYTES;
}

/* Returns how many of the tail's bytes lie within the reach, and have been read. */
static uint32_t read_tail(struct space *space, uint32_t pd, const struct buffer_list *list,
			  uint64_t reach, uint8_t tail[WATCHED_TAIL])
{
	const uint32_t start = digested_length(list);
	const uint32_t length = reach > start ? MIN(reach - start, WATCHED_TAIL) : 0;
	DMA_LIST(bytes, space);

	if (start == WATCHED_BYTES || !length ||
	    dma_add(&bytes, &(struct access){ .key = list->buffers[0].key,
					      .pd = pd,
					      .iova = list->buffers[0].address + start,
					      .length = length }) != ACCESS_GRANTED ||
	    dma_read(tail, &bytes, 0, length) != DMA_DONE)
		return 0;
	VALGRIND_MAKE_MEM_DEFINED(tail, length);
	return length;
}

uint64_t receive_watch_begin(struct receive_watch *watch, const struct buffer_list *list,
			     uint64_t now)
{
	static uint64_t tickets;
	const struct object_tables *tables = tables_of(own_space);
	const struct region *region = region_find(own_space, list->buffers[0].key);
	struct watched_receive *entry = entry_for(own_space, list);
	uint64_t digest, length = 0, ended;

	*watch = (struct receive_watch){ .since = now,
					 .one_sided_writes = tables->one_sided_writes };
	/* A write that is under way has been counted already, and could still change the buffer. */
	ended = tables->writes_ended;
	if (!region || region->backing != BACKING_PINNED || entry->ticket ||
	    tables->writes_begun != ended || had_uncounted_writes(now) ||
	    !digest_list(own_space, region->pd, list, digested_length(list), &digest))
		return 0;
	read_tail(own_space, region->pd, list, UINT64_MAX, entry->tail);
	entry->shape = shape_of(list);
	entry->digest = digest;
	watch->entry = entry;
	watch->ticket = tickets += WATCH_STATES;
	entry->ticket = watch->ticket; /* publishes the rest */
	for (uint32_t i = 0; i < list->count; i++)
		length += list->buffers[i].length;
	return MIN(length, WATCHED_BYTES);
}

bool receive_watch_end(struct receive_watch *watch)
{
	struct watched_receive *entry = watch->entry;

	watch->entry = NULL;
	return entry && atomic_exchange(&entry->ticket, 0) == watch->ticket + WATCH_CHANGED &&
	       tables_of(own_space)->one_sided_writes == watch->one_sided_writes &&
	       !had_uncounted_writes(watch->since);
}

/* Only the first part of a message finds the entry open. */
static void compare(const struct target *target, const struct buffer_list *list, uint64_t reach)
{
	const uint32_t pd = receive_pd(target);
	uint8_t tail[WATCHED_TAIL];
	struct watched_receive *entry = entry_for(target->space, list);
	uint64_t ticket = entry->ticket, digest;
	bool changed;

	if (!ticket || ticket % WATCH_STATES != WATCH_OPEN || entry->shape != shape_of(list))
		return;
	changed = (digest_list(target->space, pd, list, digested_length(list), &digest) &&
		   digest != entry->digest) ||
		  memcmp(tail, entry->tail, read_tail(target->space, pd, list, reach, tail)) != 0;
	atomic_compare_exchange_strong(&entry->ticket, &ticket,
				       ticket + (changed ? WATCH_CHANGED : WATCH_UNCHANGED));
}

/* An adapter need check only the bytes that it fills. */
static bool find_bad_buffer(const struct target *target, const struct buffer_list *list,
			    struct access *access)
{
	for (uint32_t i = 0; i < list->count; i++) {
		const struct buffer *buffer = &list->buffers[i];
		DMA_LIST(whole, target->space);

		*access = (struct access){ .key = buffer->key,
					   .pd = receive_pd(target),
					   .rights = IBV_ACCESS_LOCAL_WRITE,
					   .iova = buffer->address,
					   .length = buffer->length };
		if (buffer->length && dma_add(&whole, access) == ACCESS_REFUSED)
			return true;
	}
	return false;
}

bool check_receive(const struct target *target, const struct receive_request *receive,
		   uint64_t reach, struct reply *reply)
{
	struct responder *responder = &target->qp->responder;
	struct access refused;
	char cause[CAUSE_MAX];

	if (!receive->list.count || !tables_of(target->space)->counts_writes)
		return true;
	compare(target, &receive->list, reach);
	if (responder->was_lucky || !find_bad_buffer(target, &receive->list, &refused))
		return true;
	region_explain(target->space, &refused, cause);
	if (diag_is_strict())
		return reply_refuse(reply, OPERATION_FAILED, RULE_LUCK,
				    "the message would fit, but its receive is wrong: %s", cause);
	responder->was_lucky = true;
	target_leave_note(target, RULE_LUCK,
			  "a receive of QP %#x works only because its message is short: %s",
			  target->qp->number, cause);
	return true;
}
