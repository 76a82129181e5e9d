// SPDX-License-Identifier: MIT
/* What the transport's own files share. */
#pragma once

#include "simulator/transport/faults.h"
#include "simulator/transport/objects/inspect.h"
#include "simulator/transport/objects/objects.h"

enum {
	GRH_BYTES = 40,
	PSN_WINDOW = 1 << 23
};

/* How soon the service thread comes back for a lock that it could not get. */
#define LOCK_RETRY (2 * MILLISECOND)

/* A message on its way to a responder, or some packets of one. */
struct message {
	const struct request_header *header;
	uint8_t qp_type; /* enum ibv_qp_type, of the sender */
	bool first, last;
	uint32_t psn;
	uint32_t packets;
	uint32_t total_length;
	/* The payload of this part; for a read, where it goes. */
	const struct dma_list *data;
	uint64_t data_offset;
	uint32_t length;
	uint32_t source_qpn;
	uint16_t slid;
	uint8_t sl;
	bool bad_pkey;	    /* only entry 0 of a P_Key table names a partition */
	bool from_outside;  /* the fabric, so the sender will not learn a cause */
	bool spares_sender; /* its own QP gets no copy of a multicast */
	const uint8_t *grh; /* of a datagram, or NULL */
};

enum verdict {
	ACCEPTED,
	UNANSWERED,	/* dropped, or never arrived */
	RESPONDER_BUSY, /* a process that may be stopped is in the way; this try does not count */
	OUT_OF_SEQUENCE,
	NO_RECEIVE,
	INVALID_REQUEST,
	ACCESS_VIOLATION,
	OPERATION_FAILED,
	LOCAL_MEMORY_GONE, /* the requester's */
};

struct reply {
	enum verdict verdict;
	uint8_t rnr_timer;
	uint64_t original; /* what an atomic found */
	/* The rest is set unless the verdict is ACCEPTED. */
	bool fatal;	/* to the responder's QP */
	bool completed; /* a receive has told the responder's program */
	enum diag_rule rule;
	char cause[CAUSE_MAX + 100];
};

/* Sets the verdict with its cause, "what happened; what to change". */
void reply_set(struct reply *reply, enum verdict verdict, enum diag_rule rule, const char *format,
	       ...) __attribute__((cold, format(printf, 4, 5)));

/* The same with the value false, which an analyser would not see through a variadic function. */
#define reply_refuse(...)               \
	({                              \
		reply_set(__VA_ARGS__); \
		false;                  \
	})

static inline struct fabric_adapter *target_adapter(const struct target *target)
{
	return &fabric_host(target->space->process->host)->adapters[target->qp->adapter];
}

static inline struct target own_target(const struct qp *qp)
{
	return (struct target){ own_space, qp->state };
}

static inline bool is_iwarp(const struct qp *qp)
{
	return qp->context->adapter->spec.link == LINK_IWARP;
}

static inline bool is_reliable(unsigned int type)
{
	return type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV;
}

static inline bool is_atomic(const struct request_header *header)
{
	return header->operation == OP_COMPARE_SWAP || header->operation == OP_FETCH_ADD;
}

/* Whether the data flows towards the requester. */
static inline bool is_fetch(const struct request_header *header)
{
	return header->operation == OP_READ || is_atomic(header);
}

/* As the WQE has it, before any check. */
static inline uint64_t request_length(const struct send_request *request)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < request->list.count && !request->malformed; i++)
		length += request->list.buffers[i].length;
	return length;
}

static inline unsigned int mtu_shift(enum ibv_mtu mtu)
{
	return 7 + mtu;
}

static inline uint32_t packets_for(uint32_t length, enum ibv_mtu mtu)
{
	return length ? ((length - 1) >> mtu_shift(mtu)) + 1 : 1;
}

const char *operation_name(const struct request_header *header);
const char *status_name(enum ibv_wc_status status);

static inline void responder_advance(struct responder *responder, uint32_t psn, uint32_t packets,
				     bool last)
{
	const uint32_t history = responder->history + packets;

	responder->expected_psn = (psn + packets) & PSN_MASK;
	responder->history = history < PSN_WINDOW ? history : PSN_WINDOW;
	responder->messages += last;
}

