// SPDX-License-Identifier: MIT
// Calls of RDMA_VERBS_IOCTL on the session's file. Those with a result say whether they succeeded.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "fuzz/fuzz.h"

struct ib_uverbs_attr input_attribute(uint16_t id, const void *bytes, size_t size);

/* The input may edit the header. The size is that of all attributes, in bytes. */
bool call_ioctl(struct input *in, uint16_t object, uint16_t method,
		struct ib_uverbs_attr *attributes, size_t size);

/* The input may spoil attributes too. */
bool call_method(struct input *in, uint16_t object, uint16_t method,
		 struct ib_uverbs_attr *attributes, size_t count);

/* One of those for UARs and device memory. */
void call_mlx5_method(struct input *in);
