// SPDX-License-Identifier: MIT
/*
 * The part of QPs, CQs and SRQs that peers see, in the owner's space. Fields without a word on
 * locking change only while the object is made, or with both of a QP's locks held; see locks.h.
 * Each group that requests write has its own cache line, which stays with whoever sends the
 * requests.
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
	WATCHED_RECEIVES = 256,
	WATCHED_TAIL = 192,
};

/* A number for every object's sink, by which a peer tells the owner where to look. */
enum {
	FIRST_QP_SINK = 0,
	FIRST_CQ_SINK = FIRST_QP_SINK + MAX_QPS,
	FIRST_CHANNEL_SINK = FIRST_CQ_SINK + MAX_CQS,
	FIRST_SRQ_SINK = FIRST_CHANNEL_SINK + MAX_CQS,
	EVENT_SINKS = FIRST_SRQ_SINK + MAX_SRQS,
};

/* Where an object's events go; see events.h. */
struct event_sink {
	_Atomic uint32_t pipe; /* 0 if nowhere */
	uint32_t number;
	uint64_t handle;
	uint32_t sent;
	_Atomic uint32_t turn; /* its place among those that peers have raised; odd, or 0 */
	_Atomic uint64_t
		pending; /* what peers have raised: a byte with each type + 1, the latest lowest */
};

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED,
	ARMED_ANY
};

struct cq_state {
	alignas(CACHE_LINE) struct fabric_lock
		lock;		  /* guards all that follows; taken after a QP's */
	uint32_t producer;	  /* CQEs ever written */
	uint32_t consumer_seen;	  /* at least this many have been polled */
	uint32_t solicited_until; /* just past the last solicited CQE */
	uint8_t arming;		  /* enum arming */
	uint8_t model;
	uint8_t adapter;
	bool overrun;
	bool timestamps;
	bool ignores_overrun; /* a full ring is overwritten */
	uint8_t entry_shift;  /* set by a model whose CQEs come in several sizes */
	/* Lets the next holder finish a completion if this one dies; see cq_complete(). */
	struct {
		uint32_t producer; /* after the CQE; no CQE is under way unless this is ahead */
		uint32_t qp;	   /* the index + 1 of the QP whose receive it completes, or 0 */
		uint64_t value;
	} intent;

	/* Set by the model. */
	ring_ref ring;
	ring_ref record;
	uint64_t record_address; /* where there is no ring_ref for it; see memory/record.h */
	uint32_t entries;
	uint32_t capacity; /* one more pending CQE is an overrun */

	/* Under --check: how much of that the program has not asked for, and whether it may be
	 * used. */
	uint32_t surplus;
	bool is_exact;

	uint32_t number;
	_Atomic uint32_t events_raised;
	_Atomic uint32_t events_written; /* of those; guarded by the mutex of events.c instead */
	uint32_t announced;		 /* the producer at the last event */
	uint32_t depth_feeding;		 /* the sizes of the queues that complete here, added up */
	struct event_sink channel;
	struct event_sink async;

	/* The owner's: keeps the CQ from being destroyed under a doorbell. It comes first. */
	alignas(CACHE_LINE) struct fabric_lock doorbell_lock;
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
	uint64_t record_address; /* as a CQ's */
	ring_ref table;		 /* adapter memory, for what only doorbells tell */
	uint32_t slots;
	uint32_t offset; /* of slot 0 in the provider's buffer */
	uint8_t stride_shift;
	uint8_t max_sge;
	bool is_srq;

	/* Guarded by the QP's receive lock, or the SRQ's lock. */
	uint32_t posted_seen;
	union receive_cursor cursor;

	/* For a model whose receives are announced by doorbell. Zeroed at a reset. */
	alignas(CACHE_LINE) _Atomic uint32_t rung;
};

struct srq_state {
	struct receive_queue queue;
	alignas(CACHE_LINE) struct fabric_lock lock; /* guards the cursor */
	_Atomic uint32_t limit;
	uint32_t number;
	uint32_t pd;
	uint32_t user_index; /* set by the model, and handed back in completions */
	bool is_xrc;
	struct event_sink async;
	alignas(CACHE_LINE) struct fabric_lock doorbell_lock; /* as a CQ's */
};

