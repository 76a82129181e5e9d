// SPDX-License-Identifier: MIT
/*
 * What Linux calls resource tracking. Each process lists in its space the objects whose adapter,
 * context and users the transport does not keep, and any process can read that list.
 */
#pragma once

#include "simulator/fabric/fabric.h"

enum resource_kind {
	RESOURCE_CONTEXT,
	RESOURCE_PD,
	RESOURCE_CQ,
	RESOURCE_MR,
	RESOURCE_SRQ,
	RESOURCE_KINDS
};

/* An object's place in the list. Zeroed, it is not listed, and the calls below do nothing. */
struct resource_place {
	bool is_listed;
	uint8_t kind;
	uint32_t number; /* the PD's, or the index in the space's table of its kind */
};

/* These are for the owner, which holds the kernel's mutex. */
struct resource_place resource_add(enum resource_kind kind, uint32_t number,
				   const struct fabric_adapter *adapter, uint32_t context);
struct resource_place resource_add_context(const struct fabric_adapter *adapter);
void resource_set_users(struct resource_place place, uint32_t users);
void resource_remove(struct resource_place place);

struct resource {
	uint32_t number;
	uint32_t context;
	uint32_t users;
	uint32_t pd;   /* of a region or an SRQ */
	uint32_t key;  /* of a region */
	uint64_t size; /* a region's bytes, or a CQ's entries */
	bool is_xrc;   /* of an SRQ */
};

/*
 * Those that a process has on the adapter. It takes no lock, so what it reads may be changing.
 * Returns the count, with an array for free() in *resources, or -errno as inspect_qps() does.
 */
int resources_inspect(process_id owner, const struct fabric_adapter *adapter,
		      enum resource_kind kind, struct resource **resources);
