// SPDX-License-Identifier: MIT
/* The two ways in which a store to a register page reaches the adapter's model. */
#pragma once

#include "doorbell/kick.h"
#include "simulator/hca/hca.h"

/* What the kernel tells the bus that delivers a context's doorbells. */
struct bus_ops {
	/* Before each command: the provider may have mapped a register page since the last one. */
	void (*before_command)(struct hca_context *context, ino_t inode);
	/* The context is going away, and no store may reach it from now on. */
	void (*context_closed)(struct hca_context *context);
};

#if defined(__x86_64__) || defined(__aarch64__)
#define TRAP_BUS_SUPPORTED 1
#else
#define TRAP_BUS_SUPPORTED 0
#endif

#define TRAP_BUS_REFUSAL \
	"the trap bus decodes only x86-64 and AArch64 stores; use --provider own --bus kick"

struct bus {
	struct bus_ops ops;
	bool is_supported; /* on this CPU */
	/* One of our providers has mapped a register page. Returns what it must call, if anything.
	 */
	struct kick_hook *(*attach)(struct hca_context *context, uint64_t mmap_offset, void *page);
	/* A child may go on using a context, so it needs the bus's tables whole. */
	void (*before_fork)(void);
	void (*after_fork_in_parent)(void);
	void (*after_fork_in_child)(void);
};

/* The provider makes the store and then calls a hook. */
extern const struct bus kick_bus;

/* The page is read-only, and each store is decoded from its fault. */
extern const struct bus trap_bus;
