// SPDX-License-Identifier: MIT
/* The link between the processes of a fabric: messages in the shared pool, and a wake-up. */
#include <stdlib.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/kernel/cm/registry/shared.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/service.h"

#define RETRY_DELAY (20 * MILLISECOND)

/*
 * A stopped process reads nothing, so what may wait for one addressee is limited. Half of the pool
 * is there for bursts, and the other half gives every process a few entries whatever the rest do.
 */
enum {
	COMMON_MESSAGES = MAX_MESSAGES / 2,
	ASSURED_MESSAGES = (MAX_MESSAGES - COMMON_MESSAGES) / FABRIC_MAX_PROCESSES,
	MOST_UNREAD = 2048,
	KEY_POSTED = 1,
};
static_assert(ASSURED_MESSAGES > 0 && MAX_MESSAGES <= UINT16_MAX + 1, "the pool's size suits");

/* A message that is not due yet, for which its addressee had no room, or that follows one. */
struct held_message {
	STAILQ_ENTRY(held_message) link;
	uint64_t due;
	struct cm_message message;
};

/* Each addressee has its own, so that one who is stopped delays no other. */
struct send_queue {
	LIST_ENTRY(send_queue) link;
	process_id addressee;
	STAILQ_HEAD(, held_message) held;
};

static void post_held(struct timer *timer);

static LIST_HEAD(, send_queue) queues;
static struct timer retry = { .expired = post_held };

static bool has_room(process_id addressee)
{
	uint32_t taken = 0, unread = 0;
	const _Atomic uint64_t *place;

	for (uint32_t i = 0; (place = message_key(i)); i++) {
		const uint64_t key = *place;

		taken += key_is_taken(key);
		unread += key_owner(key) == addressee;
	}
	return unread < ASSURED_MESSAGES || (unread < MOST_UNREAD && taken < COMMON_MESSAGES);
}

static bool try_to_post(process_id sender, process_id addressee, const struct cm_message *message)
{
	int index;

	/* Without an id, the process is exiting and can own no entry. */
	if (!process_self || !process_is_alive(addressee))
		return true;
	index = has_room(addressee) ? message_claim() : -ENOSPC;
	if (index < 0)
		return false;
	*message_at(index) =
		(struct posted_message){ ++cm_shared->last_sequence, sender, *message };
	*message_key(index) = make_key(addressee, KEY_POSTED);
	process_wake(addressee);
	return true;
}

static void post_held(struct timer *timer)
{
	cm_lock();
	for (struct send_queue *queue = LIST_FIRST(&queues), *next; queue; queue = next) {
		struct held_message *first;

		next = LIST_NEXT(queue, link);
		while ((first = STAILQ_FIRST(&queue->held)) && first->due <= clock_now() &&
		       try_to_post(process_self, queue->addressee, &first->message)) {
			STAILQ_REMOVE_HEAD(&queue->held, link);
			free(first);
		}
		if (!first) {
			LIST_REMOVE(queue, link);
			free(queue);
		}
	}
	if (!LIST_EMPTY(&queues))
		timer_start(timer, RETRY_DELAY);
	cm_unlock();
}

static struct send_queue *queue_for(process_id addressee)
{
	struct send_queue *queue = LIST_FIRST(&queues);

	while (queue && queue->addressee != addressee)
		queue = LIST_NEXT(queue, link);
	return queue;
}

static struct send_queue *queue_create(process_id addressee)
{
	struct send_queue *queue = malloc(sizeof(*queue));

	if (!queue)
		return NULL;
	queue->addressee = addressee;
	STAILQ_INIT(&queue->held);
	LIST_INSERT_HEAD(&queues, queue, link);
	return queue;
}