/* The responder's progress, guarded by the QP's receive lock. */
struct responder {
	uint32_t expected_psn;
	uint32_t history; /* how many PSNs before that one were really received */
	uint32_t messages;
	bool established;
	bool was_lucky;	 /* and has been told so */
	bool in_message; /* between the first and the last part of one */
	uint8_t operation;
	uint8_t next_replay;
	uint32_t offset;
	uint32_t length; /* these three are from the first part of a write */
	uint32_t rkey;
	uint64_t remote_address;
	uint32_t placed_psn; /* 1 + the PSN of a write whose last packet alone awaits a receive */
	uint64_t held;	     /* the slot + 1 of an SRQ WQE that has been taken but not completed */
	/* What the latest atomics answered, for when they are sent again. */
	uint32_t replay_psns[ATOMIC_REPLAYS];
	uint64_t replay_values[ATOMIC_REPLAYS];
};

/* Types beside those of enum ibv_qp_type. */
enum {
	/* The two ends of DC, which the verbs both call IBV_QPT_DRIVER. */
	QPT_DC_INITIATOR = 0x7d,
	QPT_DC_TARGET = 0x7e,
	/* An XRC SRQ takes a QP number for its own, and an entry, so that peers can find it. */
	QPT_XRC_SRQ = 0x7f
};

/* The rows of the table in rules/qp_type.h. */
enum qp_type_row {
	QP_RC,
	QP_UC,
	QP_UD,
	QP_RAW_PACKET,
	QP_XRC_INITIATOR,
	QP_XRC_TARGET,
	QP_XRC_SRQ,
	QP_IWARP,
	QP_DC_INITIATOR,
	QP_DC_TARGET,
	QP_TYPES
};

/* Whether the responder takes requests. */
static inline bool state_receives(enum ibv_qp_state state)
{
	return state == IBV_QPS_RTR || state == IBV_QPS_RTS || state == IBV_QPS_SQD ||
	       state == IBV_QPS_SQE;
}

/* Whether requests may be in flight. */
static inline bool state_sends(enum ibv_qp_state state)
{
	return state == IBV_QPS_RTS || state == IBV_QPS_SQD;
}

static inline bool state_flushes_sends(enum ibv_qp_state state)
{
	return state == IBV_QPS_SQE || state == IBV_QPS_ERR;
}

/* Whether the adapter looks at the send queue at all. */
static inline bool state_takes_sends(enum ibv_qp_state state)
{
	return state_sends(state) || state_flushes_sends(state);
}

/* What a capture shows of an iWARP connection within the fabric. Both ends advance the flow. */
struct iwarp_capture {
	struct tcp_flow flow;
	uint32_t sends, reads;
};

/* Which call of the RDMA CM gave a QP its attributes. */
enum cm_call {
	CM_CALL_NONE,
	CM_CALL_CONNECT,
	CM_CALL_ACCEPT
};

static inline const char *cm_call_name(enum cm_call call)
{
	return call == CM_CALL_ACCEPT ? "rdma_accept" : "rdma_connect";
}

struct qp_state {
	alignas(CACHE_LINE) uint32_t number; /* 0 in a free entry */
	uint8_t type;			     /* enum ibv_qp_type */
	/* enum ibv_qp_state. Either lock is enough to move it to SQE or ERR. */
	_Atomic uint8_t state;
	uint8_t model;
	uint8_t adapter;
	uint8_t row; /* enum qp_type_row */
	_Atomic bool last_wqe_reached;
	uint16_t peer_port; /* an index, where the CM and not a path names the peer */
	uint32_t index;	    /* in the table */
	uint32_t pd;
	uint32_t receive_cq; /* an index, as is the next; 0 for none */
	uint32_t srq;
	uint32_t user_index; /* set by the model, and handed back in completions */
	union {
		uint64_t xrc_domain;
		uint64_t dc_key;
	};
	_Atomic uint32_t xrc_holders; /* the other contexts that have it open, and 1 for its own */
	uint8_t cqe_payload_room; /* set by the model: a send this short may arrive in its CQE */
	struct ibv_qp_attr attr;  /* but for the state and rq_psn; sq_psn is the first */
	/* Only for findings. */
	_Atomic uint8_t cm_call;     /* enum cm_call */
	uint32_t receives_discarded; /* by the last move to RESET */
	struct event_sink async;

