// SPDX-License-Identifier: MIT
/*
 * The fabric: hosts, adapters, ports and processes, in one shared file without pointers.
 *
 * Any process may be killed at any instruction. So a change either is a single store, or is
 * prepared where nobody looks and then published by one. It may be stopped there too, so no lock
 * guards the fabric as a whole.
 */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "simulator/fabric/fault_summary.h"
#include "simulator/fabric/heap.h"
#include "simulator/fabric/lock.h"
#include "simulator/fabric/process_table.h"

#define FABRIC_ROOT "/dev/shm"

enum {
	FABRIC_LAYOUT_VERSION = 4,
	FABRIC_NAME_MAX = 64,
	FABRIC_MAX_HOSTS = 1023,
	/* Processes claim QP numbers in blocks, so that creating a QP rarely touches the fabric. */
	QPN_BLOCK = 32,
	QPN_BLOCKS = 131072 / QPN_BLOCK,
	FABRIC_MAX_GROUPS = 8192,
	GROUP_MAX_MEMBERS = 248,
	GROUP_BUCKETS = 1024,
	DEFAULT_PKEY = 0xffff,
};

enum link_type {
	LINK_INFINIBAND,
	LINK_ROCE,
	LINK_IWARP
};

/* Rare events, counted on the port itself. */
enum port_event_counter {
	PORT_RCV_ERRORS,
	PORT_XMIT_DISCARDS,
	PORT_BAD_PKEY,
	PORT_QKEY_VIOLATIONS,
	PORT_RNR_NAKS,
	PORT_RETRANSMISSIONS,
	PORT_ACK_TIMEOUTS,
	PORT_SEQUENCE_NAKS,
	PORT_DUPLICATES,
	/* Work requests that failed; see port_count_failure(). */
	PORT_SQ_LOCAL_LENGTH,
	PORT_SQ_LOCAL_OPERATION,
	PORT_SQ_LOCAL_PROTECTION,
	PORT_SQ_FLUSHED,
	PORT_SQ_BIND,
	PORT_SQ_BAD_RESPONSE,
	PORT_SQ_INVALID_REQUEST,
	PORT_SQ_REMOTE_ACCESS,
	PORT_SQ_REMOTE_OPERATION,
	PORT_SQ_RETRIES_EXCEEDED,
	PORT_SQ_RNR_RETRIES_EXCEEDED,
	PORT_RQ_LOCAL_LENGTH,
	PORT_RQ_LOCAL_OPERATION,
	PORT_RQ_LOCAL_PROTECTION,
	PORT_RQ_FLUSHED,
	/* Requests that the responder refused. */
	PORT_RQ_INVALID_REQUEST,
	PORT_RQ_REMOTE_ACCESS,
	PORT_RQ_RNR_NAKS,
	PORT_RQ_OUT_OF_SEQUENCE,
	PORT_RQ_DATAGRAMS_DROPPED,
	PORT_CQ_OVERRUNS, /* the adapter's, on its first port */
	PORT_COUNTERS
};

/* It changes as a whole, so that the state and the count always agree. */
struct link_state {
	bool up;
	uint8_t unused;
	uint16_t version; /* makes a change fail that rests on an old view of the faults */
	uint32_t downs;
};

struct fabric_port {
	uint16_t host;
	uint8_t adapter;
	uint8_t number; /* from 1 */
	uint8_t index;	/* in its host, counting over all adapters from 0 */
	uint8_t link;	/* enum link_type */
	bool on_wire;	/* it has the addresses of its host's wire */
	union {
		_Atomic bool up;
		_Atomic struct link_state link_state;
	};
	_Atomic uint16_t lid; /* 0 on Ethernet */
	__be64 guid;
	uint8_t mac[6];
	struct in_addr ipv4;
	struct in6_addr ipv6;
	struct traffic departed; /* of processes that have left */
	_Atomic uint64_t counters[PORT_COUNTERS];
};

/* What a model tells the fabric about an adapter. */
struct adapter_spec {
	uint8_t model; /* enum hca_model_id */
	uint8_t link;  /* enum link_type */
	uint8_t ports; /* up to ADAPTER_PORTS */
	bool loopback;
	char name[13]; /* without the number that fabric_add_host() appends: "mlx4_" */
};

struct fabric_adapter {
	struct adapter_spec spec;
	char name[16];
	uint16_t host;
	uint8_t index;
	__be64 guid;
	_Atomic uint32_t resets; /* a context that is older than the last has lost its adapter */
	struct fabric_port ports[ADAPTER_PORTS];
	alignas(CACHE_LINE) struct fabric_lock atomics; /* makes atomics atomic across processes */
	_Atomic uint32_t next_qpn_block;
	/* The owner's process_id above, and the block's place in the owner's QP table below. */
	alignas(CACHE_LINE) _Atomic uint64_t qpn_blocks[QPN_BLOCKS];
};

/* The real interface through which a host reaches peers outside the fabric. */
struct wire_spec {
	char name[16]; /* empty if there is none */
	uint32_t index;
	uint32_t mtu;
	uint8_t path_mtu; /* enum ibv_mtu: the largest whose RoCE packets fit */
	uint8_t mac[6];
	struct in_addr ipv4;
};

