// SPDX-License-Identifier: MIT
/* The table of ids, their life cycle, and the slow clock that watches their peers and deadlines. */
#include "simulator/kernel/cm/id.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "simulator/kernel/cm/channel.h"
#include "simulator/kernel/cm/multicast.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/threads/thread.h"

#define TICK (100 * MILLISECOND)

enum {
	MAX_HANDLES = 65536
}; /* what librdmacm's own table holds */

static void tick(struct timer *timer);

pthread_mutex_t cm_mutex = PTHREAD_MUTEX_INITIALIZER;

static struct handles ids;
static uint16_t serial;
static struct timer ticker = { .expired = tick };
static bool ticking;

void cm_lock(void)
{
	signals_hold();
	pthread_mutex_lock(&cm_mutex);
}

void cm_unlock(void)
{
	pthread_mutex_unlock(&cm_mutex);
	signals_release();
}

static int grow_handles(struct handles *handles)
{
	const uint32_t size = handles->size ? 2 * handles->size : 16;
	void **objects;

	if (size > MAX_HANDLES)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "a process can have %u RDMA CM ids and as many multicast joins; "
				   "destroy those that are done",
				   MAX_HANDLES);
	objects = reallocarray(handles->objects, size, sizeof(*objects));
	if (!objects)
		return refuse_no_memory();
	memset(objects + handles->size, 0, (size - handles->size) * sizeof(*objects));
	handles->objects = objects;
	handles->size = size;
	return 0;
}

int handle_add(struct handles *handles, void *object)
{
	uint32_t number = handles->first_free;

	if (handles->used == handles->size && grow_handles(handles))
		return -ENOMEM;
	while (handles->objects[number])
		number++;
	handles->objects[number] = object;
	handles->first_free = number + 1;
	handles->used++;
	return number;
}

void handle_remove(struct handles *handles, uint32_t number)
{
	handles->objects[number] = NULL;
	if (number < handles->first_free)
		handles->first_free = number;
	if (!--handles->used) {
		free(handles->objects);
		*handles = (struct handles){ 0 };
	}
}

struct cm_id *id_create(uint16_t port_space, enum ibv_qp_type qp_type)
{
	struct cm_id *id = malloc(sizeof(*id));
	const int number = id ? handle_add(&ids, id) : refuse_no_memory();

	if (number < 0) {
		free(id);
		return NULL;
	}
	serial = serial % UINT16_MAX + 1;
	*id = (struct cm_id){ .number = number,
			      .name = (uint32_t)serial * MAX_HANDLES + number,
			      .record = -1,
			      .port_space = port_space,
			      .qp_type = qp_type,
			      .ack_timeout = -1 };
	TAILQ_INIT(&id->waiting);
	return id;
}

void id_destroy(struct cm_id *id)
{
	/* First, so that the port is free by the time the peer hears of this. */
	registry_remove(id);
	if (id->protocol)
		id->protocol->abandon(id);
	if (id->peer.link && id->peer.link->release)
		id->peer.link->release(id);
	multicast_leave_all(id);
	events_discard(id, NULL);
	handle_remove(&ids, id->number);
	free(id);
	if (!ids.used && ticking) {
		timer_stop(&ticker);
		ticking = false;
	}
}

struct cm_id *id_by_number(uint32_t number)
{
	return handle_object(&ids, number);
}

struct cm_id *id_by_name(uint32_t name)
{
	struct cm_id *id = id_by_number(name % MAX_HANDLES);

	return id && id->name == name ? id : NULL;
}

struct cm_id *id_from(uint32_t number)
{
	while (number < ids.size && !ids.objects[number])
		number++;
	return id_by_number(number);
}

static bool waits_on_peer(const struct cm_id *id)
{
	if (id->protocol == &sidr_protocol)
		return id->state == CM_REQUEST_SENT;
	return state_is_connecting(id->state) || id->state == CM_ESTABLISHED ||
	       id->state == CM_CLOSE_SENT;
}

static void keep_ticking(const struct cm_id *id)
{
	if (ticking || !(id->deadline || waits_on_peer(id)))
		return;
	ticking = true;
	timer_start(&ticker, TICK);
}

static void tick(struct timer *timer)
{
	const uint64_t now = clock_now();

	(void)timer;
	cm_lock();
	ticking = false;
	/* A process that was stopped must read its messages before it finds anybody late. */
	local_link_deliver();
	for (struct cm_id *id = id_from(0); id; id = id_from(id->number + 1)) {
		if (id->deadline && id->deadline <= now) {
			id->deadline = 0;
			id->protocol->receive(id, &(struct cm_message){ .type = MESSAGE_TIMEOUT });
		}
		if (waits_on_peer(id))
			peer_probe(id);
		keep_ticking(id);
	}
	cm_unlock();
}

void id_set_state(struct cm_id *id, enum cm_state state)
{
	id->state = state;
	id->deadline = 0;
	id->is_acknowledged = false;
	registry_update(id);
	keep_ticking(id);
}

void id_set_deadline(struct cm_id *id, uint64_t delay)
{
	id->deadline = clock_now() + delay;
	keep_ticking(id);
}

int id_refuse_state(const struct cm_id *id, const char *call, const char *need)
{
	return diag_refuse(EINVAL, RULE_CONNECTION, "%s on id %u, whose state is %s; %s", call,
			   id->number, cm_state_name(id->state), need);
}

uint32_t cm_random(void)
{
	uint32_t value = clock_now();

	(void)!getrandom(&value, sizeof(value), GRND_NONBLOCK);
	return value;
}

void ids_after_fork(void)
{
	abandon(ids.objects);
	ids = (struct handles){ 0 };
	ticker = (struct timer){ .expired = tick };
	ticking = false;
}
