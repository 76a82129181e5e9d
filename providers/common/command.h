// SPDX-License-Identifier: MIT
// The command channel to the kernel's uverbs interface.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ibv_context;

/* One part of a command: Linux's core structures, or the adapter's own that follow them. */
struct payload {
	const void *in;
	size_t in_size;
	void *out;
	size_t out_size;
};

#define PAYLOAD(request, response) \
	((struct payload){ &(request), sizeof(request), &(response), sizeof(response) })
#define PAYLOAD_IN(request) ((struct payload){ .in = &(request), .in_size = sizeof(request) })
#define PAYLOAD_OUT(response) ((struct payload){ .out = &(response), .out_size = sizeof(response) })
#define NO_PAYLOAD ((struct payload){ 0 })

#define EXTENDED(opcode) (IB_USER_VERBS_CMD_FLAG_EXTENDED | (opcode))

bool command_probe_ioctl(struct ibv_context *context);

/*
 * Fills in the request's `response` field. Response bytes that the kernel does not write are zero.
 * Returns 0 or a negative errno.
 */
int command_run(struct ibv_context *context, uint32_t opcode, struct payload core,
		struct payload driver);
