// SPDX-License-Identifier: MIT
/* Finds the faults that concern a packet or a call, and makes their decisions. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/process.h"
#include "simulator/faults/internal.h"
#include "simulator/observe/report/trace.h"
#include "simulator/runtime/service.h"

struct fault_subject own_subject;

void fault_subject_publish(unsigned int adapters)
{
	struct fault_subject *subject = &process_slot(process_self)->subject;

	if (!process_self)
		return;
	subject->run = own_subject.run;
	subject->injector = own_subject.injector;
	subject->adapters = adapters;
}

bool fault_awaits_messages(const struct fault *fault)
{
	const enum fault_kind kind = fault->spec.kind;

	return fault->spec.nth && (kind == FAULT_LINK_DOWN || kind == FAULT_PARTITION ||
				   kind == FAULT_LID_CHANGE || kind == FAULT_DEVICE_FATAL);
}

bool fault_covers_adapter(const struct fault *fault, const struct fabric_adapter *adapter)
{
	return adapter->host == fault->host &&
	       (!fault->spec.device[0] || !strcmp(fault->spec.device, adapter->name));
}

bool fault_covers_port(const struct fault *fault, const struct fabric_port *port)
{
	return port && fault_covers_adapter(fault, port_adapter(port)) &&
	       (!fault->spec.port || fault->spec.port == port->number) &&
	       !(fault->healed & 1U << port_index_in_host(port));
}

bool fault_is_aimed_at(const struct fault *fault, unsigned int host,
		       const struct fault_subject *subject)
{
	return fault->host == host &&
	       (!fault->owner || fault->spec.host || fault->owner == subject->run ||
		fault->owner == subject->injector);
}

/* The finaliser of SplitMix64, so that each bit of either input decides half of the result's. */
uint64_t fault_mix(uint64_t key, uint64_t value)
{
	uint64_t bits = (key ^ value) + (value + 1) * UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

/* A number in [0, 1) that depends on nothing but the seed, the fault's text and the key. */
static double fault_draw(const struct fault *fault, uint64_t key)
{
	return (double)(fault_mix(fault_mix(fault->identity, fault->seed), key) >> 11) * 0x1p-53;
}

void fault_fire(struct fault *fault)
{
	fault->fired++;
	if (tracing)
		trace_instant(trace_this_thread(), "fault", fault->spec.text, "\"host\":%u",
			      fault->host);
}

bool fault_strikes(struct fault *fault, uint64_t key)
{
	const struct fault_spec *spec = &fault->spec;
	const uint64_t occasion = ++fault->occasions;

	if (occasion < spec->nth || fault_draw(fault, key ?: occasion) >= spec->probability ||
	    (spec->count && fault->taken++ >= spec->count))
		return false;
	fault_fire(fault);
	return true;
}

static bool is_form_of(const char *call, const char *verb)
{
	const size_t length = strlen(verb);

	return !strncmp(call, verb, length) && (!call[length] || !strcmp(call + length, "_ex"));
}

int fault_fails_verb(const char *verb, unsigned int host, const struct fabric_adapter *adapter)
{
	faults_catch_up();
	FOR_EACH_FAULT(fault) {
		if (!fault_is_active(fault, FAULT_VERB_FAIL) ||
		    !is_form_of(verb, fault->spec.verb) ||
		    !fault_is_aimed_at(fault, host, &own_subject) ||
		    (fault->spec.device[0] && !(adapter && fault_covers_adapter(fault, adapter))) ||
		    !fault_strikes(fault, 0))
			continue;
		diag_report(RULE_FAULT, "%s() failed with %s, as %s asks", verb,
			    strerrorname_np(fault->spec.error) ?: "an unassigned errno",
			    fault->spec.text);
		return fault->spec.error;
	}
	return 0;
}

bool faults_want_provider_calls(unsigned int host)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_pending(fault) && fault->spec.in_provider &&
		    fault_is_aimed_at(fault, host, &own_subject))
			return true;
	}
	return false;
}

static struct fault *tightest_memlock(unsigned int host)
{
	struct fault *tightest = NULL;

	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_MEMLOCK) &&
		    fault_is_aimed_at(fault, host, &own_subject) &&
		    (!tightest || fault->spec.bytes < tightest->spec.bytes))
			tightest = fault;
	}
	return tightest;
}

bool faults_limit_pinning(unsigned int host)
{
	return tightest_memlock(host);
}

int fault_refuses_pinning(const char *verb, unsigned int host, uint64_t others, uint64_t wanted)
{
	struct fault *limit = tightest_memlock(host);

	if (!limit || !wanted || others + wanted <= limit->spec.bytes)
		return 0;
	fault_fire(limit);
	/* With a limit of 0, Linux refuses before it counts. */
	return diag_refuse(limit->spec.bytes ? ENOMEM : EPERM, RULE_FAULT,
			   "%s() failed to pin %" PRIu64 " bytes beside %" PRIu64
			   ", as %s allows %" PRIu64 " in all",
			   verb, wanted, others, limit->spec.text, limit->spec.bytes);
}

static bool concerns(const struct fault *fault, const struct fabric_port *port,
		     const struct fault_subject *subject)
{
	return fault_covers_port(fault, port) && fault_is_aimed_at(fault, port->host, subject);
}

const struct fault *fault_fails_request(const struct fabric_port *port,
					const struct fault_subject *subject, bool on_receive)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_WC_ERROR) &&
		    fault->spec.on_receive == on_receive && concerns(fault, port, subject) &&
		    fault_strikes(fault, 0))
			return fault;
	}
	return NULL;
}

