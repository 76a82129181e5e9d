// SPDX-License-Identifier: MIT
/* What a requester sends to a responder, and the reply, whichever link carries them. */
#pragma once

#include "simulator/transport/objects/adapter.h"
#include "simulator/wire/ddp.h"

enum {
	GRH_BYTES = 40
};

/* A message on its way to a responder, or some packets of one. */
struct message {
	const struct request_header *header;
	uint8_t qp_type; /* enum ibv_qp_type, of the requester */
	bool first, last;
	uint32_t psn;
	uint32_t packets;
	uint32_t total_length;
	/* The payload of this part; for a read, where it goes. */
	const struct dma_list *data;
	uint64_t data_offset;
	uint32_t length;
	/* If it stands for several packets or segments, the payload of each but the last; else 0.
	 */
	uint32_t packet_bytes;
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
	BAD_RESPONSE,	   /* the responder has accepted it, but its answer does not fit */
	LOCAL_MEMORY_GONE, /* the requester's */
	VERDICTS
};

/* What a reliable requester does about a verdict. */
enum recovery {
	RECOVERY_NONE_NEEDED,
	RECOVERY_WHEN_FREE,
	RECOVERY_AFTER_TIMEOUT,
	RECOVERY_AFTER_RNR,
	RECOVERY_REMOTE_ERROR, /* none: both QPs fail */
	RECOVERY_LOCAL_ERROR,  /* none: only the requester's fails */
};

/* All that follows from a verdict. */
struct verdict_meaning {
	const char *name;
	enum recovery recovery;
	enum ibv_wc_status status; /* of the request, once there is no more to try */
	uint8_t syndrome;	   /* of its NAK, without an RNR timer; 0 if there is none */
	enum diag_rule nak_rule;   /* a NAK has only a code, so these two explain one from a wire */
	const char *nak_text;
	enum terminate_cause terminate;	 /* refusal_cause() may know a more exact one */
	enum ibv_event_type event;	 /* for the responder's program, if its QP fails */
	enum ibv_event_type iwarp_event; /* the same after an iWARP send */
};

extern const struct verdict_meaning verdicts[VERDICTS];

/* The remote error that gives a request this status, or ACCEPTED if none does. */
enum verdict status_verdict(enum ibv_wc_status status);

struct reply {
	enum verdict verdict;
	uint8_t rnr_timer;
	uint64_t original; /* what an atomic found */
	/* The rest is set unless the verdict is ACCEPTED. */
	bool fatal;	     /* to the responder's QP */
	bool completed;	     /* a receive has told the responder's program */
	bool other_port;     /* the QP is on the adapter, but not on the port that was addressed */
	uint32_t refused_at; /* where the packet that was refused starts in the message */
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

static inline bool is_atomic(const struct request_header *header)
{
	return header->operation == OP_COMPARE_SWAP || header->operation == OP_FETCH_ADD;
}

/* Whether the data flows towards the requester. */
static inline bool is_fetch(const struct request_header *header)
{
	return header->operation == OP_READ || is_atomic(header);
}

/* Whether the adapter carries it out by itself, and sends nothing. */
static inline bool is_local_operation(const struct request_header *header)
{
	return header->operation == OP_BIND || header->operation == OP_INVALIDATE ||
	       header->operation == OP_NOTHING;
}

/* Whether it consumes a receive WQE. */
static inline bool takes_receive(const struct request_header *header)
{
	return header->operation == OP_SEND ||
	       (header->operation == OP_WRITE && header->has_immediate);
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

/* on_demand_explain() for the buffers of one of this process's requests. */
bool request_explain_page_fault(const struct send_request *request, char cause[CAUSE_MAX]);

const char *operation_name(const struct request_header *header);
const char *status_name(enum ibv_wc_status status);

/* grh.c */
void grh_encode(uint8_t bytes[GRH_BYTES], const union ibv_gid *sgid,
		const struct ibv_global_route *route, bool over_udp, const struct message *message);
void grh_build(uint8_t bytes[GRH_BYTES], const struct fabric_port *source,
	       const struct ibv_ah_attr *path, const struct message *message);
