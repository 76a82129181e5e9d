// SPDX-License-Identifier: MIT
/*
 * What the processes of a fabric share of the CM: a pool of records for bound ids, and a pool of
 * messages on their way. Both grow by blocks of the fabric's heap.
 *
 * Each entry has a key with its owner in the upper half. An entry is free while its key is 0 or its
 * owner is dead. One compare-and-swap claims it, and a later change of the key publishes it. So a
 * process that is stopped holds up nobody, and one that is killed leaves nothing to repair.
 */
#pragma once

#include "simulator/fabric/heap.h"
#include "simulator/kernel/cm/link.h"

enum {
	MAX_RECORDS = 131072,
	MAX_MESSAGES = 32768,
	BLOCK_ENTRIES = 64,
};

struct cm_record {
	union endpoint local;
	union endpoint peer;
	uint32_t name;
	uint32_t request_name; /* the peer's name, in the id of a request */
	uint32_t qpn;
	uint32_t peer_qpn;
	uint16_t port; /* port_index(), or 0 */
	uint16_t peer_port;
	uint16_t port_space;
	uint8_t state;	 /* enum cm_state */
	uint8_t qp_type; /* enum ibv_qp_type */
	bool reusable;
	bool one_family;
};

/* Its owner is its addressee. */
struct posted_message {
	uint64_t sequence; /* its place among all messages of the fabric */
	process_id sender;
	struct cm_message message;
};

/* The keys lie together, so that a search reads little. */
struct record_block {
	_Atomic uint64_t keys[BLOCK_ENTRIES];
	/* The version's low bit says which copy is whole. The owner writes only the other. */
	struct record_versions {
		_Atomic uint32_t version;
		struct cm_record copies[2];
	} records[BLOCK_ENTRIES];
};

struct message_block {
	_Atomic uint64_t keys[BLOCK_ENTRIES];
	struct posted_message messages[BLOCK_ENTRIES];
};

/* The blocks that exist come first. */
struct cm_shared {
	_Atomic uint64_t last_sequence;
	_Atomic fabric_ref record_blocks[MAX_RECORDS / BLOCK_ENTRIES];
	_Atomic fabric_ref message_blocks[MAX_MESSAGES / BLOCK_ENTRIES];
};

/* NULL before shared_map(). */
extern struct cm_shared *cm_shared;

/* Without create, a fabric in which nobody has used the CM gives -ENOENT and no finding. */
int shared_map(bool create);

/*
 * Each gives a free entry the key make_key(process_self, 0), which means that it is not to be read
 * yet. Returns its index, or -ENOMEM with a finding.
 */
int record_claim(void);
int message_claim(void);

/* These give NULL past the pool's present end. */
_Atomic uint64_t *record_key(uint32_t index);
_Atomic uint64_t *message_key(uint32_t index);

/* The rest are for an entry that has a key. */
struct posted_message *message_at(uint32_t index);
void record_write(uint32_t index, const struct cm_record *record);

/* Copies the record, and returns the key that went with that copy. It waits for no writer. */
uint64_t record_read(uint32_t index, struct cm_record *record);

static inline uint64_t make_key(process_id owner, uint32_t value)
{
	return (uint64_t)owner << 32 | value;
}

static inline process_id key_owner(uint64_t key)
{
	return key >> 32;
}

bool key_is_taken(uint64_t key);
