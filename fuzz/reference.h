// SPDX-License-Identifier: MIT
// What the verbs contract says of two connected RC or UC QPs without retries, in the simplest
// terms: every request runs to its end as it is posted.
#pragma once

#include "fuzz/rig.h"

enum {
	MAX_PENDING = 256
};

struct expected {
	struct ibv_wc wc;
	uint32_t frees; /* the queue's slots that polling this gives back */
};

struct expected_cq {
	struct expected entries[MAX_PENDING];
	uint32_t written, polled;
	uint32_t outstanding; /* requests that hold a slot of the queue */

	enum {
		ARMED_NOT,
		ARMED_SOLICITED,
		ARMED_ANY
	} arming;
	uint32_t events_allowed;    /* one for each arming, less those that the caller has seen */
	bool event_due, event_seen; /* since it was armed last */
};

struct reference {
	const struct side *side;
	struct reference *peer;
	bool failed;
	bool sends_failed; /* in SQE, where a UC QP still receives */
	uint8_t memory[REGION_SIZE];
	struct ibv_sge
		undefined[MAX_SGES]; /* parts of it that the caller takes from the real one */
	int undefined_count;
	struct expected_cq cqs[2]; /* send, receive */
	uint32_t unsignaled;	   /* since the last send completion */

	struct receive {
		uint64_t id;
		int count;
		struct ibv_sge sges[MAX_SGES];
	} receives[MAX_PENDING];
	uint32_t receives_posted, receives_taken;
};

/* These two return 0 or ENOMEM. A send's key is wrong if it differs from the region's. */
int reference_send(struct reference *own, const struct ibv_send_wr *wr);
int reference_receive(struct reference *own, const struct ibv_recv_wr *wr);

void reference_arm(struct reference *own, unsigned int cq, bool solicited_only);
void reference_fail(struct reference *own);
void reference_reset(struct reference *own);

/* Takes the CQ's oldest completion. */
struct ibv_wc reference_poll(struct reference *own, unsigned int cq);
