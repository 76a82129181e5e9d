// SPDX-License-Identifier: MIT
/*
 * Begins and ends faults. There is no daemon, so whoever notices that something is due does it for
 * all: each process keeps a timer for the next change, and those that only look catch up first.
 */
#include "simulator/faults/faults.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/process.h"
#include "simulator/runtime/service.h"

#define NEVER UINT64_MAX

enum {
	/* A handle holds the serial number above the entry's index, and is an int. */
	LAST_SERIAL = INT32_MAX / MAX_FAULTS,
};

/* What has ended stays to be looked at, until its room is needed. */
static struct fault *find_room(void)
{
	struct fault_table *table = &fabric->faults;
	struct fault *oldest = NULL;

	FOR_EACH_FAULT(fault) {
		if (fault->state == FAULT_FREE)
			return fault;
		if (fault->state == FAULT_ENDED && (!oldest || fault->added < oldest->added))
			oldest = fault;
	}
	return table->count < MAX_FAULTS ? &table->entries[table->count++] : oldest;
}

struct fault *fault_add(const struct fault_spec *spec, const struct fault_origin *origin,
			char error[static FAULT_ERROR_MAX])
{
	struct fault_table *table = &fabric->faults;
	struct fault *fault = find_room();
	uint64_t identity = 0;

	if (!fault) {
		snprintf(
			error, FAULT_ERROR_MAX,
			"no room for %s, as a fabric holds %d faults; end some with `softhca fault "
			"clear`",
			spec->text, MAX_FAULTS);
		return NULL;
	}
	for (const char *letter = spec->text; *letter; letter++)
		identity = fault_mix(identity, *letter);
	table->next_due = FAULTS_UNSETTLED;
	table->last_serial = table->last_serial % LAST_SERIAL + 1;
	fault->state = FAULT_FREE;
	*fault = (struct fault){ .accounted = !spec->probability,
				 .host = spec->host ?: origin->host,
				 .owner = origin->owner,
				 .serial = table->last_serial,
				 .seed = origin->seed,
				 .identity = identity,
				 .added = origin->time,
				 .spec = *spec };
	fault->state = FAULT_WAITING;
	return fault;
}

/* A bit for each port of the fault's host. */
static unsigned int covered_ports(const struct fault *fault)
{
	unsigned int ports = 0;

	for (unsigned int k = 0; k < HOST_MAX_PORTS; k++) {
		if (fault_covers_port(fault, fabric_port(fault->host * HOST_MAX_PORTS + k)))
			ports |= 1U << k;
	}
	return ports;
}

static bool has_open_adapter(const struct fault *fault)
{
	const struct fabric_host *host = fabric_host(fault->host);

	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		const struct fabric_process *process = &fabric->processes[slot];

		if (process->host != fault->host || !process_is_running(process))
			continue;
		for (unsigned int i = 0; i < host->adapter_count; i++) {
			if ((process->subject.adapters & 1U << i) &&
			    fault_covers_adapter(fault, &host->adapters[i]))
				return true;
		}
	}
	return false;
}

/* When the fault next begins or ends, if nothing else has to happen first. */
static uint64_t due_time(const struct fault *fault)
{
	const struct fault_spec *spec = &fault->spec;

	if (fault->state == FAULT_ACTIVE && spec->duration)
		return fault->begun + spec->duration;
	if (fault->state != FAULT_WAITING || !fabric_host(fault->host) ||
	    (fault_awaits_messages(fault) && fault->occasions < spec->nth) ||
	    (spec->kind == FAULT_DEVICE_FATAL && !has_open_adapter(fault)))
		return NEVER;
	return fault->added + spec->after;
}

static void restore_links(struct fault *link_up)
{
	const unsigned int ports = covered_ports(link_up);

	FOR_EACH_FAULT(fault) {
		if (fault->host != link_up->host || !(fault_is_active(fault, FAULT_LINK_DOWN) ||
						      fault_is_active(fault, FAULT_PARTITION)))
			continue;
		if (covered_ports(fault) & ports)
			fault_fire(link_up);
		fault->healed |= ports;
		if (!covered_ports(fault))
			fault->state = FAULT_ENDED;
	}
}

static void clear(struct fault *order)
{
	FOR_EACH_FAULT(fault) {
		if (fault != order && fault->host == order->host &&
		    (fault->state == FAULT_WAITING || fault->state == FAULT_ACTIVE) &&
		    (order->spec.cleared_kinds & FAULT_BIT(fault->spec.kind))) {
			fault->state = FAULT_ENDED;
			fault_fire(order);
		}
	}
}

static void change_lids(struct fault *fault)
{
	for (unsigned int k = 0; k < HOST_MAX_PORTS; k++) {
		struct fabric_port *port = fabric_port(fault->host * HOST_MAX_PORTS + k);

		if (!fault_covers_port(fault, port) || port->link != LINK_INFINIBAND)
			continue;
		port->lid = (port->lid + LID_PERIOD) % MULTICAST_LID_BASE;
		fault_fire(fault);
	}
}

static void fail_adapters(struct fault *fault)
{
	struct fabric_host *host = fabric_host(fault->host);

	for (unsigned int i = 0; i < host->adapter_count; i++) {
		if (fault_covers_adapter(fault, &host->adapters[i])) {
			host->adapters[i].resets++;
			fault_fire(fault);
		}
	}
}

