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

#include "simulator/faults/internal.h"
#include "simulator/runtime/service.h"

static uint64_t own_seed;

static struct {
	fabric_token token;
	pid_t pid; /* tells a forked child that the token is its parent's */
} self;

/* Or 0, if this process has never owned a fault. */
static fabric_token own_token(void)
{
	return self.pid == getpid() ? self.token : 0;
}

static struct fault_origin new_origin(unsigned int host, bool owned)
{
	if (owned && !own_token()) {
		self.token = fabric_take_token();
		self.pid = getpid();
	}
	return (struct fault_origin){ host, owned ? self.token : 0, owned ? self.pid : 0, own_seed,
				      clock_now() };
}

static struct fault *find_owned(fabric_token owner, const struct fault_spec *spec,
				unsigned int host)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_listed(fault) && fault->owner == owner &&
		    (!spec || (fault->host == (spec->host ?: host) &&
			       !strcmp(fault->spec.text, spec->text))))
			return fault;
	}
	return NULL;
}

static void withdraw_all(fabric_token owner)
{
	FOR_EACH_FAULT(fault) {
		const fault_tag tag = fault->tag;

		if (fault_is_listed(fault) && fault->owner == owner)
			fault_withdraw(fault, tag);
	}
}

void faults_withdraw_orphans(void)
{
	fabric_token living = 0;

	FOR_EACH_FAULT(fault) {
		const fabric_token owner = fault->owner;

		if (!fault_is_listed(fault) || !owner || owner == living || owner == own_token())
			continue;
		if (fabric_token_is_held(owner))
			living = owner;
		else
			withdraw_all(owner);
	}
}

/* The first process of a run on each host gives that host its copy of the run's faults. */
static int add_list(const char *list, bool may_be_inherited, unsigned int host,
		    char error[static FAULT_ERROR_MAX])
{
	const char *variable = may_be_inherited ? getenv(FAULT_OWNER_VARIABLE) : NULL;
	const fabric_token run = variable ? strtoull(variable, NULL, 10) : 0;
	const struct fault *model = run ? find_owned(run, NULL, 0) : NULL;
	const struct fault_origin origin =
		model ? (struct fault_origin){ host, run, model->owner_pid, model->seed,
					       model->added }
		      : new_origin(host, true);
	struct fault_spec spec;
	struct fault *draft;
	int result;

	own_subject.run = origin.owner;
	own_seed = origin.seed;
	while (!(result = fault_parse_next(&list, &spec, error))) {
		if (find_owned(origin.owner, &spec, host))
			continue;
		/* A device that the run's own host has may well be missing from another. */
		if (!model && fault_check_host(&spec, host, error))
			return -EINVAL;
		draft = fault_draft(&spec, &origin, error);
		if (!draft)
			return -ENOSPC;
		fault_publish_once(draft);
	}
	return result == -ENOENT ? 0 : result;
}

/* Says how many in all have fired of the faults with this text, which act as one. */
static uint64_t account_for(const struct fault *fault)
{
	uint64_t fired = 0;

	FOR_EACH_FAULT(twin) {
		if (fault_is_listed(twin) && twin->identity == fault->identity)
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

uint64_t faults_pick_seed(void)
{
	return fault_mix(clock_now(), getpid()) % 1000000;
}

int faults_join(const char *list, bool may_be_inherited, unsigned int host, const uint64_t *seed)
{
	char error[FAULT_ERROR_MAX];
	int result;

	own_seed = seed ? *seed : faults_pick_seed();
	faults_settle();
	if (!*list)
		return 0;
	result = add_list(list, may_be_inherited, host, error);
	if (result && own_token())
		withdraw_all(own_token());
	faults_advance();
	return result ? diag_refuse(-result, RULE_SETUP, "--fault: %s", error) : 0;
}

int fault_inject(const char *text, unsigned int host, bool owned,
		 char error[static FAULT_ERROR_MAX])
{
	const struct fault_origin origin = new_origin(host, owned);
	struct fault_spec spec;
	struct fault *draft;
	int handle;

	own_subject.injector = origin.owner;
	if (fault_parse(text, &spec, error) || fault_check_host(&spec, host, error))
		return -EINVAL;
	draft = fault_draft(&spec, &origin, error);
	if (!draft)
		return -ENOSPC;
	handle = tag_serial(draft->tag) * MAX_FAULTS + (draft - fault_table());
	fault_start(draft);
	return handle;
}

static uint32_t serial_of(int handle)
{
	return (unsigned int)handle / MAX_FAULTS;
}

static struct fault *by_handle(int handle)
{
	struct fault *fault = fault_table();

	if (!fault)
		return NULL;
	fault += (unsigned int)handle % MAX_FAULTS;
	return fault_is_listed(fault) && tag_serial(fault->tag) == serial_of(handle) ? fault : NULL;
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
	fault = by_handle(handle);
	if (!fault)
		return -ENOENT;
	report(fault, false);
	fault_withdraw(fault, serial_of(handle) << FAULT_STATE_BITS);
	faults_advance();
	return 0;
}

void faults_leave(bool program_failed)
{
	const fabric_token owner = own_token();

	faults_catch_up();
	if (!owner)
		return;
	FOR_EACH_FAULT(fault) {
		const fault_tag tag = fault->tag;

		if (fault_is_listed(fault) && fault->owner == owner) {
			report(fault, program_failed);
			fault_withdraw(fault, tag);
		}
	}
	faults_catch_up();
}

void faults_report_rest(void)
{
	/* The mapping outlives the directory, and nobody else is left to change it. */
	if (!fabric_has_ended())
		return;
	FOR_EACH_FAULT(fault) {
		if (fault_is_listed(fault))
			report(fault, false);
	}
}
