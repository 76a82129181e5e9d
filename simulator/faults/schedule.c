// SPDX-License-Identifier: MIT
/*
 * Begins and ends faults. There is no daemon, so whoever notices that something is due does it for
 * all: each process keeps a timer for the next change, and those that only look catch up first.
 *
 * Several may do so at once. The one that changes a fault's state carries out its single effects.
 * Whether a link is up follows from the table, and so anybody can put that right.
 */
#include <errno.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/process.h"
#include "simulator/faults/internal.h"
#include "simulator/runtime/service.h"

#define NEVER UINT64_MAX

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
		const struct fabric_process *process = fabric_process_at(slot);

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
static uint64_t due_time(const struct fault *fault, enum fault_state state)
{
	const struct fault_spec *spec = &fault->spec;

	if (state == FAULT_ACTIVE && spec->duration)
		return fault->begun + spec->duration;
	if (state != FAULT_WAITING || !fabric_host(fault->host) ||
	    (fault_awaits_messages(fault) && fault->occasions < spec->nth) ||
	    (spec->kind == FAULT_DEVICE_FATAL && !has_open_adapter(fault)))
		return NEVER;
	return fault->added + spec->after;
}

static void end(struct fault *fault)
{
	for (fault_tag tag = fault->tag; fault_is_pending(fault); tag = fault->tag) {
		if (fault_move(fault, tag, FAULT_ENDED))
			break;
	}
}

static void restore_links(struct fault *link_up)
{
	const unsigned int ports = covered_ports(link_up);

	FOR_EACH_FAULT(fault) {
		if (fault->host != link_up->host || fault->begun > link_up->begun ||
		    !(fault_is_active(fault, FAULT_LINK_DOWN) ||
		      fault_is_active(fault, FAULT_PARTITION)))
			continue;
		if (covered_ports(fault) & ports)
			fault_fire(link_up);
		fault->healed |= ports;
		if (!covered_ports(fault))
			end(fault);
	}
}

static void clear(struct fault *order)
{
	FOR_EACH_FAULT(fault) {
		if (fault != order && fault->host == order->host && fault_is_pending(fault) &&
		    fault->added <= order->begun &&
		    (order->spec.cleared_kinds & FAULT_BIT(fault->spec.kind))) {
			end(fault);
			fault_fire(order);
		}
	}
}