static bool is_lasting(const struct fault_spec *spec)
{
	return !spec->duration && !spec->nth && !spec->count;
}

/* A new rate, time or size takes the place of the old. Two runs do not undo each other's. */
static void replace_earlier(const struct fault *new)
{
	FOR_EACH_FAULT(old) {
		if (fault_is_active(old, new->spec.kind) && is_lasting(&old->spec) &&
		    is_lasting(&new->spec) && (!new->owner || new->owner == old->owner) &&
		    old->host == new->host &&
		    old->spec.peer == new->spec.peer &&covered_ports(old) == covered_ports(new))
			old->state = FAULT_ENDED;
	}
}

static enum fault_state begin(struct fault *fault)
{
	switch (fault->spec.kind) {
	case FAULT_LINK_UP:
		restore_links(fault);
		fault->accounted = true;
		return FAULT_ENDED;
	case FAULT_CLEAR:
		clear(fault);
		fault->accounted = true;
		return FAULT_ENDED;
	case FAULT_LID_CHANGE:
		change_lids(fault);
		return FAULT_ENDED;
	case FAULT_DEVICE_FATAL:
		fail_adapters(fault);
		return FAULT_ENDED;
	case FAULT_LINK_DOWN:
		if (covered_ports(fault))
			fault_fire(fault);
		return FAULT_ACTIVE;
	case FAULT_DROP:
	case FAULT_DELAY:
	case FAULT_RATE:
	case FAULT_MEMLOCK:
		replace_earlier(fault);
		return FAULT_ACTIVE;
	default:
		return FAULT_ACTIVE;
	}
}

static bool is_cut(const struct fabric_port *port)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_LINK_DOWN) && fault_covers_port(fault, port))
			return true;
	}
	return false;
}

static void update_ports(unsigned int host)
{
	struct fabric_port *port;

	for (unsigned int k = 0;
	     k < HOST_MAX_PORTS && (port = fabric_port(host * HOST_MAX_PORTS + k)); k++) {
		const bool up = !is_cut(port);

		if (port->up && !up)
			port_count(port, PORT_LINK_DOWNED);
		port->up = up;
	}
}

/* Makes the earliest change if it is due, and otherwise returns its time. */
static uint64_t step(uint64_t now)
{
	struct fault *next = NULL;
	uint64_t due = NEVER;

	FOR_EACH_FAULT(fault) {
		const uint64_t time = due_time(fault);

		if (time < due || (next && time == due && fault->serial < next->serial)) {
			next = fault;
			due = time;
		}
	}
	if (!next || due > now)
		return due;
	if (next->state == FAULT_WAITING) {
		next->begun = fault_awaits_messages(next) ? now : due;
		next->state = begin(next);
	} else {
		next->state = FAULT_ENDED;
	}
	update_ports(next->host);
	return 0;
}

static bool needs_each_message(const struct fault *fault)
{
	const unsigned int kinds = FAULT_BIT(FAULT_DROP) | FAULT_BIT(FAULT_DELAY) |
				   FAULT_BIT(FAULT_RATE) | FAULT_BIT(FAULT_PARTITION) |
				   FAULT_BIT(FAULT_WC_ERROR);

	if (fault->state == FAULT_WAITING)
		return fault_awaits_messages(fault);
	return fault->state == FAULT_ACTIVE && (kinds & FAULT_BIT(fault->spec.kind)) &&
	       fault->spec.probability > 0;
}

static void announce(void)
{
	bool on_path = false, counts_requests = false;

	for (unsigned int host = 1; host <= FABRIC_MAX_HOSTS; host++)
		update_ports(host);
	FOR_EACH_FAULT(fault) {
		if (!needs_each_message(fault))
			continue;
		on_path = true;
		counts_requests |=
			fault->state == FAULT_WAITING || fault->spec.kind == FAULT_WC_ERROR;
	}
	fabric->faults.counts_requests = counts_requests;
	fabric->faults.on_path = on_path;
	fabric->port_changes++;
	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		if (process_is_running(&fabric->processes[slot]))
			process_wake(fabric->processes[slot].id);
	}
}

void faults_settle(void)
{
	const uint64_t now = clock_now(),
		       was_due = atomic_exchange(&fabric->faults.next_due, FAULTS_UNSETTLED);
	const int saved_errno = errno;
	bool changed = was_due == FAULTS_UNSETTLED;
	uint64_t due;

	FOR_EACH_FAULT(fault) {
		if (fault->state != FAULT_FREE && fault->owner && kill(fault->owner, 0) &&
		    errno == ESRCH) {
			fault->state = FAULT_FREE;
			changed = true;
		}
	}
	while (!(due = step(now)))
		changed = true;
	if (due == NEVER)
		due = 0;
	if (changed || due != was_due)
		announce();
	/* Until this store, those who have been woken wait for the mutex. */
	fabric->faults.next_due = due;
	errno = saved_errno;
}

void faults_settle_now(void)
{
	if (!fabric->faults.count)
		return;
	fabric_lock_mutex();
	faults_settle();
	fabric_unlock_mutex();
}

void faults_catch_up(void)
{
	const uint64_t due = fabric->faults.next_due;

	if (due && due <= clock_now())
		faults_settle_now();
}
