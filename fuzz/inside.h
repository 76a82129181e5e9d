// SPDX-License-Identifier: MIT
// Reaches behind the verbs API, to the memory and registers that a provider shares with its
// adapter.
#pragma once

#include "doorbell/kick.h"
#include "fuzz/rig.h"

struct stretch {
	uint8_t *bytes;
	size_t size; /* 0 if the side has no such thing */
};

enum part {
	LATEST_SEND,
	LATEST_RECEIVE,
	ANY_SLOT, /* of the QP's or SRQ's ring */
	RECEIVE_RECORD,
	PARTS,
};

struct stretch take_part(struct input *in, const struct side *side, enum part part);

/* Gives the side's register pages another hook, and returns their own in hooks[2]. */
void divert_doorbells(const struct side *side, struct kick_hook *const instead[2],
		      struct kick_hook *hooks[2]);

/* Writes a plausible CQE where the provider will look after `ahead` others, and then edits it. */
void forge_completion(struct input *in, const struct side *side, unsigned int cq, uint32_t ahead);