static void change_lids(struct fault *fault)
{
	for (unsigned int k = 0; k < HOST_MAX_PORTS; k++) {
		struct fabric_port *port = fabric_port(fault->host * HOST_MAX_PORTS + k);
		uint16_t lid;

		if (!fault_covers_port(fault, port) || port->link != LINK_INFINIBAND)
			continue;
		do
			lid = port->lid;
		while (!atomic_compare_exchange_weak(&port->lid, &lid,
						     (lid + LID_PERIOD) % MULTICAST_LID_BASE));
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
static void replace_earlier(const struct fault *newer)
{
	FOR_EACH_FAULT(old) {
		if (old != newer && old->begun <= newer->begun &&
		    fault_is_active(old, newer->spec.kind) && is_lasting(&old->spec) &&
		    is_lasting(&newer->spec) && (!newer->owner || newer->owner == old->owner) &&
		    old->host == newer->host && old->spec.peer == newer->spec.peer &&
		    covered_ports(old) == covered_ports(newer))
			end(old);
	}
}

static void begin(struct fault *fault, fault_tag tag, uint64_t time)
{
	const unsigned int momentary = FAULT_BIT(FAULT_LINK_UP) | FAULT_BIT(FAULT_CLEAR) |
				       FAULT_BIT(FAULT_LID_CHANGE) | FAULT_BIT(FAULT_DEVICE_FATAL);

	fault->begun = time;
	if (!fault_move(fault, tag,
			momentary & FAULT_BIT(fault->spec.kind) ? FAULT_ENDED : FAULT_ACTIVE))
		return;
	switch (fault->spec.kind) {
	case FAULT_LINK_UP:
		fault->accounted = true;
		restore_links(fault);
		break;
	case FAULT_CLEAR:
		fault->accounted = true;
		clear(fault);
		break;
	case FAULT_LID_CHANGE:
		change_lids(fault);
		break;
	case FAULT_DEVICE_FATAL:
		fail_adapters(fault);
		break;
	case FAULT_LINK_DOWN:
		if (covered_ports(fault))
			fault_fire(fault);
		break;
	case FAULT_DROP:
	case FAULT_DELAY:
	case FAULT_RATE:
	case FAULT_MEMLOCK:
		replace_earlier(fault);
		break;
	default:
		break;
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

static void update_port(struct fabric_port *port)
{
	struct link_state old = port->link_state, now;

	do {
		now = (struct link_state){ .up = !is_cut(port), .version = old.version + 1 };
		now.downs = old.downs + (old.up && !now.up);
	} while (!atomic_compare_exchange_weak(&port->link_state, &old, now));
	if (now.up != old.up)
		fabric->faults.changes++;
}

static void update_ports(unsigned int host)
{
	struct fabric_port *port;

	for (unsigned int k = 0;
	     k < HOST_MAX_PORTS && (port = fabric_port(host * HOST_MAX_PORTS + k)); k++)
		update_port(port);
}

struct change {
	struct fault *fault;
	fault_tag tag;
	uint64_t due;
};

static struct change next_change(void)
{
	struct change next = { .due = NEVER };

	FOR_EACH_FAULT(fault) {
		const fault_tag tag = fault->tag;
		const uint64_t due = due_time(fault, tag_state(tag));

		if (due < next.due || (due == next.due && tag_serial(tag) < tag_serial(next.tag)))
			next = (struct change){ fault, tag, due };
	}
	return next;
}

/* Makes the earliest change, and returns false if that is not due. */
static bool step(uint64_t now)
{
	const struct change next = next_change();

	if (!next.fault || next.due > now)
		return false;
	/* The change before this one has to show, however short its time was. */
	update_ports(next.fault->host);
	if (tag_state(next.tag) == FAULT_WAITING)
		begin(next.fault, next.tag, fault_awaits_messages(next.fault) ? now : next.due);
	else
		fault_move(next.fault, next.tag, FAULT_ENDED);
	fabric->faults.changes++;
	return true;
}

static unsigned int demands_of(const struct fault *fault)
{
	const unsigned int on_path = FAULT_BIT(FAULT_DROP) | FAULT_BIT(FAULT_DELAY) |
				     FAULT_BIT(FAULT_RATE) | FAULT_BIT(FAULT_PARTITION) |
				     FAULT_BIT(FAULT_WC_ERROR);
	const enum fault_state state = fault_state(fault);

	if (state == FAULT_WAITING && fault_awaits_messages(fault))
		return FAULTS_ON_PATH | FAULTS_COUNT_REQUESTS;
	if (state != FAULT_ACTIVE || !(on_path & FAULT_BIT(fault->spec.kind)) ||
	    fault->spec.probability <= 0)
		return 0;
	return FAULTS_ON_PATH | (fault->spec.kind == FAULT_WC_ERROR ? FAULTS_COUNT_REQUESTS : 0);
}

static void update_demands(void)
{
	uint32_t old = fabric->faults.demands, now;

	do {
		now = (old / FAULT_DEMANDS_VERSION + 1) * FAULT_DEMANDS_VERSION;
		FOR_EACH_FAULT(fault)
			now |= demands_of(fault);
	} while (!atomic_compare_exchange_weak(&fabric->faults.demands, &old, now));
	if ((now ^ old) % FAULT_DEMANDS_VERSION)
		fabric->faults.changes++;
}

static void announce(void)
{
	uint32_t changes;

	do {
		changes = fabric->faults.changes;
		for (unsigned int host = 1; host <= FABRIC_MAX_HOSTS; host++)
			update_ports(host);
		update_demands();
	} while (changes != fabric->faults.changes);
	if (fabric->faults.announced == changes)
		return;
	fabric->port_changes++;
	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		if (process_is_running(fabric_process_at(slot)))
			process_wake(fabric_process_at(slot)->id);
	}
	fabric->faults.announced = changes;
}

void faults_advance(void)
{
	const uint64_t now = clock_now();
	const int saved_errno = errno;

	while (step(now))
		continue;
	announce();
	errno = saved_errno;
}

void faults_settle(void)
{
	if (!faults_exist())
		return;
	faults_withdraw_orphans();
	faults_advance();
}

void fault_start(struct fault *draft)
{
	faults_settle();
	if (due_time(draft, FAULT_WAITING) <= draft->added)
		begin(draft, draft->tag, draft->added);
	else
		fault_move(draft, draft->tag, FAULT_WAITING);
	fabric->faults.changes++;
	faults_advance();
}

uint64_t faults_next_due(void)
{
	const struct change next = next_change();

	return next.fault ? next.due : 0;
}

void faults_catch_up(void)
{
	const uint64_t due = faults_next_due();

	if ((due && due <= clock_now()) || fabric->faults.announced != fabric->faults.changes)
		faults_settle();
}
