// SPDX-License-Identifier: MIT
/*
 * The part of QPs, CQs and SRQs that peers see, in the owner's space. Fields without a word on
 * locking change only while the space is halted. Each group that requests write has its own cache
 * line, which stays with whoever sends the requests.
 */
#pragma once

#include <assert.h>

#include "simulator/transport/objects/adapter.h"
#include "simulator/wire/capture.h"

enum {
	MAX_QPS = QPN_BLOCKS * QPN_BLOCK,
	MAX_CQS = 65536,
	MAX_SRQS = 65536,
	MAX_MODELS = 8,
	XRC_TARGET_BIT = 1 << 23,
	PSN_MASK = 0xffffff,
	ATOMIC_REPLAYS = 16,
	NOTES = 16,
};

/* Where an object's events go. */
struct event_sink {
	struct remote_file pipe; /* with inode 0 if nowhere */
	uint64_t handle;
	_Atomic uint32_t sent;
};

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED,
	ARMED_ANY
};

struct cq_state {
	alignas(CACHE_LINE) struct fabric_lock
		lock;		  /* guards all that follows; taken after lanes */
	uint32_t producer;	  /* CQEs ever written */
	uint32_t consumer_seen;	  /* at least this many have been polled */
	uint32_t solicited_until; /* just past the last solicited CQE */
	uint8_t arming;		  /* enum arming */
	uint8_t model;
	bool overrun;
	bool timestamps;
	/* Lets the next holder finish a completion if this one dies; see cq_complete(). */
	struct {
		uint32_t producer; /* after the CQE; no CQE is under way unless this is ahead */
		uint32_t offset;   /* in struct object_tables */
		uint64_t value;
	} intent;

	/* Set by the model. */
	ring_ref ring;
	ring_ref record;
	uint32_t entries;
	uint32_t capacity; /* one more pending CQE is an overrun */

	uint32_t number;
	uint32_t events_raised;
	uint32_t depth_feeding; /* the sizes of the queues that complete here, added up */
	struct event_sink channel;
	struct event_sink async;
};

union receive_cursor {
	struct {
		uint32_t taken; /* receives ever used */
		uint32_t slot;	/* of the next */
	};
	uint64_t both;
};

struct receive_queue {
	/* Set by the model. Slots is 0 where there is no queue. */
	alignas(CACHE_LINE) ring_ref ring;
	ring_ref record;
	ring_ref table; /* adapter memory, for what only doorbells tell */
	uint32_t slots;
	uint32_t offset; /* of slot 0 in the provider's buffer */
	uint8_t stride_shift;
	uint8_t max_sge;
	bool is_srq;

	/* Guarded by the QP's inbound lane, or the SRQ's lock. */
	uint32_t posted_seen;
	union receive_cursor cursor;

	/* For a model whose receives are announced by doorbell. Zeroed at a reset. */
	alignas(CACHE_LINE) _Atomic uint32_t rung;
};

struct srq_state {
	struct receive_queue queue;
	alignas(CACHE_LINE) struct fabric_lock lock; /* guards the cursor and the limit */
	uint32_t limit;
	uint32_t number;
	uint32_t pd;
	struct event_sink async;
};

/* The responder's progress, guarded by the QP's inbound lane. */
struct responder {
	uint32_t expected_psn;
	uint32_t history; /* how many PSNs before that one were really received */
	uint32_t messages;
	bool established;
	bool in_message; /* between the first and the last part of one */
	uint8_t operation;
	uint8_t next_replay;
	uint32_t offset;
	uint32_t length; /* these three are from the first part of a write */
	uint32_t rkey;
	uint64_t remote_address;
	uint64_t held; /* the slot + 1 of an SRQ WQE that has been taken but not completed */
	/* What the latest atomics answered, for when they are sent again. */
	uint32_t replay_psns[ATOMIC_REPLAYS];
	uint64_t replay_values[ATOMIC_REPLAYS];
};

/* An XRC SRQ takes a QP number for its own, and an entry of this type, so that peers can find it.
 */
enum {
	QPT_XRC_SRQ = 0x7f
};

/* What a capture shows of an iWARP connection within the fabric. Both ends advance the flow. */
struct iwarp_capture {
	struct tcp_flow flow;
	uint32_t sends, reads;
};

struct qp_state {
	alignas(CACHE_LINE) uint32_t number; /* 0 in a free entry */
	uint8_t type;			     /* enum ibv_qp_type */
	/* enum ibv_qp_state. Either lane is enough to move it to SQE or ERR. */
	_Atomic uint8_t state;
	uint8_t model;
	uint8_t adapter;
	uint8_t lane; /* outbound; the inbound one is LANES further */
	bool iwarp_active;
	_Atomic bool last_wqe_reached;
	uint16_t iwarp_peer_port;
	uint32_t pd;
	uint32_t receive_cq; /* an index, as is the next; 0 for none */
	uint32_t srq;
	uint64_t xrc_domain;
	uint32_t
		xrc_holders; /* handles in other contexts; under the inbound lane, as is the next */
	bool xrc_abandoned;  /* its own context has no handle left */
	struct ibv_qp_attr attr; /* but for the state and the PSNs */
	struct event_sink async;

	struct receive_queue queue;
	alignas(CACHE_LINE) struct responder responder;

	/* Guarded by the outbound lane. */
	alignas(CACHE_LINE) uint32_t sends_done;
	uint32_t sends_waiting; /* when the queue last stalled */
	struct iwarp_capture iwarp_capture;
};

/* A finding that a peer has left for the owner to print. */
struct note {
	_Atomic uint8_t rule; /* enum diag_rule + 1; 0 while there is none */
	char text[CAUSE_MAX + 200];
};

struct object_tables {
	_Atomic uint32_t qp_count; /* no entry at or past this has been used */
	_Atomic bool needs_attention;
	_Atomic bool has_overrun;
	_Atomic uint32_t note_count;
	struct note notes[NOTES];
	_Atomic uint64_t attention[MAX_QPS / 64]; /* QPs that a peer has put in error */
	struct cq_state cqs[MAX_CQS];
	_Atomic uint32_t cq_count;
	struct srq_state srqs[MAX_SRQS];
	struct qp_state qps[MAX_QPS];
};
static_assert(sizeof(struct object_tables) <= SPACE_OBJECT_BYTES, "the space has room");

static inline struct object_tables *tables_of(const struct space *space)
{
	return (struct object_tables *)space->file->objects;
}

/* By model, for the QPs and CQs of any process. */
extern const struct adapter_type *adapter_types[MAX_MODELS];
