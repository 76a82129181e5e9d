// SPDX-License-Identifier: MIT
/* What the checks share. Where a function takes a QP, its send lock is held. */
#pragma once

#include <time.h>

#include "simulator/observe/check/check.h"
#include "simulator/observe/report/budget.h"
#include "simulator/transport/objects/private.h"

/* Good to a few milliseconds, and far cheaper than clock_now(). */
static inline uint64_t coarse_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/*
 * A queue is charged more for each request than looking at it takes. It is looked at until it owes
 * the credit, and then not until that is paid off. A tight loop so spends most of its time unseen.
 */
#define LOOK_CREDIT (10 * MILLISECOND)

static inline uint64_t look_charge(uint64_t bytes)
{
	return 10 * MICROSECOND + bytes / 4;
}

static inline bool ranges_overlap(uint64_t start, uint64_t length, uint64_t other,
				  uint64_t other_length)
{
	return length && other_length && (start - other < other_length || other - start < length);
}

/* Whether requests that were not counted may have written to this process since then. */
static inline bool had_uncounted_writes(uint64_t since)
{
	return tables_of(own_space)->uncounted_until > since;
}

/* digest.c */

/* Of a list's first bytes, without the inline ones. Returns false if it has none, or a bad one. */
bool digest_list(struct space *space, uint32_t pd, const struct buffer_list *list, uint64_t most,
		 uint64_t *digest);

/* hold.c */

/* A QP's place among those whose requests wait. Guarded by its send lock and the list's mutex. */
struct hold {
	struct qp *qp;
	TAILQ_ENTRY(hold) link;
	uint64_t since;	     /* 0 unless it is in the list */
	uint64_t not_before; /* for a poll to end it; 0 for any time */
	uint32_t polls;	     /* that it has yet to sit out */
	enum release {
		RELEASE_NONE,
		RELEASE_BY_POLL,
		RELEASE_FOR_GOOD,
	} release; /* why the QP is being run just now */
};

/* Returns false if holds have been costing too much time. */
bool hold_begin(struct hold *hold, uint64_t now);
/* While a poll is releasing it: the QP is to wait once more. */
void hold_again(struct hold *hold);
void hold_end(struct hold *hold);
void holds_finish(void);

/* order.c */

enum {
	REMEMBERED_FETCHES = 16
};

/* What is known of a QP's requests together, and what has been said of them. */
struct order {
	uint32_t fetches[REMEMBERED_FETCHES]; /* the numbers of the latest reads and atomics */
	uint32_t fetch_count;		      /* since the last fence */
	bool knows_peer;
	uint8_t peer_depth, peer_mtu;
	bool said_depth, said_mtu, said_inline, said_sges;
};

/* Each request comes here once, when it has just been posted. */
void order_note(struct order *order, const struct qp *qp, uint32_t number,
		const struct send_request *request);

/* check_send.c; objects.h describes those of struct transport_observer, here and below. */
void check_run(struct qp *qp);
struct diag_origin check_send_origin(const struct qp *qp);
void check_forget_sends(struct qp *qp);
/* NULL before the QP's first request. */
struct hold *check_hold_of(const struct qp *qp);
/* The adapter is about to put a response in this process's memory. */
void check_response_comes(const struct qp *qp);

/* check_memory.c: whether a list's regions still stand for the memory that was registered. */
void check_local_memory(const struct qp *qp, const struct dma_list *list, bool is_filled);
void check_target_memory(const struct target *target, const struct dma_list *list);
/* The program has run since this thread's last request, and may have changed its mappings. */
void check_memory_after_pause(void);

/* check_receive.c */
bool check_receive(const struct target *target, const struct receive_request *receive,
		   uint64_t reach, struct reply *reply);

/* The owner's hold on an entry of the table of watched receives. */
struct receive_watch {
	struct watched_receive *entry; /* NULL if there is none */
	uint64_t ticket;
	uint64_t since, one_sided_writes;
};

/* Returns the bytes that it has read. The caller lets no two of these run at once. */
uint64_t receive_watch_begin(struct receive_watch *watch, const struct buffer_list *list,
			     uint64_t now);
/* Returns true if the message found the buffer changed, and not by a peer's write or atomic. */
bool receive_watch_end(struct receive_watch *watch);

/* loans.c */
void loans_finish(void);

/* poison.c: in a strict run, has memcheck or AddressSanitizer object to a look at a buffer. */

struct poison {
	bool is_on;
	uint8_t *validity; /* what memcheck knew of the bytes before */
};

/* Comes first, with no lock held. */
void poison_start(void);
bool poison_is_possible(void);
void poison_begin(struct poison *poison, const struct region *region, uint64_t address,
		  uint32_t length);
void poison_end(struct poison *poison, uint64_t address, uint32_t length);
