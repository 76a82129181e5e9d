// SPDX-License-Identifier: MIT
/*
 * A fault lasts as long as its owner: the run that was given --fault, or the process that called
 * the API. Those of `softhca fault` have none, and last as long as the fabric.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/faults/faults.h"
#include "simulator/runtime/service.h"

static uint64_t own_seed;

static struct fault *find_owned(pid_t owner, const struct fault_spec *spec, unsigned int host)
{
	FOR_EACH_FAULT(fault) {
		if (fault->state != FAULT_FREE && fault->owner == owner &&
		    (!spec || (fault->host == (spec->host ?: host) &&
			       !strcmp(fault->spec.text, spec->text))))
			return fault;
	}
	return NULL;
}

/* The first process of a run on each host gives that host its copy of the run's faults. */
static int add_list(const char *list, bool may_be_inherited, unsigned int host,
		    char error[static FAULT_ERROR_MAX])
{
	const char *variable = may_be_inherited ? getenv(FAULT_OWNER_VARIABLE) : NULL;
	const pid_t run = variable ? strtol(variable, NULL, 10) : 0;
	const struct fault *model = run > 0 ? find_owned(run, NULL, 0) : NULL;
	struct fault_origin origin = { host, getpid(), own_seed, clock_now() };
	struct fault_spec spec;
	int result;

	if (model)
		origin = (struct fault_origin){ host, run, model->seed, model->added };
	own_subject.run = origin.owner;
	own_seed = origin.seed;
	while (!(result = fault_parse_next(&list, &spec, error))) {
		if (find_owned(origin.owner, &spec, host))
			continue;
		/* A device that the run's own host has may well be missing from another. */
		if (!model && fault_check_host(&spec, host, error))
			return -EINVAL;
		if (!fault_add(&spec, &origin, error))
			return -ENOSPC;
	}
	return result == -ENOENT ? 0 : result;
}

/* Says how many in all have fired of the faults with this text, which act as one. */
static uint64_t account_for(const struct fault *fault)
{
	uint64_t fired = 0;

	FOR_EACH_FAULT(twin) {
		if (twin->state != FAULT_FREE && twin->identity == fault->identity)
			fired += twin->fired;
	}
	FOR_EACH_FAULT(twin) {
		if (twin->identity == fault->identity && (fired || twin->owner == fault->owner))
			twin->accounted = true;
	}
	return fired;
}

static const char *occasion_name(const struct fault_spec *spec)
{
	switch (spec->kind) {
	case FAULT_DROP:
		return "packets";
	case FAULT_WC_ERROR:
		return spec->on_receive ? "receives" : "send requests";
	case FAULT_VERB_FAIL:
		return "calls";
	case FAULT_CM_REJECT:
		return "connection requests";
	default:
		return "messages";
	}
}

static void report_unfired(const struct fault *fault)
{
	const struct fault_spec *spec = &fault->spec;
	const char *cause = NULL;

	if (!fabric_host(fault->host))
		cause = "nothing ran on that host; check the number";
	else if (!fault->begun && clock_now() < fault->added + spec->after)
		cause = "its time had not come; make after= shorter";
	else if (spec->in_provider && !fault->occasions)
		cause = "it saw 0 calls; check that the program makes them, with --provider own";
	else if (spec->kind == FAULT_MEMLOCK)
		cause = "no process tried to pin that much; make bytes= smaller";
	else if (spec->kind == FAULT_DEVICE_FATAL && !spec->nth)
		cause = "no process had the device open; make after= shorter";
	else if (spec->kind == FAULT_PARTITION && fault->begun)
		cause = "nothing went to or from another host; give each end its own --host";
	else if (spec->kind == FAULT_LINK_UP || spec->kind == FAULT_CLEAR)
		cause = "it was cleared before its time";
	if (cause)
		diag_report(RULE_FAULT, "%s on host %u never fired: %s", spec->text, fault->host,
			    cause);
	else
		diag_report(RULE_FAULT,
			    "%s on host %u never fired: it saw %" PRIu64 " %s; check %s",
			    spec->text, fault->host, atomic_load(&fault->occasions),
			    occasion_name(spec),
			    fault->occasions ? "nth= and rate="
					     : "that the program does this, on that host");
}

