// SPDX-License-Identifier: MIT
/*
 * What the processes of a fabric share of the CM: a sparse file beside the fabric's, with a pool of
 * records for bound ids and a pool of letters on their way.
 *
 * Each entry has a key with its owner in the upper half. An entry is free while its key is 0 or its
 * owner is dead, and is filled before one store of the key publishes it. So there is nothing to
 * repair or sweep after a process is killed.
 */
#pragma once

#include "simulator/kernel/cm/link.h"

enum {
	MAX_RECORDS = 131072,
	MAX_LETTERS = 16384,
};

/* The lower half of its key is the host, the port space and the port that it holds, if any. */
struct record {
	union endpoint local;
	union endpoint peer;
	uint32_t name;
	uint32_t request_name; /* the peer's name, in the id of a request */
	uint32_t qpn;
	uint32_t peer_qpn;
	uint16_t port; /* port_index(), or 0 */
	uint16_t peer_port;
	uint16_t port_space;
	uint8_t state; /* enum cm_state */
	bool reusable;
	bool one_family;
};

/* It belongs to its addressee, and the lower half of its key is its place in the order of post. */
struct letter {
	process_id sender;
	struct cm_message message;
};

struct pool {
	_Atomic uint32_t count; /* all entries from here on are free */
	uint32_t backed;	/* touching an entry from here on could raise SIGBUS */
};

struct cm_shared {
	struct fabric_lock
		lock; /* guards all changes, but an addressee frees its letters without it */
	uint32_t letters_posted;
	struct pool record_pool;
	struct pool letter_pool;
	_Atomic uint64_t record_keys[MAX_RECORDS];
	_Atomic uint64_t letter_keys[MAX_LETTERS];
	struct record records[MAX_RECORDS];
	struct letter letters[MAX_LETTERS];
};

/* NULL before shared_map(). */
extern struct cm_shared *cm_shared;

/* Without create, a fabric in which nobody has used the CM gives -ENOENT and no finding. */
int shared_map(bool create);

/* With the lock held: each returns the index of a free entry, or -ENOMEM with a finding. */
int shared_free_record(void);
int shared_free_letter(void);

static inline uint64_t make_key(process_id owner, uint32_t value)
{
	return (uint64_t)owner << 32 | value;
}

static inline process_id key_owner(uint64_t key)
{
	return key >> 32;
}

bool key_is_taken(uint64_t key);
