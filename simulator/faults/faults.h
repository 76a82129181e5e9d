// SPDX-License-Identifier: MIT
/*
 * Injected faults. The table says what is wrong where; each layer asks it at the place where
 * hardware would fail, and draws the consequences itself.
 */
#pragma once

#include "simulator/faults/table.h"

enum {
	FAULT_LIST_MAX = 2048,
	FAULT_ERROR_MAX = 850,
	PATH_MAX_FAULTS = 16
};

/* Reads a size such as "64K", as options spell it. */
bool fault_read_bytes(const char *text, uint64_t *count);

/* syntax.c. Each returns 0, or -EINVAL with the word at fault and the valid ones in error. */

int fault_parse(const char *text, struct fault_spec *spec, char error[static FAULT_ERROR_MAX]);
/* Parses the first of a list that white space separates, and moves past it. The end is -ENOENT. */
int fault_parse_next(const char **list, struct fault_spec *spec,
		     char error[static FAULT_ERROR_MAX]);
/* Whether the host, if it exists yet, has what the fault names. */
int fault_check_host(const struct fault_spec *spec, unsigned int host,
		     char error[static FAULT_ERROR_MAX]);

/* schedule.c: beginning and ending them */

/*
 * Begins and ends what is due, brings the ports into line, and wakes every process if anything has
 * changed. The second does nothing unless a fault's time has come.
 */
void faults_settle(void);
void faults_catch_up(void);

/* When a fault next begins or ends, or 0. */
uint64_t faults_next_due(void);

/* decisions.c: whom they strike */

static inline bool faults_are_on_path(void)
{
	return atomic_load_explicit(&fabric->faults.demands, memory_order_relaxed) & FAULTS_ON_PATH;
}

static inline bool faults_count_requests(void)
{
	return atomic_load_explicit(&fabric->faults.demands, memory_order_relaxed) &
	       FAULTS_COUNT_REQUESTS;
}

/* Whether nth= counts the messages before the fault begins, rather than its own occasions. */
bool fault_awaits_messages(const struct fault *fault);

bool fault_covers_adapter(const struct fault *fault, const struct fabric_adapter *adapter);
bool fault_covers_port(const struct fault *fault, const struct fabric_port *port);

/* This process. The fabric has a copy while the process has a device open. */
extern struct fault_subject own_subject;
void fault_subject_publish(unsigned int adapters);

/* Whether a fault that concerns programs rather than links is aimed at a process of that host. */
bool fault_is_aimed_at(const struct fault *fault, unsigned int host,
		       const struct fault_subject *subject);

uint64_t fault_mix(uint64_t key, uint64_t value);

/* Counts an occasion, and says whether the fault takes it. Key 0 stands for the occasion's number.
 */
bool fault_strikes(struct fault *fault, uint64_t key);
void fault_fire(struct fault *fault);

/* Returns the errno with which verb-fail makes this call fail, after a finding, or 0. */
int fault_fails_verb(const char *verb, unsigned int host, const struct fabric_adapter *adapter);

/* Whether verb-fail is aimed at this process's posting or polling, now or later. */
bool faults_want_provider_calls(unsigned int host);

/* Whether memlock limits this process. */
bool faults_limit_pinning(unsigned int host);
/* Returns -errno, after a finding, if it forbids to pin the bytes wanted beside the others, or 0.
 */
int fault_refuses_pinning(const char *verb, unsigned int host, uint64_t others, uint64_t wanted);

/* The wc-error that takes the subject's next send or receive on that port, or NULL. */
const struct fault *fault_fails_request(const struct fabric_port *port,
					const struct fault_subject *subject, bool on_receive);
/* Whether any wc-error is out for receives. */
bool faults_fail_receives(void);

/* The cm-reject that takes a request of that process to this one, or NULL. */
const struct fault *fault_rejects_connection(const struct fabric_port *source,
					     const struct fabric_port *destination,
					     process_id sender);

/* The active faults between two ports. NULL is an end outside the fabric, or a group. */
struct path_faults {
	struct fault *partition;
	unsigned int count;
	struct fault *faults[PATH_MAX_FAULTS]; /* drop, delay and rate */
};

void path_faults_find(struct path_faults *path, const struct fabric_port *source,
		      const struct fabric_port *destination);
/* Returns the fault that takes one packet on its way to the port, which counts it, or NULL. */
const struct fault *path_loses(const struct path_faults *path, struct fabric_port *destination,
			       uint64_t key);
/* The same draw for a packet whose own turn is yet to come. It counts nothing. */
bool path_would_carry(const struct path_faults *path, uint64_t key);
/* The time that one packet spends under way. */
uint64_t path_delay(const struct path_faults *path, uint64_t key);
/* Queues bytes that are ready at that time for the links. Returns when the last of them has left.
 */
uint64_t path_serialise(const struct path_faults *path, const struct fabric_port *source,
			uint64_t ready, uint64_t bytes);
/* Counts a new message for the faults that wait for their nth. */
void path_count_message(const struct fabric_port *source, const struct fabric_port *destination);

/* All that can keep a lone packet from arriving: a link that is down, a partition, or drop. */
bool fault_loses_packet(const struct fabric_port *source, struct fabric_port *destination);

/* owners.c: whose they are, and how long they last */

/* Names the run whose faults SOFTHCA_FAULT repeats, so that its children share them. */
#define FAULT_OWNER_VARIABLE "SOFTHCA_FAULT_OWNER"

/* A seed that is short enough to type. */
uint64_t faults_pick_seed(void);

/*
 * Called once after joining the fabric, with a list that may be empty. Without a seed, one is
 * chosen. Failures have been reported.
 */
int faults_join(const char *list, bool may_be_inherited, unsigned int host, const uint64_t *seed);

/*
 * Parses, checks and adds one fault, which lasts as long as this process if owned, and else as the
 * fabric. Returns its handle, or -errno with the reason in error.
 */
int fault_inject(const char *text, unsigned int host, bool owned,
		 char error[static FAULT_ERROR_MAX]);
/* These two give -ENOENT for a handle whose fault has left the table. */
int64_t fault_times_fired(int handle);
int fault_remove(int handle);

/* Withdraws this process's faults, and reports those that never fired. */
void faults_leave(bool program_failed);
/* After fabric_leave(): if that was the fabric's end, reports on the faults that were left. */
void faults_report_rest(void);
