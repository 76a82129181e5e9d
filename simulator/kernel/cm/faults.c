// SPDX-License-Identifier: MIT
/*
 * A message that a fault delays or loses is kept by its receiver, which tries it again whenever
 * the sender would have repeated it. The ids' own deadlines do the rest.
 */
#include "simulator/kernel/cm/faults.h"

#include <stdlib.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/kernel.h"
#include "simulator/transport/faults.h"

#define IB_REPEAT (ANSWER_TIMEOUT / 16)
#define TCP_REPEAT (200 * MILLISECOND)

struct delayed {
	TAILQ_ENTRY(delayed) link;
	struct cm_peer sender;
	struct cm_message message;
	struct fabric_port *source, *destination;
	uint64_t sent, due;
};

static void expired(struct timer *timer);

static TAILQ_HEAD(, delayed) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct timer next_try = { .expired = expired };

static bool is_request(const struct cm_message *message)
{
	return message->type == MESSAGE_REQ || message->type == MESSAGE_SIDR_REQ ||
	       message->type == MESSAGE_MPA_REQUEST;
}

static bool share_connection(const struct delayed *a, const struct delayed *b)
{
	return a->sender.process == b->sender.process &&
	       ((a->message.from && a->message.from == b->message.from) ||
		(!is_request(&a->message) && a->message.to && a->message.to == b->message.to));
}

/* The first message of the same connection that is in the queue before this one, or NULL. */
static const struct delayed *predecessor(const struct delayed *item)
{
	const struct delayed *other = TAILQ_FIRST(&queue);

	while (other && other != item && !share_connection(other, item))
		other = TAILQ_NEXT(other, link);
	return other == item ? NULL : other;
}

static void find_ports(struct delayed *item)
{
	const struct cm_message *message = &item->message;
	const struct cm_id *id = message->to ? id_by_name(message->to) : NULL;
	const struct delayed *earlier = predecessor(item);

	if (is_request(message)) {
		item->source = fabric_port(message->request.source_port);
		item->destination = fabric_port(message->request.destination_port);
	} else if (id && id->port && id->peer_port) {
		item->source = fabric_port(port_index(id->peer_port));
		item->destination = fabric_port(port_index(id->port));
	} else if (earlier) {
		item->source = earlier->source;
		item->destination = earlier->destination;
	}
}

static void forget(struct delayed *item)
{
	TAILQ_REMOVE(&queue, item, link);
	free(item);
}

/* Returns true if the message has left the queue. */
static bool try_to_deliver(struct delayed *item, uint64_t now)
{
	const struct delayed copy = *item;

	if (!fault_loses_packet(item->source, item->destination)) {
		forget(item);
		cm_receive(&copy.sender, &copy.message);
		return true;
	}
	item->due = now + (item->source->link == LINK_IWARP ? TCP_REPEAT : IB_REPEAT);
	if (item->due - item->sent < ANSWER_TIMEOUT)
		return false;
	forget(item);
	return true;
}

static void run_queue(void)
{
	const uint64_t now = clock_now();
	uint64_t next = UINT64_MAX;

	for (struct delayed *item = TAILQ_FIRST(&queue); item;) {
		const bool is_first = !predecessor(item);

		if (is_first && item->due <= now && try_to_deliver(item, now)) {
			item = TAILQ_FIRST(&queue);
			next = UINT64_MAX;
			continue;
		}
		if (is_first && item->due < next)
			next = item->due;
		item = TAILQ_NEXT(item, link);
	}
	if (next != UINT64_MAX)
		timer_start(&next_try, next - now);
}

static void expired(struct timer *timer)
{
	(void)timer;
	cm_lock();
	run_queue();
	cm_unlock();
}

void cm_receive_past_faults(const struct cm_peer *sender, const struct cm_message *message)
{
	struct delayed wanted = { .sender = *sender, .message = *message }, *item;
	struct path_faults path;

	if (unlikely(faults_exist()))
		find_ports(&wanted);
	if (likely(!wanted.source || !wanted.destination)) {
		cm_receive(sender, message);
		return;
	}
	path_faults_find(&path, wanted.source, wanted.destination);
	/* A dead peer's kernel needs a path to say so. The next probe asks again. */
	if (message->type == MESSAGE_GONE) {
		if (wanted.source->up && wanted.destination->up && !path.partition &&
		    !predecessor(&wanted))
			cm_receive(sender, message);
		return;
	}
	item = malloc(sizeof(*item));
	if (!item) {
		refuse_no_memory();
		return;
	}
	*item = wanted;
	item->sent = clock_now();
	item->due = item->sent + path_delay(&path, 0);
	TAILQ_INSERT_TAIL(&queue, item, link);
	run_queue();
}

enum reject_reason cm_fault_rejects(const struct cm_peer *sender, const struct cm_message *message)
{
	const struct cm_request *request = &message->request;
	const struct fault *fault =
		fault_rejects_connection(fabric_port(request->source_port),
					 fabric_port(request->destination_port), sender->process);

	if (!fault)
		return 0;
	diag_report(RULE_FAULT, "the request from %s to %s is rejected, as %s asks",
		    ENDPOINT_TEXT(&request->source), ENDPOINT_TEXT(&request->destination),
		    fault->spec.text);
	return (enum reject_reason)fault->spec.reason;
}

int cm_fault_fails(const char *verb, const struct cm_id *id)
{
	if (!verb)
		return 0;
	return -fault_fails_verb(verb, kernel_host()->number,
				 id && id->port ? port_adapter(id->port) : NULL);
}

void cm_faults_attend(void)
{
	const unsigned int lost = adapters_lost ? atomic_exchange(&adapters_lost, 0) : 0;

	for (struct cm_id *id = lost ? id_from(0) : NULL; id; id = id_from(id->number + 1)) {
		if (id->port && (lost & 1U << id->port->adapter))
			event_raise(id, EVENT_DEVICE_REMOVAL, 0);
	}
}

void cm_faults_after_fork(void)
{
	TAILQ_INIT(&queue);
	next_try = (struct timer){ .expired = expired };
}
