// SPDX-License-Identifier: MIT
/* Between the two ways in, write() and the ioctl, and the handlers that both lead to. */
#pragma once

#include "simulator/hca/method.h"
#include "simulator/kernel/uverbs/uverbs.h"

enum {
	PART_MAX = 512 /* bytes in the core's or the driver's part of a command or a response */
};

struct command {
	const char *name;
	int (*run)(const struct call *call);
	/* The sizes of the core parts. An extended command may have longer ones. */
	uint16_t in, out;
};

/* A command and room for its response, in our own memory. */
struct command_parts {
	const void *in;
	size_t in_length;
	void *out;
	size_t out_length;
	struct driver_data driver;
};

/* dispatch.c. Each has reported its refusal. */
int command_malformed(int error, const char *name, const char *what);
/* By its number, with IB_USER_VERBS_CMD_FLAG_EXTENDED or without. */
const struct command *command_find(uint64_t number);
/* Looks only at the lengths. */
int command_check_sizes(const struct command *command, const struct command_parts *parts);
/* Runs it to its end, past injected faults, and traces it. */
int command_dispatch(struct uverbs_file *file, const struct command *command,
		     const struct command_parts *parts);
/* The same for a handler that has no number. */
int call_dispatch(struct call *call, int (*run)(const struct call *call));

/* gids.c */
int method_query_gid_entry(struct method_call *call);
int method_query_gid_table(struct method_call *call);

/* region.c: these take their attributes from call->method */

int method_reg_dm_mr(const struct call *call);
int method_advise_mr(const struct call *call);

/* methods.c */
extern const struct method_table core_methods;

static inline struct uverbs_file *method_file(const struct method_call *call)
{
	return container_of(call->context, struct uverbs_file, context);
}
