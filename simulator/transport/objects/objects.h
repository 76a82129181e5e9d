// SPDX-License-Identifier: MIT
/*
 * The transport's objects as their owner sees them, and what the kernel and the models may do with
 * them. Unless a lock is mentioned, callers hold the kernel's mutex and no other. Failures have
 * been reported, but for -ERESTART: another process holds the object, and nothing has been done.
 */
#pragma once

#include "simulator/memory/ring.h"
#include "simulator/runtime/service.h"
#include "simulator/transport/objects/events.h"
#include "simulator/transport/objects/locks.h"

struct reply;

struct port_view {
	uint64_t downs;
	uint16_t lid;
	bool up;
};

/* What a context has been told of its adapter; see fault_events.c. */
struct context_view {
	LIST_ENTRY(device_context) link;
	bool is_set, is_listed, has_heard_of_failure;
	uint32_t resets;
	struct port_view ports[ADAPTER_PORTS];
};

struct device_context {
	struct fabric_adapter *adapter;
	const struct adapter_type *type;
	struct event_pipe async_pipe;
	bool has_poll_hook;    /* its provider calls transport_poll() */
	struct ring_pool pool; /* the command file, for rings that the provider maps from it */
	struct context_view seen;
};

/* The memory that a model has pinned or allocated for an object; released with the object. */
struct queue_memory {
	struct ring buffer;
	struct ring send_buffer; /* where that is apart */
	struct ring records[2];
	struct ring tables[2];
	uint8_t *heap; /* from malloc(), for what no peer needs */
};

struct cq {
	struct cq_state *state;
	struct device_context *context;
	struct queue_memory memory;
	uint64_t user_counter; /* the model's: an address from the create command */
	bool is_newly_armed;   /* guarded by its lock */
	/* Under --check, likewise: the producer when arming raised an event for older CQEs, or 0.
	 */
	uint32_t armed_late_at;
	pthread_t armed_by;    /* last, under --check=strict */
	_Atomic bool has_ring; /* releases what the model has set up to doorbells */
};

struct srq {
	struct srq_state *state;
	uint32_t index;
	struct device_context *context;
	struct queue_memory memory;
	struct ibv_srq_attr attr;
	struct qp *xrc_entry;
};

/* Set by the model, and its own to use under the QP's send lock. */
struct work_ring {
	uint8_t *ring;
	uint8_t *record;
	uint8_t *table;
	uint32_t slots; /* 0 where there is no queue */
	uint32_t offset;
	uint8_t stride_shift;
	uint32_t rung; /* WQEs that doorbells have announced; zeroed at a reset, like the next */
	uint32_t rung_slot;
};

/* Why the oldest request has not completed, guarded by the send lock. */
struct stall {
	enum {
		STALL_NONE,
		STALL_NO_RECEIVE,
		STALL_NO_ANSWER,
		STALL_UNDER_WAY /* on a link that a fault has made slow, or to a busy responder */
	} kind;
	bool warned;
	unsigned int retries; /* used up by timeouts and sequence NAKs */
	unsigned int rnr_naks;
	uint64_t since;
	uint64_t deadline; /* of the next try that counts */
};

/* How far the requester is ahead of the oldest request, guarded by the send lock. */
struct send_progress {
	uint32_t in_flight; /* requests that have been sent whole, and await their answer */
	uint32_t
		started; /* requests that the link has ever been given; a retry does not lower it */
	uint32_t fetches;   /* read and atomic requests that await their response */
	bool looking_ahead; /* at a request that cannot fail yet, as older ones are in flight */
};

/* What rules/iwarp.c keeps, guarded by the send lock. */
struct iwarp_state {
	bool active; /* this side has connected, not accepted */
	bool connected;
	bool flushed;
	bool has_timed_out; /* so the peer has had no TERMINATE */
	uint16_t cause;	    /* enum terminate_cause, for the link's terminate() */
};

struct qp {
	struct qp_entry *entry;
	struct qp_state *state; /* the entry's */
	struct device_context *context;
	const struct adapter_type *type;
	struct cq *send_cq;
	struct cq *receive_cq;
	struct srq *srq;
	struct work_ring sq;
	/* For receive doorbells, which must not read the line of state->queue that senders write.
	 */
	struct work_ring rq;
	bool signal_all;
	bool blocks_own_multicast;
	bool was_initialised; /* until then the send ring may hold anything */
	bool flush_reported;
	_Atomic unsigned int faults_refused; /* a bit for each enum fault_kind, once reported */
	bool last_send_failed;
	bool has_migrated;   /* and the peer may not have followed yet */
	bool flowing;	     /* the last message found a receive */
	uint8_t misdirected; /* datagrams that went to another port than their QP's */
	uint32_t psn;	     /* of the oldest request's first packet */
	struct send_progress progress;
	struct stall stall;
	const struct link_ops *link;
	void *link_state; /* the link's own; see link/link.h */
	/* Under --check, guarded by the send lock. */
	struct postings *postings;
	struct overtaking *overtaking;
	uint64_t unchecked_until; /* while a tight loop goes the short way; else 0 */
	struct ibv_qp_cap asked;  /* before the model rounded it up */
	char *last_cause;	  /* why the latest try went unanswered */
	struct timer timer;
	bool in_error_list;
	LIST_ENTRY(qp) error_link;
	bool flush_is_due; /* whatever the state, once the receive lock can be had */
	struct iwarp_state iwarp;
	unsigned int groups;
	bool xrc_is_abandoned; /* its own context has no handle left */
	unsigned int handles;  /* the kernel's; an XRC target may have several */
	struct queue_memory memory;
};