static inline void counter_add(uint64_t *counter, uint32_t amount) // NOLINT(*-non-const-parameter)
{
	if (amount)
		__atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

/* A process has several rows of counters, so that its QPs and their two sides seldom share one. */
static inline struct traffic *traffic_row(const struct target *target, bool of_responder,
					  const struct fabric_port *port)
{
	struct fabric_process *process = target->space->process;
	const unsigned int half = ARRAY_SIZE(process->traffic) / 2;

	return &process->traffic[of_responder * half + target->qp->index % half]
				[port_index_in_host(port)];
}

static inline struct traffic *own_traffic(const struct qp *qp, bool of_responder,
					  const struct fabric_port *port)
{
	const struct target target = own_target(qp);

	return traffic_row(&target, of_responder, port);
}

/* Counts one side of a transfer. A reliable one has a packet that goes the other way. */
static inline void traffic_count(struct traffic *traffic, bool sends_payload, uint32_t length,
				 uint32_t packets, bool reliable)
{
	if (sends_payload) {
		counter_add(&traffic->xmit_bytes, length);
		counter_add(&traffic->xmit_packets, packets);
		counter_add(&traffic->rcv_packets, reliable);
	} else {
		counter_add(&traffic->rcv_bytes, length);
		counter_add(&traffic->rcv_packets, packets);
		counter_add(&traffic->xmit_packets, reliable);
	}
}

/* express.c: with the send lock held */
/* Returns true if the request has been carried out and completed, and else has done nothing. */
bool express_send(struct qp *qp, const struct send_request *request);
/* The full rules have just delivered a message to the target, whose receive lock is still held. */
void express_learn(struct qp *qp, const struct target *target, const struct fabric_port *source,
		   const struct fabric_port *port);

/* Whether nothing needs to see, or tamper with, each request. */
static inline bool express_is_allowed(void)
{
	return !diag_options.check && !faults_want_messages();
}

/* numbers.c */

/* Returns the new QP's place in the table, and its number in *number. */
int qp_number_take(struct device_context *context, uint32_t *number);
void qp_number_give(uint32_t index);
void qp_numbers_finish(void);

/* Which process would have the QP of that number, and where in its table. */
static inline process_id qp_number_owner(const struct fabric_adapter *adapter, uint32_t number,
					 uint32_t *index)
{
	const uint64_t entry = atomic_load_explicit(
		&adapter->qpn_blocks[number / QPN_BLOCK % QPN_BLOCKS], memory_order_acquire);

	*index = (uint32_t)entry % QPN_BLOCKS * QPN_BLOCK + number % QPN_BLOCK;
	return entry >> 32;
}

/* cq.c */

/*
 * Writes a CQE. For a receive, moves the QP's cursor to the value as if in the same step, even if
 * this process is killed in between. A lock of a QP that completes there is held.
 */
void cq_complete(struct space *space, struct cq_state *cq, const struct completion *completion,
		 struct qp_state *receiver, uint64_t cursor);
/* Whether that could be done now, without waiting for a stopped process. */
bool cq_is_ready(struct space *space, struct cq_state *cq);
/* Settles a CQE that a dead process may have been writing. */
void cq_recover(struct space *space, uint32_t number);
void cqs_finish(void);

/* srq.c */
void srqs_finish(void);

/* receive.c: with the target's receive lock held */
/* Comes before the others: maps what they need, and tells that they would not have to wait. */
bool receive_is_ready(const struct target *target);
/* The PD of the buffers that its receives name. */
uint32_t receive_pd(const struct target *target);
bool receive_fetch(const struct target *target, struct receive_request *request);
void receive_complete(const struct target *target, const struct receive_request *request,
		      struct completion *completion);
/* Needs no receive_is_ready(), and returns false if it is to be tried again. */
bool receives_flush(const struct target *target);

/* responder.c: with the target's receive lock held */
void responder_execute(const struct target *target, const struct message *message,
		       struct reply *reply);
/* Puts the QP in error after a fatal verdict, and tells its program why. */
void responder_fail(const struct target *target, const struct message *message,
		    const struct reply *reply);

/* route.c: with the send lock held, and no receive lock */
struct fabric_port *path_destination(const struct fabric_port *source,
				     const struct ibv_ah_attr *path);
/* target_try_lock() that puts a failure in the reply. */
bool target_lock(struct target *target, const struct fabric_adapter *adapter, uint32_t qpn,
		 struct reply *reply);
bool execute_xrc(struct target *target, const struct fabric_adapter *adapter,
		 const struct message *message, struct reply *reply);
void route_connected(struct qp *qp, const struct message *message, struct reply *reply);
void route_datagram(struct qp *qp, const struct send_request *request, struct message *message,
		    struct reply *reply);
/* For one of several receivers, since the others must not get it again, this waits. */
void datagram_deliver(struct fabric_port *port, uint32_t qpn, const struct message *message,
		      struct reply *reply);

/* roce_port.c and roce_requester.c */
bool roce_leads_outside(const struct fabric_port *source, const struct ibv_ah_attr *path);
/* With no QP's lock held: opens the wire if the change needs it. */
int roce_before_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
/* With both locks held: the QP is about to stop answering. */
void roce_part(struct qp *qp);
/* With the send lock held, as for the next. */
void roce_path_changed(struct qp *qp);
void roce_send_datagram(struct qp *qp, const struct send_request *request,
			const struct message *message, struct reply *reply);
void roce_finish(void);

/* roce_groups.c: with no QP's lock held, before a QP joins a group and after it has left some. */
int roce_join(const struct qp *qp, const union ibv_gid *gid);
void roce_leave_unused(void);

/* grh.c */
void grh_encode(uint8_t bytes[GRH_BYTES], const union ibv_gid *sgid,
		const struct ibv_global_route *route, bool over_udp, const struct message *message);
void grh_build(uint8_t bytes[GRH_BYTES], const struct fabric_port *source,
	       const struct ibv_ah_attr *path, const struct message *message);

/* multicast.c */
bool is_multicast(const struct fabric_port *port, const struct ibv_ah_attr *path);
/* Lists this process's QPs in a group of an Ethernet port, and returns how many there are. */
unsigned int group_own_members(const struct fabric_port *port, const union ibv_gid *gid,
			       uint32_t qpns[GROUP_MAX_MEMBERS]);
void multicast_deliver(const struct fabric_port *source, const struct ibv_ah_attr *path,
		       const struct message *message, struct reply *reply);

/* requester.c: with the send lock held */
/*
 * Checks the oldest request, and puts its buffers in place of those of a DMA_LIST(). If that fails,
 * so has the request.
 */
bool send_prepare(struct qp *qp, const struct send_request *request, struct dma_list *list);
/* One try, with nothing in the way. */
void route_message(struct qp *qp, const struct send_request *request, struct message *message,
		   struct reply *reply);
void send_execute_locally(struct qp *qp, struct send_request *request);
void send_complete(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		   uint32_t byte_count);
void send_succeed(struct qp *qp, const struct send_request *request, uint32_t length);
void send_lose(struct qp *qp, const struct send_request *request, const struct dma_list *list,
	       const struct reply *reply);
/* Completes the oldest request in error, with a finding, and takes the QP out of service. */
void send_fail(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
	       enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 5, 6)));

