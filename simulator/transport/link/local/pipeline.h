// SPDX-License-Identifier: MIT
/*
 * Requests that are left in flight on the local link, to spare system calls: those that are staged
 * for a polling receiver, and small writes that wait to go in one call. Both rest on the program's
 * polling soon. If it does not, a timer steps in, and the QP goes without a pipeline for a while.
 *
 * Unless another lock is named, callers hold the QP's send lock.
 */
#pragma once

#include "simulator/transport/link/local/local.h"
#include "simulator/transport/link/local/stage.h"

/* What it takes to complete a staged request. */
struct staged_request {
	uint32_t length;
	uint32_t data_end;
	uint32_t tag;
	uint8_t operation, opcode;
	bool signaled;
};

/* A process has a few, which are never freed, so a poll can look at one without a lock. */
struct pipeline {
	alignas(CACHE_LINE) struct qp_entry *_Atomic entry; /* NULL while it is free */
	atomic_uint polls_to_look;			    /* 0 while nothing is in flight */
	atomic_uint ack_seen;				    /* the entry's ack_heard */
	_Atomic uintptr_t poster;			    /* the thread that last posted */

	struct qp *qp;
	uint32_t done_at_tick, idle_ticks;
	bool was_waiting; /* at the last tick */
	bool is_held_up;  /* later requests wait, so qp_run() is due once these complete */

	/* Without a stage, the requests in flight are writes that have not been begun. */
	struct stage *stage;
	struct target target; /* its space is kept, so that the count outlives its owner */
	struct traffic *sent;
	uint32_t stage_index;
	uint32_t staged, acked; /* as the stage counts them */
	uint32_t data_head, data_tail;
	uint64_t waiting_since; /* of the first look that found no progress, or 0 */
	bool expects_answer;	/* which will bring the acknowledgement along */
	struct staged_request requests[STAGE_SLOTS];
};

/* pipeline.c: for the link's row, and for transport.c. */
bool pipeline_send(struct qp *qp, const struct send_request *request);
bool pipeline_settle(struct qp *qp);
void pipeline_close(struct qp *qp);
bool pipelines_poll(uint64_t cq_handle);
void pipelines_woken(void);
void pipelines_before_wait(void);
void pipelines_settle(void);
void pipelines_finish(void);

/* stage_send.c */
bool stage_open(struct pipeline *pipeline);
void stage_retire(struct pipeline *pipeline);

enum stage_result {
	STAGED,
	STAGE_FULL,
	STAGE_REFUSED, /* the full rules must look at it */
};

enum stage_result stage_request(struct pipeline *pipeline, const struct send_request *request,
				uint32_t length);

/* Each completes the requests that the receiver has placed, and returns true if there were any. */
bool stage_take_ack(struct pipeline *pipeline, uint32_t ack);
bool stage_look(struct pipeline *pipeline);

/* Leaves nothing in flight, unless it returns false because a stopped process is in the way. */
bool stage_withdraw(struct pipeline *pipeline);

/* write_batch.c */
enum {
	WRITE_BATCH = 32
};

/* Whether a write would cost a system call that others can share. */
bool write_can_wait(const struct qp *qp, const struct send_request *request, uint64_t length);

/* Carries out the writes in flight. Any that is in doubt is left, unsent, to the full rules. */
void writes_send(struct qp *qp);