/* What --check adds to the transport. Those that take a QP need its send lock. */
struct transport_observer {
	/* In place of qp_run_unchecked(), which it may put off. */
	void (*run)(struct qp *qp);
	/* Where the oldest request was posted, if that is known. */
	struct diag_origin (*send_origin)(const struct qp *qp);
	/* With both locks held: the QP is being reset or destroyed. */
	void (*forget_sends)(struct qp *qp);
	/* DMA is about to use the list. */
	void (*local_memory)(const struct qp *qp, const struct dma_list *list, bool is_filled);
	void (*target_memory)(const struct target *target, const struct dma_list *list);
	/* A message is about to fill it so far. Returns false, with a reply, if it is to fail. */
	bool (*receive)(const struct target *target, const struct receive_request *receive,
			uint64_t reach, struct reply *reply);
	void (*finish)(void);
};

/* The layers above, as the transport may call them. */
struct transport_hooks {
	void (*woken)(void); /* on the service thread, after each wake */
	const struct transport_observer *observer;
};

int transport_start(unsigned int host, const struct transport_hooks *hooks);
/* The process is exiting: lets out what the program believes to have been sent. Takes no QP's lock.
 */
void transport_at_exit(void);
void transport_finish(void);
/* The program has found that CQ empty, with no lock held. Returns true if it may be so no more. */
bool transport_poll(uint64_t cq_handle);
/* Before a key is taken away: carries out what the local link has left in flight, either way. */
void transport_settle(void);
/* In a forked child. */
void transport_after_fork(void);

/* Prints the findings that peers have left. Needs no lock. */
void transport_print_notes(void);

void queue_memory_release(struct queue_memory *memory);

/* The model gives a new object its rings before anything refers to it. */
int cq_new(struct device_context *context, uint64_t handle, const struct event_pipe *channel,
	   struct cq **cq);
/* Those that free give the counts of events delivered: asynchronous, then completion events. */
void cq_free(struct cq *cq, uint32_t events[2]);

/* For doorbells: the CQ with both of its locks held, or NULL with a finding. */
struct cq *cq_lock_by_number(const struct device_context *context, uint32_t number);
int cq_try_lock(struct cq *cq); /* for commands */
/* The CQ of that number, if its events go to that pipe and it can be locked now. */
struct cq *cq_try_lock_of_channel(uint32_t number, uint32_t pipe);
void cq_unlock(struct cq *cq);

/* The same with the doorbell lock alone, which leaves the other's cache line with whoever writes
 * CQEs. */
struct cq *cq_hold_by_number(const struct device_context *context, uint32_t number);
void cq_let_go(const struct cq *cq);

/*
 * With the CQ locked. Raises the event at once if one of the last `unseen` CQEs qualifies, those
 * that the provider had not polled when it asked.
 */
void cq_arm(struct cq *cq, enum arming arming, uint32_t unseen);

/* Under --check: how many CQs have an armed_late_at. */
extern atomic_uint cqs_armed_late;

/* The program has asked for so many entries, and the model has rounded that up. */
void cq_note_asked(struct cq *cq, uint32_t entries);

int srq_new(struct device_context *context, uint32_t pd, uint64_t handle, struct srq **srq);
int srq_make_xrc(struct srq *srq, uint64_t domain, struct cq *cq);
void srq_set_limit(struct srq *srq, uint32_t limit);
int srq_free(struct srq *srq, uint32_t *events);

/* For doorbells: the SRQ with its doorbell lock held, or NULL with a finding. */
struct srq *srq_lock_by_number(const struct device_context *context, uint32_t number);
void srq_unlock(struct srq *srq);

struct qp_parameters {
	unsigned int type; /* enum ibv_qp_type */
	uint32_t pd;
	union {
		uint64_t xrc_domain;
		uint64_t dc_key;
	};
	uint64_t handle;
	struct cq *send_cq;
	struct cq *receive_cq;
	struct srq *srq;
	bool signal_all;
	bool blocks_own_multicast;
};

int qp_new(struct device_context *context, const struct qp_parameters *parameters, struct qp **qp);
void qp_set_capacities(struct qp *qp, const struct ibv_qp_cap *cap);
int qp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
/* Most types answer whatever the mask and the state. */
int qp_check_query(const struct qp *qp, unsigned int mask);
int qp_query(struct qp *qp, struct ibv_qp_attr *attr);

void qp_state_attributes(const struct qp_state *state, struct ibv_qp_attr *attr);

/* Unless events is NULL, gives the count of events delivered. */
int qp_free(struct qp *qp, uint32_t *events);

/* One of this process's QPs, or NULL. The caller holds the kernel's mutex. */
struct qp *qp_find(const struct fabric_adapter *adapter, uint32_t number);

/* Counts another context's handle on an XRC target, if the domain has that QP. */
bool xrc_target_hold(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain);
void xrc_target_release(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain);
/* For the owner, which needs it no more. Returns whether other contexts still do. */
bool xrc_target_abandon(struct qp *qp);

/* Copies the state of an XRC target that some process of the host has. */
bool qp_peek_xrc_target(const struct fabric_adapter *adapter, uint32_t number,
			struct qp_state *copy);

/* For doorbells: the QP with its send lock held, or NULL with a finding. */
struct qp *qp_lock_by_number(const struct device_context *context, uint32_t number);

static inline void qp_unlock(struct qp *qp)
{
	send_unlock(qp->entry);
}

/* With the send lock held: carries out, or flushes, what has been posted to the send queue. */
void qp_run(struct qp *qp);
void qp_run_unchecked(struct qp *qp);

int group_attach(struct qp *qp, const union ibv_gid *gid, uint16_t lid);
int group_detach(struct qp *qp, const union ibv_gid *gid, uint16_t lid);
void group_detach_all(struct qp *qp);