static void post(process_id addressee, const struct cm_message *message, uint64_t due)
{
	struct send_queue *queue = queue_for(addressee);
	struct held_message *last;

	if (!due && !queue && try_to_post(process_self, addressee, message))
		return;
	queue = queue ?: queue_create(addressee);
	timer_start(&retry, 0);
	last = queue ? malloc(sizeof(*last)) : NULL;
	if (!last) {
		refuse_no_memory();
		return;
	}
	*last = (struct held_message){ .due = due, .message = *message };
	STAILQ_INSERT_TAIL(&queue->held, last, link);
}

static void local_request(struct cm_peer *peer, const struct cm_message *message)
{
	struct listener_address listener;
	const enum reject_reason reason = registry_find_listener(&message->request, &listener);
	const uint64_t grace = grace_period(GRACE_LISTEN);
	struct cm_message addressed = *message;

	/* With nobody to answer for the other host, this process does. */
	peer->process = reason ? process_self : listener.process;
	/* TCP refuses a connection before anything is said on it. */
	if (!reason || message->type != MESSAGE_MPA_REQUEST)
		cm_capture(peer->process, message);
	if (reason) {
		addressed = cm_refusal(message, reason);
		cm_capture(peer->process, &addressed);
	} else {
		addressed.to = listener.name;
	}
	post(peer->process, &addressed, listener.only_bound ? clock_now() + grace : 0);
}

static void local_send(const struct cm_peer *peer, const struct cm_message *message)
{
	cm_capture(peer->process, message);
	post(peer->process, message, 0);
}

static void local_probe(const struct cm_peer *peer, uint32_t name)
{
	/* If there is no room, the next probe tries again. */
	if (!process_is_alive(peer->process))
		try_to_post(peer->process, process_self,
			    &(struct cm_message){ .type = MESSAGE_GONE, .to = name });
}

static bool local_is_unread(const struct cm_peer *peer, uint32_t name)
{
	const uint64_t theirs = make_key(peer->process, KEY_POSTED);
	const _Atomic uint64_t *key;

	for (uint32_t i = 0; (key = message_key(i)); i++) {
		if (*key == theirs && message_at(i)->sender == process_self &&
		    message_at(i)->message.from == name)
			return true;
	}
	return false;
}

const struct cm_link local_link = {
	.request = local_request,
	.send = local_send,
	.probe = local_probe,
	.is_unread = local_is_unread,
};

static int compare_sequences(const void *a, const void *b)
{
	const uint64_t first = message_at(*(const uint16_t *)a)->sequence;
	const uint64_t second = message_at(*(const uint16_t *)b)->sequence;

	return (first > second) - (first < second);
}

/*
 * The search could pass the place of a sender's next message and then find the one after it. So it
 * takes only those that were numbered before it began: all that their senders posted earlier is in
 * place by then. The sender of a later one wakes us again.
 */
static uint32_t find_messages(uint16_t indices[MAX_MESSAGES])
{
	const uint64_t last = cm_shared->last_sequence, ours = make_key(process_self, KEY_POSTED);
	const _Atomic uint64_t *key;
	uint32_t count = 0;

	for (uint32_t i = 0; (key = message_key(i)); i++) {
		if (*key == ours && message_at(i)->sequence <= last)
			indices[count++] = i;
	}
	qsort(indices, count, sizeof(*indices), compare_sequences);
	return count;
}

void local_link_deliver(void)
{
	static uint16_t indices[MAX_MESSAGES];
	const uint32_t count = cm_shared && process_self ? find_messages(indices) : 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct posted_message posted = *message_at(indices[i]);

		*message_key(indices[i]) = 0;
		cm_receive_past_faults(
			&(struct cm_peer){ .link = &local_link, .process = posted.sender },
			&posted.message);
	}
}

void local_link_after_fork(void)
{
	cm_faults_after_fork();
	abandon(LIST_FIRST(&queues));
	LIST_INIT(&queues);
	retry = (struct timer){ .expired = post_held };
}

void cm_woken(void)
{
	cm_lock();
	cm_faults_attend();
	local_link_deliver();
	cm_unlock();
}
