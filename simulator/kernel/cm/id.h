// SPDX-License-Identifier: MIT
/*
 * Ids, the endpoints of the CM. They live in their process alone, and all that is declared here
 * needs cm_mutex.
 */
#pragma once

#include <errno.h>
#include <sys/queue.h>

#include "simulator/kernel/cm/link.h"

/* Guards all of this process's CM. Taken before any lock of the fabric or the transport. */
extern pthread_mutex_t cm_mutex;

/* Its holder takes no signal, so a handler cannot fork() or exit() in the middle of a change. */
void cm_lock(void);
void cm_unlock(void);

enum cm_state {
	CM_IDLE,
	CM_BOUND,
	CM_ADDRESS_RESOLVED,
	CM_ROUTE_RESOLVED,
	CM_LISTENING,
	CM_REQUEST_SENT,
	CM_REQUEST_RECEIVED,
	CM_REPLY_SENT,
	CM_REPLY_RECEIVED,
	CM_ESTABLISHED,
	CM_CLOSE_SENT,
	CM_CLOSE_RECEIVED,
	CM_TIMEWAIT,
	CM_CLOSED,
	CM_STATES
};

static inline bool state_is_connecting(enum cm_state state)
{
	return state == CM_REQUEST_SENT || state == CM_REQUEST_RECEIVED || state == CM_REPLY_SENT ||
	       state == CM_REPLY_RECEIVED;
}

/* Nothing more can come from the peer. */
static inline bool state_is_ended(enum cm_state state)
{
	return state == CM_CLOSE_RECEIVED || state == CM_TIMEWAIT || state == CM_CLOSED;
}

/* Either end has rejected, withdrawn or begun to close. */
static inline bool state_is_past_established(enum cm_state state)
{
	return state == CM_CLOSE_SENT || state_is_ended(state);
}

TAILQ_HEAD(event_queue, cm_event);

struct cm_id {
	uint32_t number; /* by which the program knows it */
	uint32_t name;	 /* by which its peer knows it: the number, under a serial number */
	uint64_t uid;
	struct cm_channel *channel; /* NULL until the program has fetched the id's request */
	uint32_t events_queued;
	uint32_t events_reported;
	uint32_t last_reported; /* enum cm_event_type */
	pthread_t last_fetcher;
	enum cm_state state;
	uint64_t deadline; /* of the state, or 0 */
	int record;	   /* in the shared pool, or -1 */

	uint16_t port_space;
	enum ibv_qp_type qp_type;
	bool reusable;
	bool one_family;
	bool one_family_chosen;
	uint8_t type_of_service;
	int ack_timeout; /* -1 for the path's */

	union endpoint source;
	union endpoint destination;
	const struct fabric_port *port;
	const struct fabric_port *peer_port; /* NULL for a group, or a peer outside the fabric */
	bool has_path;
	struct ib_user_path_rec path;
	LIST_HEAD(, cm_group) groups;

	/* A listener's: requests wait here while the channel has as many as the backlog allows. */
	uint32_t backlog_left;
	struct event_queue waiting;

	/* A connection's */
	const struct cm_protocol *protocol;
	struct cm_peer peer;
	uint32_t peer_name;
	bool active;
	bool beyond_backlog;
	bool is_acknowledged; /* the message that it sent in this state */
	bool close_when_connected;
	/* iWARP, once the peer has closed: the CQEs before that, and whether they have been polled
	 */
	uint32_t last_completion;
	bool has_caught_up;
	bool was_reset;
	struct qp_offer ours;
	struct qp_offer theirs;
};

/* Numbers from 0 for the program to name objects by. The lowest free one is used first. */
struct handles {
	void **objects;
	uint32_t size;
	uint32_t used;
	uint32_t first_free; /* no lower one is free */
};

/* Returns the number, or -ENOMEM with a finding. */
int handle_add(struct handles *handles, void *object);
void handle_remove(struct handles *handles, uint32_t number);

static inline void *handle_object(const struct handles *handles, uint32_t number)
{
	return number < handles->size ? handles->objects[number] : NULL;
}

/* Returns NULL, with a finding, if there is no room. */
struct cm_id *id_create(uint16_t port_space, enum ibv_qp_type qp_type);

/* Tells the peer, and discards the id's events and groups. */
void id_destroy(struct cm_id *id);

/* Each returns NULL if there is none. */
struct cm_id *id_by_number(uint32_t number);
struct cm_id *id_by_name(uint32_t name);

/* The first id with this number or a higher one, or NULL. */
struct cm_id *id_from(uint32_t number);

/* Also publishes the id's addresses and QP numbers, and clears its deadline. */
void id_set_state(struct cm_id *id, enum cm_state state);

/* The id gets MESSAGE_TIMEOUT if it is still in its state after this long. */
void id_set_deadline(struct cm_id *id, uint64_t delay);

const char *cm_state_name(enum cm_state state);

/* Refuses the call with EINVAL, and says what the id is doing and what the call needs. */
int id_refuse_state(const struct cm_id *id, const char *call, const char *need);

static inline bool id_is_iwarp(const struct cm_id *id)
{
	return id->port->link == LINK_IWARP;
}

static inline int refuse_no_memory(void)
{
	return diag_refuse(ENOMEM, RULE_SETUP,
			   "the RDMA CM has no memory; raise the process's memory limit");
}

uint32_t cm_random(void);

void ids_after_fork(void);