	struct receive_queue queue;
	alignas(CACHE_LINE) struct responder responder;

	/* Guarded by the send lock. */
	alignas(CACHE_LINE) uint32_t sends_done;
	uint32_t sends_waiting; /* when the queue last stalled */
	struct iwarp_capture iwarp_capture;
};

/* What outlasts the QPs that have a place in the table. */
struct qp_entry {
	alignas(CACHE_LINE) struct fabric_lock receive_lock;
	uint32_t changes; /* grows under both locks, so that a cached answer can be told stale */
	/* For the QP's next staged message, and from its peer's last; see link/local/stage.h. */
	_Atomic uint32_t ack_owed, ack_heard;
	struct qp_state state;
	alignas(CACHE_LINE) struct fabric_lock send_lock;
};
static_assert(sizeof(struct qp_entry) * MAX_QPS <= (size_t)CHUNK_BYTES * TABLE_CHUNKS, "they fit");

/* A finding that a peer has left for the owner to print. */
struct note {
	_Atomic uint8_t rule; /* enum diag_rule + 1; 0 while there is none */
	char text[CAUSE_MAX + 200];
};

/* The digest of a posted receive's buffer; see observe/check/check_receive.c. */
struct watched_receive {
	_Atomic uint64_t ticket;
	_Atomic uint64_t shape, digest;
	uint8_t tail[WATCHED_TAIL];
};

struct object_tables {
	_Atomic uint32_t qp_count; /* no entry at or past this has been used */
	_Atomic bool has_deferred_qps;
	_Atomic bool has_overrun;
	_Atomic uint32_t note_count;
	struct note notes[NOTES];
	_Atomic uint64_t deferred_qps[MAX_QPS / 64]; /* those that the service thread is to run */
	_Atomic uint64_t raised[EVENT_SINKS / 64];   /* sinks with pending events */
	_Atomic uint64_t raised_words[EVENT_SINKS / 64 / 64];
	_Atomic uint32_t turns;		      /* the last that a sink was given, less 1 */
	_Atomic uint32_t cq_count, srq_count; /* like qp_count */
	alignas(CACHE_LINE) _Atomic uint32_t stages_open; /* a bit for each */
	_Atomic process_id stage_tenants[SPACE_STAGES];
	/* Only under --check, requests that write to the process's memory are counted. */
	bool counts_writes;
	alignas(CACHE_LINE) _Atomic uint64_t writes_begun;
	_Atomic uint64_t writes_ended;
	_Atomic uint64_t one_sided_writes; /* of those that have begun */
	/* A peer's tight loop goes the short way, which counts nothing. */
	alignas(CACHE_LINE) _Atomic uint64_t uncounted_until;
	struct watched_receive watched_receives[WATCHED_RECEIVES];
};
static_assert(sizeof(struct object_tables) <= SPACE_OBJECT_BYTES, "the space has room");

static inline struct object_tables *tables_of(const struct space *space)
{
	return (struct object_tables *)space->file->objects;
}

/* Each gives NULL if that part of a peer's table cannot be mapped now. */
static inline struct qp_entry *qp_entry_at(struct space *space, uint32_t index)
{
	return space_entry(space, TABLE_QPS, index, sizeof(struct qp_entry));
}

static inline struct cq_state *cq_state_at(struct space *space, uint32_t number)
{
	return space_entry(space, TABLE_CQS, number, sizeof(struct cq_state));
}

static inline struct srq_state *srq_state_at(struct space *space, uint32_t index)
{
	return space_entry(space, TABLE_SRQS, index, sizeof(struct srq_state));
}

static inline struct qp_entry *qp_entry_of(struct qp_state *state)
{
	return container_of(state, struct qp_entry, state);
}

/* By model, for the QPs and CQs of any process. */
extern const struct adapter_type *adapter_types[MAX_MODELS];
