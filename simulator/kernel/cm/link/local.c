// SPDX-License-Identifier: MIT
/* The link between the processes of a fabric: letters in the shared file, and a wake-up. */
#include <stdlib.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/cm/registry.h"
#include "simulator/kernel/cm/shared.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/service.h"

#define RETRY_DELAY (20 * MILLISECOND)

/* A letter that is not due yet, for which the shared file had no room, or that follows one. */
struct held_letter {
	STAILQ_ENTRY(held_letter) link;
	process_id addressee;
	uint64_t due;
	struct letter letter;
};

static void post_held(struct timer *timer);

static STAILQ_HEAD(, held_letter) held = STAILQ_HEAD_INITIALIZER(held);
static struct timer retry = { .expired = post_held };

static bool try_to_post(process_id addressee, const struct letter *letter)
{
	int index;

	/* Without an id, the process is exiting and can take no lock. */
	if (!process_self || !process_is_alive(addressee))
		return true;
	fabric_lock(&cm_shared->lock);
	index = shared_free_letter();
	if (index >= 0) {
		cm_shared->letters[index] = *letter;
		cm_shared->letter_keys[index] = make_key(addressee, ++cm_shared->letters_posted);
	}
	fabric_unlock(&cm_shared->lock);
	if (index >= 0)
		process_wake(addressee);
	return index >= 0;
}

static void post_held(struct timer *timer)
{
	struct held_letter *first;

	cm_lock();
	while ((first = STAILQ_FIRST(&held)) && first->due <= clock_now() &&
	       try_to_post(first->addressee, &first->letter)) {
		STAILQ_REMOVE_HEAD(&held, link);
		free(first);
	}
	if (first)
		timer_start(timer, RETRY_DELAY);
	cm_unlock();
}

static void post(process_id addressee, const struct cm_message *message, uint64_t due)
{
	const struct letter letter = { process_self, *message };
	struct held_letter *last;

	if (!due && STAILQ_EMPTY(&held) && try_to_post(addressee, &letter))
		return;
	last = malloc(sizeof(*last));
	if (!last) {
		refuse_no_memory();
		return;
	}
	*last = (struct held_letter){ .addressee = addressee, .due = due, .letter = letter };
	STAILQ_INSERT_TAIL(&held, last, link);
	timer_start(&retry, 0);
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
		try_to_post(process_self, &(struct letter){ peer->process,
							    { .type = MESSAGE_GONE, .to = name } });
}

const struct cm_link local_link = {
	.request = local_request,
	.send = local_send,
	.probe = local_probe,
};

static int compare_posting(const void *a, const void *b)
{
	const uint64_t first = cm_shared->letter_keys[*(const uint16_t *)a];
	const uint64_t second = cm_shared->letter_keys[*(const uint16_t *)b];

	return (int32_t)(first - second);
}

/* Returns how many letters to this process there are, and their indices if there is an array. */
static uint32_t find_letters(uint16_t *indices)
{
	const uint32_t end = cm_shared->letter_pool.count;
	uint32_t count = 0;

	for (uint32_t i = 0; i < end; i++) {
		if (key_owner(cm_shared->letter_keys[i]) != process_self)
			continue;
		if (indices)
			indices[count] = i;
		count++;
	}
	return count;
}

void local_link_deliver(void)
{
	static uint16_t indices[MAX_LETTERS];
	uint32_t count;

	if (!cm_shared || !process_self || !find_letters(NULL))
		return;
	/* Under the lock, the search cannot pass a sender's first letter and find its second. */
	fabric_lock(&cm_shared->lock);
	count = find_letters(indices);
	fabric_unlock(&cm_shared->lock);
	qsort(indices, count, sizeof(*indices), compare_posting);
	for (uint32_t i = 0; i < count; i++) {
		const struct letter letter = cm_shared->letters[indices[i]];

		cm_shared->letter_keys[indices[i]] = 0;
		cm_receive_past_faults(
			&(struct cm_peer){ .link = &local_link, .process = letter.sender },
			&letter.message);
	}
}

void local_link_after_fork(void)
{
	cm_faults_after_fork();
	STAILQ_INIT(&held);
	retry = (struct timer){ .expired = post_held };
}

void cm_woken(void)
{
	cm_lock();
	cm_faults_attend();
	local_link_deliver();
	cm_unlock();
}