bool faults_fail_receives(void)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_WC_ERROR) && fault->spec.on_receive)
			return true;
	}
	return false;
}

const struct fault *fault_rejects_connection(const struct fabric_port *source,
					     const struct fabric_port *destination,
					     process_id sender)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_CM_REJECT) &&
		    (concerns(fault, destination, &own_subject) ||
		     concerns(fault, source, &process_slot(sender)->subject)) &&
		    fault_strikes(fault, 0))
			return fault;
	}
	return NULL;
}

static bool leads_from(const struct fault *fault, const struct fabric_port *near,
		       const struct fabric_port *far)
{
	return fault_covers_port(fault, near) &&
	       (!fault->spec.peer || (far && far->host == fault->spec.peer));
}

static bool lies_between(const struct fault *fault, const struct fabric_port *source,
			 const struct fabric_port *destination)
{
	if (fault->spec.kind == FAULT_PARTITION && source && destination &&
	    source->host == destination->host)
		return false;
	return leads_from(fault, source, destination) || leads_from(fault, destination, source);
}

/* Both ends are often started with the same options, and 5% should not become 10% by that. */
static bool has_twin(const struct path_faults *path, const struct fault *fault)
{
	for (unsigned int i = 0; i < path->count; i++) {
		if (path->faults[i]->identity == fault->identity)
			return true;
	}
	return false;
}

void path_faults_find(struct path_faults *path, const struct fabric_port *source,
		      const struct fabric_port *destination)
{
	path->partition = NULL;
	path->count = 0;
	FOR_EACH_FAULT(fault) {
		const enum fault_kind kind = fault->spec.kind;

		if (fault_state(fault) != FAULT_ACTIVE || !lies_between(fault, source, destination))
			continue;
		if (kind == FAULT_PARTITION)
			path->partition = fault;
		else if (path->count < PATH_MAX_FAULTS &&
			 (kind == FAULT_RATE ||
			  ((kind == FAULT_DROP || kind == FAULT_DELAY) && !has_twin(path, fault))))
			path->faults[path->count++] = fault;
	}
}

const struct fault *path_loses(const struct path_faults *path, struct fabric_port *destination,
			       uint64_t key)
{
	const struct fault *culprit = NULL;

	if (path->partition) {
		fault_fire(path->partition);
		return path->partition;
	}
	/* Each sees each packet, so that nth= means the same beside another fault. */
	for (unsigned int i = 0; i < path->count; i++) {
		if (path->faults[i]->spec.kind == FAULT_DROP && fault_strikes(path->faults[i], key))
			culprit = path->faults[i];
	}
	/* A link loses a packet by spoiling its CRC. */
	if (culprit && destination)
		port_count(destination, PORT_RCV_ERRORS);
	return culprit;
}

bool path_would_carry(const struct path_faults *path, uint64_t key)
{
	for (unsigned int i = 0; i < path->count; i++) {
		const struct fault *fault = path->faults[i];
		const struct fault_spec *spec = &fault->spec;

		if (spec->kind == FAULT_DROP && fault->occasions >= spec->nth &&
		    (!spec->count || fault->taken < spec->count) &&
		    fault_draw(fault, key) < spec->probability)
			return false;
	}
	return !path->partition;
}

uint64_t path_delay(const struct path_faults *path, uint64_t key)
{
	uint64_t delay = 0;

	for (unsigned int i = 0; i < path->count; i++) {
		struct fault *fault = path->faults[i];

		if (fault->spec.kind != FAULT_DELAY)
			continue;
		fault->fired++;
		delay +=
			fault->spec.time + (uint64_t)((double)fault->spec.jitter *
						      fault_draw(fault, key ?: ++fault->occasions));
	}
	return delay;
}

uint64_t path_serialise(const struct path_faults *path, const struct fabric_port *source,
			uint64_t ready, uint64_t bytes)
{
	uint64_t last = ready;

	for (unsigned int i = 0; i < path->count; i++) {
		struct fault *fault = path->faults[i];
		const double gbps = fault->spec.gbps; /* which is bits a nanosecond */
		_Atomic uint64_t *link = &fault->busy_until[fault_covers_port(fault, source)];
		uint64_t busy = *link, done;

		if (fault->spec.kind != FAULT_RATE || gbps <= 0)
			continue;
		do
			done = MAX(busy, ready) + (uint64_t)((double)bytes * 8 / gbps);
		while (!atomic_compare_exchange_weak(link, &busy, done));
		fault->fired++;
		last = MAX(last, done);
	}
	return last;
}

void path_count_message(const struct fabric_port *source, const struct fabric_port *destination)
{
	FOR_EACH_FAULT(fault) {
		if (fault_state(fault) == FAULT_WAITING && fault_awaits_messages(fault) &&
		    lies_between(fault, source, destination) &&
		    clock_now() >= fault->added + fault->spec.after &&
		    ++fault->occasions >= fault->spec.nth)
			faults_advance();
	}
}

bool fault_loses_packet(const struct fabric_port *source, struct fabric_port *destination)
{
	struct path_faults path;

	if ((source && !source->up) || (destination && !destination->up)) {
		if (source)
			port_count(fabric_port(port_index(source)), PORT_XMIT_DISCARDS);
		return true;
	}
	if (likely(!faults_are_on_path()))
		return false;
	path_faults_find(&path, source, destination);
	return path_loses(&path, destination, 0);
}
