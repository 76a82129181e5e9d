// SPDX-License-Identifier: MIT
/* The faults of a fabric, as its file holds them. */
#pragma once

#include <sys/types.h>

#include "simulator/fabric/fabric.h"

enum {
	MAX_FAULTS = 256,
	FAULT_TEXT_MAX = 128,
	FAULT_NAME_MAX = 24
};

enum fault_kind {
	FAULT_DROP,
	FAULT_DELAY,
	FAULT_RATE,
	FAULT_LINK_DOWN,
	FAULT_LINK_UP,
	FAULT_PARTITION,
	FAULT_LID_CHANGE,
	FAULT_DEVICE_FATAL,
	FAULT_WC_ERROR,
	FAULT_VERB_FAIL,
	FAULT_CM_REJECT,
	FAULT_MEMLOCK,
	FAULT_CLEAR,
	FAULT_KINDS
};

#define FAULT_BIT(kind) (1U << (kind))

/* What the user wrote. Times are in nanoseconds, and 0 stands for a key that was left out. */
struct fault_spec {
	enum fault_kind kind;
	char text[FAULT_TEXT_MAX];

	/* Where */
	uint64_t host, port, peer;
	char device[FAULT_NAME_MAX];

	/* When */
	uint64_t after, duration;
	uint64_t nth;	/* the first occasion that it takes */
	uint64_t count; /* how many it takes at most */
	double probability;

	/* What */
	uint64_t time, jitter;
	double gbps;
	uint64_t bytes;
	uint64_t status; /* enum ibv_wc_status */
	bool on_receive;
	char verb[FAULT_NAME_MAX];
	bool in_provider; /* the verb posts or polls */
	uint64_t error;
	uint64_t reason;
	uint32_t cleared_kinds;
};

enum fault_state {
	FAULT_FREE,
	FAULT_DRAFT,	 /* being written */
	FAULT_PROPOSED,	 /* its writer is looking for a twin */
	FAULT_OVERTAKEN, /* by a twin's writer */
	FAULT_WAITING,
	FAULT_ACTIVE,
	FAULT_ENDED
};

enum fault_demand {
	FAULTS_ON_PATH = 1,	   /* some fault has to see each message */
	FAULTS_COUNT_REQUESTS = 2, /* one of those may strike at any request, by its number */
	FAULT_DEMANDS_VERSION = 4
};

/* A serial number above the state, so that a change of state cannot hit the entry's next fault. */
typedef uint32_t fault_tag;

enum {
	FAULT_STATE_BITS = 8
};

/*
 * Nobody takes a lock. A reader that is overtaken by the entry's reuse misjudges a single occasion.
 */
struct fault {
	_Atomic fault_tag tag;
	_Atomic uint8_t healed; /* a bit for each port of the host that link-up has restored */
	_Atomic bool accounted; /* it need not be reported as never having fired */
	uint16_t host;
	fabric_token owner; /* at whose end it is withdrawn; 0 for `softhca fault` */
	pid_t owner_pid;    /* for display */
	uint64_t seed;
	uint64_t identity; /* a hash of the text */
	uint64_t added;
	_Atomic uint64_t begun;
	_Atomic uint64_t occasions, fired;
	_Atomic uint64_t taken;		/* occasions that it would have taken but for count= */
	_Atomic uint64_t busy_until[2]; /* rate: when the link is free, into the host and out */
	struct fault_spec spec;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the name */
#define FOR_EACH_FAULT(entry)                                                     \
	for (struct fault *entry##_first = fault_table(), *entry = entry##_first; \
	     entry && entry < entry##_first + fabric->faults.count; entry++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool faults_exist(void)
{
	return fabric->faults.count;
}

static inline struct fault *fault_table(void)
{
	return faults_exist() ? fabric_at(fabric->faults.table) : NULL;
}

static inline enum fault_state tag_state(fault_tag tag)
{
	return tag % (1U << FAULT_STATE_BITS);
}

static inline uint32_t tag_serial(fault_tag tag)
{
	return tag >> FAULT_STATE_BITS;
}

static inline enum fault_state fault_state(const struct fault *fault)
{
	return tag_state(fault->tag);
}

static inline bool fault_is_active(const struct fault *fault, enum fault_kind kind)
{
	return fault_state(fault) == FAULT_ACTIVE && fault->spec.kind == kind;
}

static inline bool fault_is_pending(const struct fault *fault)
{
	const enum fault_state state = fault_state(fault);

	return state == FAULT_WAITING || state == FAULT_ACTIVE;
}

static inline bool fault_is_listed(const struct fault *fault)
{
	return fault_is_pending(fault) || fault_state(fault) == FAULT_ENDED;
}
