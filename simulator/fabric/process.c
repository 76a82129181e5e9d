// SPDX-License-Identifier: MIT
/* The fabric's process table. */
#include "simulator/fabric/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/fabric/process_files.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/service.h"

process_id process_self;
static uint64_t own_run;

static void add_traffic(struct traffic *sum, const struct traffic *part)
{
	__atomic_add_fetch(&sum->xmit_bytes, __atomic_load_n(&part->xmit_bytes, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum->xmit_packets,
			   __atomic_load_n(&part->xmit_packets, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum->rcv_bytes, __atomic_load_n(&part->rcv_bytes, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum->rcv_packets, __atomic_load_n(&part->rcv_packets, __ATOMIC_RELAXED),
			   __ATOMIC_RELAXED);
}

static void add_rows(struct traffic *sum, const struct fabric_process *process, unsigned int port)
{
	for (size_t row = 0; row < ARRAY_SIZE(process->traffic); row++)
		add_traffic(sum, &process->traffic[row][port]);
}

struct traffic port_traffic(const struct fabric_port *port)
{
	struct traffic sum = { 0 };

	add_traffic(&sum, &port->departed);
	for (unsigned int slot = 0; slot < fabric->process_count; slot++) {
		if (process_slot(slot)->host == port->host)
			add_rows(&sum, process_slot(slot), port_index_in_host(port));
	}
	return sum;
}

/* The first half of the rows is the requesters'. */
static struct payload_count payload_of(const struct fabric_process *process)
{
	struct payload_count count = { 0 };

	for (size_t row = 0; row < TRAFFIC_ROWS; row++) {
		struct traffic sum = { 0 };

		for (size_t port = 0; port < HOST_MAX_PORTS; port++)
			add_traffic(&sum, &process->traffic[row][port]);
		count.sent += sum.xmit_bytes;
		count.fetched += row < TRAFFIC_ROWS / 2 ? sum.rcv_bytes : 0;
	}
	return count;
}

static uint64_t run_of(const char *tally)
{
	uint64_t run = 0;

	for (; tally && *tally; tally++)
		run = run << 8 | (unsigned char)*tally;
	return run;
}

void process_count_traffic_for(const char *tally)
{
	own_run = run_of(tally);
}

struct payload_count processes_collect_traffic(const char *tally)
{
	const uint64_t run = run_of(tally);
	struct payload_count total = { 0 };

	for (unsigned int slot = 0; slot < fabric->process_count; slot++) {
		struct fabric_process *process = process_slot(slot);
		struct payload_count count;

		if (process->run != run)
			continue;
		count = payload_of(process);
		total.sent += count.sent - process->before_run.sent;
		total.fetched += count.fetched - process->before_run.fetched;
		process->run = 0;
	}
	return total;
}

/* A reader can miss the counts on their way to the ports, so only a full table comes to this. */
static void change_host(struct fabric_process *process, unsigned int host)
{
	const unsigned int old = atomic_exchange(&process->host, 0);

	for (unsigned int k = 0; old && k < HOST_MAX_PORTS; k++) {
		struct fabric_port *port = fabric_port(old * HOST_MAX_PORTS + k);

		if (port)
			add_rows(&port->departed, process, k);
	}
	process->run = 0;
	memset(process->traffic, 0, sizeof(process->traffic));
	process->host = host;
}

static bool claim(struct fabric_process *process)
{
	pthread_mutex_t model;
	int error;

	/* A zeroed mutex lacks only its kind, which any number of processes may store at once. */
	robust_mutex_init(&model);
	__atomic_store_n(&process->claim.__data.__kind, model.__data.__kind, __ATOMIC_SEQ_CST);
	error = pthread_mutex_trylock(&process->claim);
	if (error == EOWNERDEAD)
		error = pthread_mutex_consistent(&process->claim);
	return !error;
}

static bool suits(const struct fabric_process *process, unsigned int host)
{
	return (!process->host || process->host == host) &&
	       (!process->run || process->run == own_run);
}

static int claim_slot(unsigned int host)
{
	for (unsigned int slot = 0; slot < FABRIC_MAX_PROCESSES; slot++) {
		const int error = slot < fabric->process_count ? 0 : fabric_add_process_slot(slot);

		if (error)
			return error;
		if (!process_is_running(process_slot(slot)) && suits(process_slot(slot), host) &&
		    claim(process_slot(slot)))
			return slot;
	}
	for (unsigned int slot = 0; slot < FABRIC_MAX_PROCESSES; slot++) {
		if (claim(process_slot(slot)))
			return slot;
	}
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "%d processes have a device open, which is all that a fabric holds; "
			   "spread them over several with --fabric",
			   FABRIC_MAX_PROCESSES);
}

/* Returns 0 if it is unknown. */
static uint64_t own_pid_namespace(void)
{
	struct stat status;

	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid", &status, 0)
		       ? 0
		       : status.st_ino;
}

pid_t process_task(process_id id)
{
	const struct fabric_process *process = process_slot(id);
	const uint64_t ours =
		process_self ? process_slot(process_self)->pid_namespace : own_pid_namespace();

	return id == process_self || (ours && process->pid_namespace == ours) ? process->task : 0;
}

/* What process_start() was given. */
static struct {
	unsigned int host;
	struct remote_file space;
} entry;

static int enter(_Atomic uint32_t **futex)
{
	const int slot = claim_slot(entry.host);
	struct fabric_process *process;

	if (slot < 0)
		return slot;
	process = process_slot(slot);
	if (process->host != entry.host)
		change_host(process, entry.host);
	if (process->run != own_run) {
		process->run = 0;
		process->before_run = payload_of(process);
		process->run = own_run;
	}
	process->subject = (struct fault_subject){ 0 };
	process->wire_place = 0;
	for (unsigned int i = 0; i < WIRE_LISTENERS; i++)
		process->wire_listeners[i] = 0;
	process->generation = process->generation % (UINT32_MAX / FABRIC_MAX_PROCESSES) + 1;
	process->id = process_self = process->generation * FABRIC_MAX_PROCESSES + slot;
	process->pid = getpid();
	process->task = gettid();
	process->pid_namespace = own_pid_namespace();
	process->under_valgrind = under_valgrind();
	snprintf(process->name, sizeof(process->name), "%s", program_invocation_short_name);
	process->space = entry.space;
	process->futex = 0;
	*futex = &process->futex;
	robust_mutex_init(&process->life);
	/*
	 * Publishes the slot. It cannot fail, and unlike a lock it shows ThreadSanitizer no order
	 * that the thread would seem to break later.
	 */
	(void)!pthread_mutex_trylock(&process->life);
	return 0;
}

static void leave(void)
{
	struct fabric_process *process = process_slot(process_self);

	pthread_mutex_unlock(&process->life);
	pthread_mutex_unlock(&process->claim);
	process_self = 0;
	process_files_close();
}

static void forked(void)
{
	process_self = 0;
}

int process_start(unsigned int host, struct descriptor *space, void (*woken)(void))
{
	static struct service_ops ops = { .enter = enter,
					  .leave = leave,
					  .forked = forked,
					  .woken_first = process_answer_requests };
	int error;

	entry.host = host;
	entry.space = process_offer_file(space);
	ops.woken = woken;
	process_files_open();
	error = service_start(&ops);
	if (error)
		process_files_close();
	return error;
}

void process_wake(process_id id)
{
	service_wake(&process_slot(id)->futex);
}
