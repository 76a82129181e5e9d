// SPDX-License-Identifier: MIT
/* How the files of this folder change the table of faults. */
#pragma once

#include "simulator/faults/faults.h"

/* table.c */

struct fault_origin {
	unsigned int host; /* unless the fault names one */
	fabric_token owner;
	pid_t owner_pid;
	uint64_t seed;
	uint64_t time; /* from which after= counts */
};

/* Writes an entry that others ignore so far. Returns NULL, with the reason in error, if full. */
struct fault *fault_draft(const struct fault_spec *spec, const struct fault_origin *origin,
			  char error[static FAULT_ERROR_MAX]);

/* Makes a draft wait for its time, unless its owner has given its host the same one already. */
void fault_publish_once(struct fault *draft);

/* Fails if the entry has changed since the tag was read. */
bool fault_move(struct fault *fault, fault_tag tag, enum fault_state state);

/* Frees the entry, unless it holds another fault by now. Settling then undoes its effects. */
void fault_withdraw(struct fault *fault, fault_tag tag);

/* schedule.c */

/* Publishes a draft. One that is due has had its effects when this returns. */
void fault_start(struct fault *draft);

/* faults_settle() without asking who is alive, which takes a thread. */
void faults_advance(void);

/* owners.c */

void faults_withdraw_orphans(void);
