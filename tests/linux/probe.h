// SPDX-License-Identifier: MIT
/*
 * A program that tries verbs and CM calls, valid and not, and prints what it got. It expects
 *nothing and knows nothing of softhca, so the same binary asks Linux. Each trial gives one line:
 *
 *	traffic RC RDMA_WRITE bad-rkey: request=REM_ACCESS_ERR state=ERR peer.state=ERR
 *
 * Two processes run every area in step. The subject prints; its peer is the other end of
 *connections. The seed picks values that must not matter, so every seed has to give the same lines.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH(item, array) \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)

enum {
	PAGE = 4096,
	BUFFER_SIZE = 4 * PAGE,
	GRH_SIZE = sizeof(struct ibv_grh),
	QKEY = 0x11112222,
	QUEUE_DEPTH = 8,
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
};

struct probe {
	bool is_subject, is_iwarp;
	struct sockaddr_in address, peer_address;
	struct ibv_context *context;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_pd *pd, *other_pd;
	struct rdma_event_channel *channel;
	/* On RoCE: by the IPv4 addresses' RoCE v2 GIDs. */
	struct ibv_ah_attr own_path, peer_path;
	uint8_t *buffer;
	struct ibv_mr *mr;
};

extern struct probe probe;

/* The areas */

void try_transitions(void);
void try_attributes(void);
void try_paths(void);
void try_regions(void);
void try_objects(void);
void try_posting(void);
void try_requests(void);
void try_traffic(void);
void try_windows(void);
void try_events(void);
void try_cm_states(void);
void try_cm_addresses(void);
void try_cm_exchanges(void);

/* probe.c: the two processes, and their output */

__attribute__((noreturn)) void give_up(const char *what, const char *file, int line);
/* For the steps that lead up to a trial. */
#define NEED(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))

uint32_t random_between(uint32_t least, uint32_t most);
/* Both processes call these. The first replaces the bytes with the other's. */
void swap_with_peer(void *bytes, size_t size);
void meet_peer(void);

/* Adds field=value to the trial's outcome. A field that is noted again becomes a list. */
void note(const char *field, const char *value);
void note_number(const char *field, long value);
void note_flag(const char *field, bool value);
/* Each notes "ok" or the error of a call that gives an errno, -1 or NULL, and says if it was ok. */
bool note_errno(const char *field, int error);
bool note_status(const char *field, int status);
bool note_object(const char *field, const void *object);
/* Prints the outcome under the trial's name. Both processes call the second. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);
__attribute__((format(printf, 1, 2))) void report_both(const char *format, ...);

/* How long to wait for something. Counted in sleeps, which a starved guest does not use up. */
enum odds {
	UNLIKELY,
	LIKELY,
	CERTAIN
};
bool sleep_on(enum odds odds, unsigned int *sleeps);
#define WAIT_FOR(odds, condition)                          \
	({                                                 \
		unsigned int sleeps_ = 0;                  \
		bool met_;                                 \
		do                                         \
			met_ = (condition);                \
		while (!met_ && sleep_on(odds, &sleeps_)); \
		met_;                                      \
	})

/* names.c */

const char *errno_name(int error);
const char *type_name(enum ibv_qp_type type);
const char *state_name(enum ibv_qp_state state);
const char *opcode_name(enum ibv_wr_opcode opcode);
const char *status_name(enum ibv_wc_status status);
const char *completion_name(enum ibv_wc_opcode opcode);
const char *event_name(enum ibv_event_type event);
const char *cm_event_name(enum rdma_cm_event_type event);
/* Valid until the next call. */
const char *rights_name(unsigned int rights);

/* queues.c: queue pairs and what comes out of them */

/* RC comes first, and is all that iWARP has. */
extern const enum ibv_qp_type qp_types[3];
#define FOR_EACH_TYPE(type)                             \
	for (const enum ibv_qp_type *(type) = qp_types; \
	     (type) < qp_types + (probe.is_iwarp ? 1 : COUNT_OF(qp_types)); (type)++)

/* With a CQ of its own for each queue. */
struct ibv_qp_init_attr new_qp_attributes(enum ibv_qp_type type);
struct ibv_qp *create_qp(enum ibv_qp_type type);
void destroy_qp(struct ibv_qp *qp);
/* A valid value for every attribute, which connect the QP to itself. */
struct ibv_qp_attr loopback_attributes(const struct ibv_qp *qp);
int required_mask(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to);
/* Takes each step from the QP's state to that one. */
void advance_qp(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state to);
struct ibv_qp *loopback_qp(enum ibv_qp_type type, enum ibv_qp_state state);
/* Does nothing on iWARP, where a T3 has no such query. */
void note_state(struct ibv_qp *qp);

struct ibv_sge buffer_sge(size_t offset, uint32_t length);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr);
int post_receive(struct ibv_qp *qp, struct ibv_sge sge);
/* Notes the status of the next completion. Without one, that is "none" and the result is false. */
bool note_completion(const char *field, struct ibv_cq *cq, enum odds odds, struct ibv_wc *wc);
/* Notes all asynchronous events in order. The odds are those of the first. */
void note_events(enum odds odds);
void discard_events(void);

/* ids.c: the CM's ids */

struct rdma_cm_id *create_id(enum rdma_port_space space);
void give_qp(struct rdma_cm_id *id);
void destroy_id(struct rdma_cm_id *id);
/* The caller acknowledges it. */
struct rdma_cm_event *next_cm_event(enum odds odds);
/* Gives the event's id. */
struct rdma_cm_id *pass_cm_event(enum rdma_cm_event_type type);
/* Notes the type and any status of the next event. */
bool note_cm_event(enum odds odds);
void resolve_address(struct rdma_cm_id *id, struct sockaddr_in address);
void resolve_route(struct rdma_cm_id *id);
/* Both call it. One gets a listener, and the active one an id with a QP and a route to that. */
struct rdma_cm_id *prepare_ids(enum rdma_port_space space, bool active);
/* Both call it with what prepare_ids() gave, and get the id that is connected. */
struct rdma_cm_id *connect_ids(struct rdma_cm_id *id, bool active);
struct rdma_conn_param connection_parameters(void);
