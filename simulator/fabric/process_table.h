// SPDX-License-Identifier: MIT
/* What the fabric holds of each process that has a device open. */
#pragma once

#include <linux/types.h>
#include <pthread.h>
#include <stdalign.h>

#include "simulator/fabric/fault_summary.h"
#include "simulator/fabric/lock.h"

enum {
	FABRIC_MAX_PROCESSES = 4096,
	HOST_MAX_ADAPTERS = 4,
	ADAPTER_PORTS = 2,
	WIRE_LISTENERS = 8,
	HOST_MAX_PORTS = HOST_MAX_ADAPTERS * ADAPTER_PORTS,
	/* Threads count in different rows, so that they do not fight over one cache line. */
	TRAFFIC_ROWS = 16,
};

struct traffic {
	uint64_t xmit_bytes;
	uint64_t xmit_packets;
	uint64_t rcv_bytes;
	uint64_t rcv_packets;
};

/* Payload bytes. A read counts as sent by its target, and as fetched by its requester. */
struct payload_count {
	uint64_t sent, fetched;
};

struct fabric_process {
	/* Both are robust and held by the service thread: life only once the rest is filled in. */
	pthread_mutex_t claim, life;
	_Atomic process_id id;
	uint32_t generation;
	pid_t pid;  /* as the process itself knows it */
	pid_t task; /* the service thread, which outlives main() */
	uint64_t pid_namespace;
	_Atomic uint16_t host;
	bool under_valgrind;
	_Atomic uint16_t wire_place; /* among the sockets of its host's RoCE port, from 1 */
	__be16 wire_port;	     /* the UDP port where it takes packets that others pass on */
	/* Some of the RDMA CM ports on which it listens there, or 0 */
	_Atomic uint16_t wire_listeners[WIRE_LISTENERS];
	char name[16];
	/* The run whose traffic is counted, or 0. Until it ends, the slot is for its processes. */
	_Atomic uint64_t run;
	struct payload_count before_run;
	struct fault_subject subject;
	struct remote_file space;
	struct remote_file capture;		    /* with inode 0 unless it has --pcap */
	alignas(CACHE_LINE) _Atomic uint32_t futex; /* of the service thread */
	_Atomic bool asked;			    /* for a file; see process_files.c */
	_Atomic uint32_t answers;		    /* how often it has turned to such requests */
	/* The counts of all who have had the slot on this host. */
	alignas(CACHE_LINE) struct traffic traffic[TRAFFIC_ROWS][HOST_MAX_PORTS];
};
