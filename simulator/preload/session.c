// SPDX-License-Identifier: MIT
/* Starts the simulator in a process, lazily, and ends it at exit. */
#include "simulator/preload/session.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel-abi/kick.h"
#include "simulator/bus/bus.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/settings.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/report/trace.h"
#include "simulator/preload/next.h"
#include "simulator/runtime/polling.h"
#include "simulator/wire/capture.h"

static struct settings settings;
static const struct bus *bus;
static struct fabric_host *_Atomic host;
static const char *root;
static atomic_bool near_tree;
static _Thread_local bool starting;

/* A process that gets no devices says why even if it is to be quiet. */
static void configure_findings(bool joined)
{
	static char tally[PATH_MAX];

	strncpy(tally, getenv(TALLY_VARIABLE) ?: "", sizeof(tally) - 1);
	diag_configure(&(struct diag_options){
		.quiet = settings.quiet && joined,
		.check = settings.check && joined,
		.host = settings.host,
		.ignored = settings.ignored,
		.report = settings.report[0] ? settings.report : NULL,
		.tally = tally[0] ? tally : NULL,
	});
}

static void join(void)
{
	struct fabric_host *joined;

	settings_init(&settings);
	if (settings_read_environment(&settings) || settings_finish(&settings)) {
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
	pthread_atfork(NULL, NULL, diag_after_fork);
	/* Prepared last, since the kernel calls the bus with its own lock held. */
	pthread_atfork(bus->before_fork, bus->after_fork_in_parent, bus->after_fork_in_child);
	kernel_configure(&(struct kernel_options){
		.host = joined,
		.bus = &bus->ops,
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
	int cancel_state;

	if (starting)
		return;
	starting = true;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(once, start);
	pthread_setcancelstate(cancel_state, NULL);
	starting = false;
	errno = saved_errno;
}

const struct fabric_host *session_host(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	start_once(&once, join);
	return host;
}

const char *session_root(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	session_host();
	start_once(&once, attach_tree);
	return root;
}

bool session_is_near_tree(void)
{
	return atomic_load_explicit(&near_tree, memory_order_relaxed) && !starting;
}

bool session_is_starting(void)
{
	return starting;
}

/* A script may change into the tree and then run `cat lid`. */
static __attribute__((constructor)) void note_working_directory(void)
{
	const int saved_errno = errno;
	char directory[512] = "";

	if (syscall(SYS_getcwd, directory, sizeof(directory)) > 0 &&
	    strstr(directory, SYSFS_TREE_MARK))
		near_tree = true;
	errno = saved_errno;
}

static void finish_findings(int status, void *unused)
{
	(void)status, (void)unused;
	kernel_exit();
	trace_close();
	diag_finish();
}

static __attribute__((destructor)) void finish(void)
{
	if (!host)
		return;
	starting = true;
	/* A handler added now runs after the destructors of libraries, which may still use RDMA. */
	on_exit(finish_findings, NULL);
	faults_leave(false);
	fabric_leave();
	faults_report_rest();
	starting = false;
}

EXPORT struct kick_hook *softhca_kick_attach(int cmd_fd, uint64_t mmap_offset, void *page)
{
	struct hca_context *context = host ? uverbs_hca_context(cmd_fd) : NULL;

	return context ? bus->attach(context, mmap_offset, page) : NULL;
}

static bool idle_while_checking(void)
{
	return check_release_sends() || polling_poll();
}

EXPORT softhca_idle_function softhca_idle_hook(bool *checking)
{
	*checking = diag_options.check;
	if (diag_options.check)
		return idle_while_checking;
	return host && host->wire.name[0] ? polling_poll : NULL;
}

EXPORT void softhca_report(const char *rule, const char *message)
{
	const enum diag_rule known = diag_rule_by_name(rule);

	diag_explain(known == RULE_COUNT ? RULE_BAD_REQUEST : known, "%s", message);
}