/* retry.c: with the send lock held. Each returns true to try again at once. */
bool retry_awaits_credit(struct qp *qp);
bool retry_no_receive(struct qp *qp, const struct send_request *request, const struct reply *reply);
bool retry_no_answer(struct qp *qp, const struct send_request *request, const struct reply *reply);
void retry_when_free(struct qp *qp);
/* Whether a stalled QP has to go on waiting. */
bool retry_is_early(struct qp *qp);
void retry_keep_cause(struct qp *qp, const struct reply *reply);
void retry_wait(struct qp *qp, uint64_t delay);
void retry_timer_expired(struct timer *timer);
uint64_t rnr_delay(unsigned int code);
uint64_t ack_timeout(const struct qp *qp);

/* modify.c: makes the alternate path the primary one */
void path_migrate(const struct target *target);
/* The same for a requester, whose peer then follows. */
void qp_migrate(struct qp *qp);

/* error.c */
/* Any process, with the receive lock held: flushes the receives and leaves the rest to the owner.
 */
void target_fail(const struct target *target);
void target_leave_note(const struct target *target, enum diag_rule rule, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The owner, with the send lock held: does all that the error states call for. */
void qp_flush(struct qp *qp);
/* Has the service thread run the QP soon. Any lock may be held. */
void qp_run_later(const struct qp *qp);
/* qp_run() for a command or a callback, which must not wait for the send CQ. */
void qp_run_or_defer(struct qp *qp);
/* With both locks held: the QP leaves the error state, or ceases to be. */
void qp_forget_error(struct qp *qp);
void errors_attend(void);
void errors_finish(void);

/* iwarp.c */
int iwarp_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
/* With the send lock held. These stand in for InfiniBand's handling of the same. */

bool iwarp_may_send(struct qp *qp, const struct send_request *request);
void iwarp_refused(struct qp *qp, const struct send_request *request, const struct reply *reply,
		   uint32_t length);
void iwarp_terminate(struct qp *qp, enum ibv_event_type event);
void iwarp_flush(struct qp *qp);
/* With both locks held. */
void iwarp_qp_destroyed(struct qp *qp);
/* On the service thread, with no QP's lock held. */
void iwarp_tell_cm(void);
void iwarp_finish(void);

/* qp.c: with both locks held */
void qp_reset(struct qp *qp);
