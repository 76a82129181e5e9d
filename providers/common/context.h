// SPDX-License-Identifier: MIT
// An open device: what every provider keeps about it, and the verbs that query it.
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "doorbell/doorbell.h"
#include "providers/common/command.h"
#include "providers/common/library.h"
#include "providers/common/util.h"

enum {
	MAX_PORTS = 2
};

/* Finds an object by its number. The adapter keeps live numbers distinct under the mask. */
struct number_table {
	_Atomic(void *) *objects;
	uint32_t mask;
};

struct provider_context {
	struct library_context library;
	uint32_t driver_id;
	bool has_ioctl;
	struct ibv_device_attr limits;
	struct ibv_port_attr ports[MAX_PORTS]; /* as they were on opening */
	struct number_table qps;

	/*
	 * Held across each command that creates or destroys a queue, together with the changes to
	 * tables and records, since the adapter may reuse a number at once. Taken before spinlocks.
	 */
	pthread_mutex_t objects_lock;

	pthread_mutex_t aliases_lock;	  /* guards the next; taken last */
	LIST_HEAD(, provider_mr) aliases; /* under memcheck: regions with an address of their own */
};

static inline struct provider_context *to_context(struct ibv_context *ibv)
{
	return container_of(ibv, struct provider_context, library.ibv);
}

static inline void *number_table_find(const struct number_table *table, uint32_t number)
{
	return atomic_load_explicit(&table->objects[number & table->mask], memory_order_acquire);
}

/* Releases the object's fields to pollers, which look it up without objects_lock. */
static inline void number_table_set(struct number_table *table, uint32_t number, void *object)
{
	atomic_store_explicit(&table->objects[number & table->mask], object, memory_order_release);
}

/* With objects_lock held. */
void number_table_clear(struct number_table *table, uint32_t number);

int number_table_init(struct number_table *table, uint32_t size);
void number_table_free(struct number_table *table);

void context_init(struct provider_context *context, uint32_t driver_id);

/* Makes the kernel's context, and learns the limits and ports. */
int context_start(struct provider_context *context, struct payload driver);

/* Ends the kernel's context, after which the adapter reads no memory. The caller frees the block.
 */
void context_stop(struct provider_context *context);

/* Maps one page of registers and attaches its kick hook. Unmapping accepts a page never mapped. */
int context_map_registers(struct ibv_context *context, uint64_t offset, struct doorbell_page *page);
void context_unmap_registers(struct doorbell_page *page);

int context_query_device(struct ibv_context *context, struct ibv_device_attr_ex *attr,
			 struct payload driver);

int provider_query_device(struct ibv_context *context,
			  const struct ibv_query_device_ex_input *input,
			  struct ibv_device_attr_ex *attr, size_t attr_size);
int provider_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
