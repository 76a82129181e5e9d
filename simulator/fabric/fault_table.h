// SPDX-License-Identifier: MIT
/* The faults of a fabric, as its shared file holds them. faults.h has what may be done with them.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	MAX_FAULTS = 256,
	FAULT_TEXT_MAX = 128,
	FAULT_NAME_MAX = 24,
	/* As next_due, a time long past: the table has changed, and the ports may not have yet. */
	FAULTS_UNSETTLED = 1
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
	FAULT_WAITING,
	FAULT_ACTIVE,
	FAULT_ENDED
};

/*
 * Written under the fabric's mutex, apart from the counters, and published by the state. Readers
 * take no lock: one that is overtaken by the entry's reuse misjudges a single occasion.
 */
struct fault {
	_Atomic uint8_t state;	/* enum fault_state */
	_Atomic uint8_t healed; /* a bit for each port of the host that link-up has restored */
	bool accounted;		/* it need not be reported as never having fired */
	uint16_t host;
	pid_t owner; /* at whose end it is withdrawn; 0 for `softhca fault` */
	uint32_t serial;
	uint64_t seed;
	uint64_t identity; /* a hash of the text */
	uint64_t added, begun;
	_Atomic uint64_t occasions, fired;
	_Atomic uint64_t taken;		/* occasions that it would have taken but for count= */
	_Atomic uint64_t busy_until[2]; /* rate: when the link is free, into the host and out */
	struct fault_spec spec;
};

struct fault_table {
	_Atomic uint32_t count;	      /* no entry at or past this has been used */
	_Atomic bool on_path;	      /* some fault has to see each message */
	_Atomic bool counts_requests; /* one of those may strike at any request, by its number */
	_Atomic uint64_t next_due;    /* when one next begins or ends, or 0 */
	uint32_t last_serial;
	struct fault entries[MAX_FAULTS];
};

/* What others have to know of a process to aim a fault at it. */
struct fault_subject {
	_Atomic pid_t run, injector; /* the owners of its --fault, and of its calls of the API */
	_Atomic uint8_t adapters;    /* a bit for each on which it has a working context */
};