static void report(struct fault *fault, bool program_failed)
{
	const bool is_random = fault->spec.probability < 1 || fault->spec.jitter;
	uint64_t fired;

	if (fault->accounted && !fault->fired)
		return;
	fired = account_for(fault);
	if (!fired)
		report_unfired(fault);
	else if (program_failed && is_random && fault->fired)
		diag_report(RULE_FAULT,
			    "%s fired %" PRIu64 " times on host %u; --seed %" PRIu64
			    " repeats its decisions",
			    fault->spec.text, atomic_load(&fault->fired), fault->host, fault->seed);
}

/* With the fabric's mutex held; faults_settle() then undoes what it did to the ports. */
static void withdraw(struct fault *fault)
{
	fabric->faults.next_due = FAULTS_UNSETTLED;
	fault->state = FAULT_FREE;
}

int faults_join(const char *list, bool may_be_inherited, unsigned int host, const uint64_t *seed)
{
	char error[FAULT_ERROR_MAX];
	int result;

	/* Short enough to type. */
	own_seed = seed ? *seed : fault_mix(clock_now(), getpid()) % 1000000;
	faults_settle_now();
	if (!*list)
		return 0;
	fabric_lock_mutex();
	result = add_list(list, may_be_inherited, host, error);
	FOR_EACH_FAULT(fault) {
		if (result && fault->owner == getpid())
			withdraw(fault);
	}
	faults_settle();
	fabric_unlock_mutex();
	return result ? diag_refuse(-result, RULE_SETUP, "--fault: %s", error) : 0;
}

int fault_inject(const char *text, unsigned int host, pid_t owner,
		 char error[static FAULT_ERROR_MAX])
{
	const struct fault_origin origin = { host, owner, own_seed, clock_now() };
	const struct fault *fault;
	struct fault_spec spec;
	int handle = -ENOSPC;

	if (fault_parse(text, &spec, error) || fault_check_host(&spec, host, error))
		return -EINVAL;
	fabric_lock_mutex();
	fault = fault_add(&spec, &origin, error);
	if (fault) {
		handle = fault->serial * MAX_FAULTS + (fault - fabric->faults.entries);
		faults_settle();
	}
	fabric_unlock_mutex();
	return handle;
}

static struct fault *by_handle(int handle)
{
	struct fault *fault = &fabric->faults.entries[(unsigned int)handle % MAX_FAULTS];

	return fault->state != FAULT_FREE && fault->serial == (unsigned int)handle / MAX_FAULTS
		       ? fault
		       : NULL;
}

int64_t fault_times_fired(int handle)
{
	const struct fault *fault;

	faults_catch_up();
	fault = by_handle(handle);
	return fault ? (int64_t)fault->fired : -ENOENT;
}

int fault_remove(int handle)
{
	struct fault *fault;

	faults_catch_up();
	fabric_lock_mutex();
	fault = by_handle(handle);
	if (fault) {
		report(fault, false);
		withdraw(fault);
		faults_settle();
	}
	fabric_unlock_mutex();
	return fault ? 0 : -ENOENT;
}

void faults_leave(bool program_failed)
{
	const pid_t self = getpid();

	faults_catch_up();
	if (!find_owned(self, NULL, 0))
		return;
	fabric_lock_mutex();
	FOR_EACH_FAULT(fault) {
		if (fault->state != FAULT_FREE && fault->owner == self) {
			report(fault, program_failed);
			withdraw(fault);
		}
	}
	faults_settle();
	fabric_unlock_mutex();
}

void faults_report_rest(void)
{
	/* The mapping outlives the directory, and nobody else is left to change it. */
	if (!fabric->faults.count || !access(fabric_directory(), F_OK))
		return;
	FOR_EACH_FAULT(fault) {
		if (fault->state != FAULT_FREE)
			report(fault, false);
	}
}
