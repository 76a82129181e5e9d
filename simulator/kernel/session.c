// SPDX-License-Identifier: MIT
/* Starts the simulator in a process, lazily, and ends it at exit. */
#include "simulator/kernel/session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel-abi/kick.h"
#include "simulator/bus/bus.h"
#include "simulator/fabric/process.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/settings.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/observe/check/check.h"
#include "simulator/runtime/threads/polling.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/runtime/trace_file.h"
#include "simulator/transport/objects/path.h"
#include "simulator/wire/capture.h"

static struct settings settings;
static const struct bus *bus;
static struct fabric_host *_Atomic host;
static const char *_Atomic root;
static atomic_bool near_tree, near_parent;
static _Thread_local bool starting __attribute__((tls_model("initial-exec")));

/* A process that gets no devices says why even if it is to be quiet. */
static void configure_findings(bool joined)
{
	static char tally[PATH_MAX];

	strncpy(tally, getenv(TALLY_VARIABLE) ?: "", sizeof(tally) - 1);
	diag_configure(&(struct diag_options){
		.quiet = settings.quiet && joined,
		.check = settings.check && joined,
		.strict = settings.check == CHECKS_STRICT && joined,
		.seed = settings.seed,
		.host = settings.host,
		.ignored = settings.ignored,
		.report = settings.report[0] ? settings.report : NULL,
		.tally = tally[0] ? tally : NULL,
	});
}

static int load_suppressions(void)
{
	if ((!settings.check && !settings.suppressions[0]) || settings.no_default_suppressions)
		return suppressions_load(settings.suppressions, settings.error);
	return suppressions_load_default(settings.error)
		       ?: suppressions_load(settings.suppressions, settings.error);
}

static void join(void)
{
	static const struct diag_services services = { descriptors_run_apart, signals_hold,
						       signals_release };
	struct fabric_host *joined;

	diag_use(&services);
	settings_init(&settings);
	if (settings_read_environment(&settings) || settings_finish(&settings) ||
	    load_suppressions()) {
		diag_report(RULE_SETUP, "%s", settings.error);
		return;
	}
	bus = settings.bus == BUS_TRAP ? &trap_bus : &kick_bus;
	if (!bus->is_supported) {
		diag_report(RULE_SETUP, TRAP_BUS_REFUSAL);
		return;
	}
	configure_findings(false);
	if (settings.pcap[0] && capture_open(settings.pcap, false))
		return;
	joined = settings_join(&settings);
	if (!joined)
		return;
	if (settings_join_faults(&settings)) {
		fabric_leave();
		return;
	}
	if (settings.trace[0])
		trace_open(settings.trace, false);
	configure_findings(true);
	process_count_traffic_for(getenv(TRAFFIC_TALLY_VARIABLE));
	kernel_configure(&(struct kernel_options){
		.host = joined,
		.bus = bus,
		.copy_only = settings.dma == DMA_COPY,
	});
	host = joined;
}

static void attach_tree(void)
{
	if (!host || sysfs_attach(host, settings.provider == PROVIDER_STOCK))
		return;
	root = sysfs_root();
	near_tree = true;
}

static void start_once(pthread_once_t *once, void (*start)(void))
{
	const int saved_errno = errno;

	if (starting)
		return;
	signals_hold();
	starting = true;
	pthread_once(once, start);
	starting = false;
	signals_release();
	errno = saved_errno;
}

const struct fabric_host *session_host(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!host)
		start_once(&once, join);
	return host;
}

const char *session_root(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	session_host();
	if (!root)
		start_once(&once, attach_tree);
	return root;
}

bool session_is_near_tree(void)
{
	return atomic_load_explicit(&near_tree, memory_order_relaxed) && !starting;
}

bool session_is_near_parent(void)
{
	return atomic_load_explicit(&near_parent, memory_order_relaxed);
}

void session_note_parent(void)
{
	atomic_store_explicit(&near_parent, true, memory_order_relaxed);
}

bool session_is_starting(void)
{
	return starting;
}

/* A script may change into the tree and then run `cat lid`. */
void session_note_directory(void)
{
	char directory[512] = "";

	if (syscall(SYS_getcwd, directory, sizeof(directory)) <= 0)
		return;
	if (strstr(directory, SYSFS_TREE_MARK))
		near_tree = true;
	if (!strncmp(directory, "/sys", strlen("/sys")) || !strcmp(directory, "/dev"))
		session_note_parent();
}

bool session_has_joined(void)
{
	return host;
}

void session_leave(void)
{
	starting = true;
	faults_leave(false);
	fabric_leave();
	faults_report_rest();
	starting = false;
}

struct kick_hook *session_attach_page(int cmd_fd, uint64_t mmap_offset, void *page)
{
	struct hca_context *context = host ? uverbs_hca_context(cmd_fd) : NULL;

	if (!context)
		return NULL;
	/* Only our providers attach pages. */
	context->device.has_poll_hook = true;
	return bus->attach(context, mmap_offset, page);
}

int session_resolve_path(int cmd_fd, const struct ibv_ah_attr *path, uint8_t mac[6])
{
	const struct hca_context *context = host ? uverbs_hca_context(cmd_fd) : NULL;
	const struct fabric_adapter *adapter = context ? context->device.adapter : NULL;
	char subject[64];

	if (!adapter || !adapter_has_port(adapter, path->port_num))
		return -ENODEV;
	snprintf(subject, sizeof(subject), "%s cannot make an address handle", adapter->name);
	return path_resolve(&adapter->ports[path->port_num - 1], path, subject, mac);
}

static bool idle(const struct ibv_cq *cq)
{
	return transport_poll((uintptr_t)cq);
}

static bool idle_on_wire(const struct ibv_cq *cq)
{
	return idle(cq) || polling_poll();
}

static bool idle_while_checking(const struct ibv_cq *cq)
{
	return check_poll() || idle_on_wire(cq);
}

const struct softhca_loan_ops *session_loan_ops(void)
{
	return diag_options.check ? &check_loan_ops : NULL;
}

softhca_idle_function session_idle_function(void)
{
	if (diag_options.check)
		return idle_while_checking;
	return host && host->wire.name[0] ? idle_on_wire : idle;
}
