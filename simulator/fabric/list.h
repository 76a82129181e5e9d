// SPDX-License-Identifier: MIT
/*
 * Lists in the fabric whose entries belong to processes. Nobody takes a lock: a list only grows,
 * an entry is reused once its owner has released it or died, and a reader keeps its copy only if
 * the entry did not change meanwhile.
 */
#pragma once

#include <stdalign.h>

#include "simulator/fabric/heap.h"
#include "simulator/fabric/lock.h"

struct list_entry {
	_Atomic uint64_t tag; /* the owner above a version, which is odd while it is published */
	_Atomic fabric_ref next;
	fabric_ref self;
	alignas(uint64_t) uint8_t contents[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name */
#define FOR_EACH_LIST_ENTRY(entry, list) \
	for (struct list_entry *entry = fabric_at(*(list)); entry; entry = fabric_at(entry->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Publishes contents, whose size is the same throughout a list. Returns NULL after a finding. */
struct list_entry *list_add(_Atomic fabric_ref *list, const void *contents, size_t size);

/* Does nothing to an entry of another process, such as a forked child's parent. */
void list_release(struct list_entry *entry);

/* Copies the contents and returns their owner, or returns 0 if the entry is not in use. */
process_id list_read(const struct list_entry *entry, void *contents, size_t size);
