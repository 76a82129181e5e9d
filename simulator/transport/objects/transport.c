// SPDX-License-Identifier: MIT
/* Starts and stops the transport in a process, and carries it across fork(). */
#include <stdlib.h>

#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/share/sharing.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/link/local/pipeline.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/iwarp.h"
#include "simulator/transport/trace.h"

const struct adapter_type *adapter_types[MAX_MODELS];

const struct transport_observer *transport_observer;

static const struct transport_hooks *above;

void queue_memory_release(struct queue_memory *memory)
{
	free(memory->heap);
	memory->heap = NULL;
	ring_release(&memory->buffer);
	ring_release(&memory->send_buffer);
	for (unsigned int i = 0; i < 2; i++) {
		ring_release(&memory->records[i]);
		ring_release(&memory->tables[i]);
	}
}

static void woken(void)
{
	transport_print_notes();
	events_deliver();
	pipelines_woken();
	faults_attend();
	qps_run_deferred();
	iwarp_tell_cm();
	above->woken();
}

int transport_start(unsigned int host, const struct transport_hooks *hooks)
{
	int error = rings_start();

	above = hooks;
	transport_observer = hooks->observer;
	if (!error)
		error = space_start(host, woken);
	if (error) {
		rings_finish();
		return error;
	}
	vma_start(sharing_enabled);
	tables_of(own_space)->counts_writes = diag_options.check;
	capture_announce();
	return 0;
}

static void forget_objects(void)
{
	qp_numbers_finish();
	cqs_finish();
	srqs_finish();
	errors_finish();
	faults_finish();
	if (transport_observer)
		transport_observer->finish();
	iwarp_finish();
	links_finish();
	regions_finish();
	vma_finish();
}

bool transport_poll(uint64_t cq_handle)
{
	/* A forked child has its parent's CQs, but not the device behind them. */
	return likely(own_space) && pipelines_poll(cq_handle);
}

void transport_settle(void)
{
	pipelines_settle();
}

void transport_at_exit(void)
{
	links_at_exit();
}

void transport_finish(void)
{
	transport_print_notes();
	space_finish();
	forget_objects();
	rings_finish();
}

void transport_after_fork(void)
{
	rings_after_fork();
	space_after_fork();
	forget_objects();
}