struct fabric_host {
	uint16_t number;
	uint8_t adapter_count;
	struct wire_spec wire;
	_Atomic uint32_t wire_program; /* the checksum of what steers packets to its processes */
	struct fabric_adapter adapters[HOST_MAX_ADAPTERS];
};

/* What a process reads before it joins. Every layout starts with its version. */
struct fabric_header {
	uint32_t version;
	uint32_t size;
	_Atomic uint64_t life; /* see membership.c */
};

/* The start of the file. All else lies in the heap. */
struct fabric {
	struct fabric_header header;
	_Atomic fabric_ref heap_end;
	_Atomic fabric_token last_token;
	_Atomic uint64_t group_joins; /* less the leaves; those who died have not left */
	alignas(CACHE_LINE) _Atomic uint32_t process_count;
	_Atomic uint32_t port_changes; /* grows after anything that changes how packets travel */
	_Atomic bool has_captures;     /* some process has, or had, --pcap */
	struct fault_summary faults;
	_Atomic fabric_ref cm; /* the RDMA CM's shared state */
	_Atomic fabric_ref hosts[FABRIC_MAX_HOSTS + 1];
	_Atomic fabric_ref processes[FABRIC_MAX_PROCESSES];
	/* Lists; see list.h. */
	_Atomic fabric_ref group_members[GROUP_BUCKETS], flows, xrc_holds;
	/* Filled from the start: a host's number above the IPv4 address of its wire. */
	_Atomic uint64_t wires[FABRIC_MAX_HOSTS];
};

/* The fabric that this process has joined, or NULL. */
extern struct fabric *fabric;

/* Letters, digits, '.', '_' and '-', up to FABRIC_NAME_MAX of them. */
bool fabric_name_is_valid(const char *name);

/*
 * Maps the user's fabric of that name. Without create, a fabric that nobody uses gives -ENOENT and
 * no finding; every other failure has been reported. The caller serialises joining and leaving.
 */
int fabric_join(const char *name, bool create);

/*
 * Gives up this process's hold. The last to leave removes the directory with all that is in it.
 * The mapping stays, because other threads may still be running at exit. A forked child inherits a
 * hold of its own.
 */
void fabric_leave(void);

/* After fabric_leave(): whether no member was left. */
bool fabric_has_ended(void);

/*
 * Ends a finding about a peer that cannot be found. It is empty unless another user has a fabric
 * of the same name.
 */
const char *fabric_other_user_hint(void);

/* The process holds a token until it ends or calls exec(). Its children do not. */
fabric_token fabric_take_token(void);
bool fabric_token_is_held(fabric_token token);

/* Removes the user's fabrics whose last process was killed. */
void fabric_sweep(void);

/* The fabric's private directory, where other layers may keep files. */
const char *fabric_directory(void);

/* Makes a mutex that processes share, and that Linux takes from a holder who dies. */
void robust_mutex_init(pthread_mutex_t *mutex);

/*
 * Finds the host, or makes it with these adapters. An existing host keeps the adapters it has, so
 * the caller compares them with what it wanted. Unless wire is NULL, port 1 of the first Ethernet
 * adapter is put on it. Failures have been reported.
 */
int fabric_add_host(unsigned int number, const struct adapter_spec *specs, unsigned int count,
		    const struct wire_spec *wire, struct fabric_host **host);

/* Makes sure that the process table has this slot, which is at most the first that it lacks. */
int fabric_add_process_slot(unsigned int slot);

/* Stands for a slot that the table lacks, and reads as a process that has gone. */
extern struct fabric_process absent_process;

static inline struct fabric_process *fabric_process_at(unsigned int slot)
{
	return fabric_at(fabric->processes[slot]) ?: &absent_process;
}

/* The process of each member of the multicast group. Returns how many there are. */
unsigned int group_processes(const union ibv_gid *gid, process_id processes[GROUP_MAX_MEMBERS]);

static inline struct fabric_host *fabric_host(unsigned int number)
{
	return number <= FABRIC_MAX_HOSTS ? fabric_at(fabric->hosts[number]) : NULL;
}

static inline struct fabric_adapter *port_adapter(const struct fabric_port *port)
{
	return (struct fabric_adapter *)((const char *)(port - (port->number - 1)) -
					 offsetof(struct fabric_adapter, ports));
}

static inline bool adapter_has_port(const struct fabric_adapter *adapter, uint64_t number)
{
	return number >= 1 && number <= adapter->spec.ports;
}

/* Port k of the host, counting over all its adapters from 0, or NULL past the last. */
const struct fabric_port *host_port(const struct fabric_host *host, unsigned int k);

static inline unsigned int port_index_in_host(const struct fabric_port *port)
{
	return port->index;
}

/* A name for a port that can be stored in shared memory. It is never 0. */
static inline uint16_t port_index(const struct fabric_port *port)
{
	return port->host * HOST_MAX_PORTS + port_index_in_host(port);
}

/* Returns NULL if there is no such port. */
struct fabric_port *fabric_port(unsigned int index);

static inline void port_count(struct fabric_port *port, enum port_event_counter counter)
{
	atomic_fetch_add_explicit(&port->counters[counter], 1, memory_order_relaxed);
}

/* Counts a completion with an error, if there is a counter for its status. */
void port_count_failure(struct fabric_port *port, enum ibv_wc_status status, bool is_send);

/* All that has passed through the port since the host was made. */
struct traffic port_traffic(const struct fabric_port *port);
