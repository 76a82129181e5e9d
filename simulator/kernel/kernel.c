// SPDX-License-Identifier: MIT
/* Runs the device for as long as the process has use for it, and sees it through fork(). */
#include "simulator/kernel/kernel.h"

#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/memory/share/sharing.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/threads/thread.h"

static struct kernel_options options;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned int references;
static _Thread_local bool holds_mutex __attribute__((tls_model("initial-exec")));

void kernel_lock(void)
{
	signals_hold();
	pthread_mutex_lock(&mutex);
	holds_mutex = true;
}

bool kernel_is_locked_here(void)
{
	return holds_mutex;
}

void kernel_unlock(void)
{
	holds_mutex = false;
	pthread_mutex_unlock(&mutex);
	signals_release();
}

void kernel_configure(const struct kernel_options *wanted)
{
	hca_offer_types();
	kernel_lock();
	options = *wanted;
	cm_start_up();
	kernel_unlock();
	sharing_enabled = !options.copy_only && !under_valgrind();
}

struct fabric_host *kernel_host(void)
{
	return options.host;
}

const struct bus_ops *kernel_bus(const struct hca_model *model)
{
	return hca_has_own_provider(model) ? &options.bus->ops : &trap_bus.ops;
}

int kernel_get_locked(void)
{
	static const struct transport_hooks hooks = { .woken = cm_woken,
						      .observer = &check_observer };
	const int error = references ? 0 : transport_start(options.host->number, &hooks);

	references += !error;
	return error;
}

void kernel_put_locked(void)
{
	if (!--references)
		transport_finish();
}

int kernel_get(void)
{
	int error;

	kernel_lock();
	error = kernel_get_locked();
	kernel_unlock();
	return error;
}

void kernel_put(void)
{
	kernel_lock();
	kernel_put_locked();
	kernel_unlock();
}

void kernel_before_fork(void)
{
	uverbs_check_fork();
	sharing_before_fork();
}

void kernel_in_parent(void)
{
	sharing_after_fork(false);
}

void kernel_in_child(void)
{
	sharing_forget();
	if (references)
		transport_after_fork();
	references = 0;
	uverbs_after_fork();
}

/* Either may be in use, whatever the settings say: an adapter may have only a stock provider. */
void kernel_bus_before_fork(void)
{
	kick_bus.before_fork();
	trap_bus.before_fork();
}

void kernel_bus_in_parent(void)
{
	trap_bus.after_fork_in_parent();
	kick_bus.after_fork_in_parent();
}

void kernel_bus_in_child(void)
{
	trap_bus.after_fork_in_child();
	kick_bus.after_fork_in_child();
}

void kernel_unshare_pages(void)
{
	sharing_after_fork(true);
}

void kernel_leave(void)
{
	transport_at_exit();
}

void kernel_exit(void)
{
	check_release_sends_at_exit();
	if (pthread_mutex_trylock(&mutex))
		return;
	/* A program may exit on an error completion before the service thread has said why. */
	if (references)
		transport_print_notes();
	uverbs_report_leaks();
	pthread_mutex_unlock(&mutex);
}
