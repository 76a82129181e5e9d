// SPDX-License-Identifier: MIT
/* The simulated kernel's devices, as the preloaded wrappers and the buses see them. */
#pragma once

#include "simulator/bus/bus.h"
#include "simulator/fabric/fabric.h"
#include "simulator/hca/hca.h"

enum {
	UVERBS_MAJOR = 231,
	UVERBS_FIRST_MINOR = 192,
	RDMA_CM_MAJOR = 10,
	RDMA_CM_MINOR = 260
};

struct kernel_options {
	struct fabric_host *host;
	const struct bus *bus;
	bool copy_only; /* --dma copy */
};

/* Called once, after the fabric is joined and before the first open. */
void kernel_configure(const struct kernel_options *options);

/* The host that this process runs on. */
struct fabric_host *kernel_host(void);

/*
 * The device runs, with its service thread, from the first kernel_get() to the last kernel_put().
 * A forked child starts with no references. Neither is called with a lock that a callback takes.
 */
int kernel_get(void);
void kernel_put(void);

/* Steps around fork(), under the kernel's mutex. The child starts with no device running. */
void kernel_before_fork(void);
void kernel_in_parent(void);
void kernel_in_child(void);
void kernel_bus_before_fork(void);
void kernel_bus_in_parent(void);
void kernel_bus_in_child(void);
void kernel_unshare_pages(void);

/* At exit: sends off what peers outside the fabric are still owed. */
void kernel_leave(void);

/* Says what is left to say. The caller may have interrupted anything, so it waits for no lock. */
void kernel_exit(void);

/*
 * Opens /dev/infiniband/uverbsN for the host's adapter N. Returns a descriptor or -errno. It is a
 * memfd, so the provider's mmap() of a register page needs no wrapper.
 */
int uverbs_open(unsigned int adapter, int flags);

/* The adapter's view of the context behind fd, or NULL. It is valid until the last close. */
struct hca_context *uverbs_hca_context(int fd);
