// SPDX-License-Identifier: MIT
/* What the transport and an adapter's model say to each other, free of any adapter's formats. */
#pragma once

#include "simulator/memory/dma.h"
#include "simulator/memory/region.h"

struct cq_state;
struct qp;
struct receive_queue;

enum operation {
	OP_SEND,
	OP_WRITE,
	OP_READ,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_BIND,
	OP_INVALIDATE,
	OP_NOTHING,
};

/* What a request tells the responder. Fields that its operation does not use are undefined. */
struct request_header {
	uint8_t operation; /* enum operation */
	bool has_immediate;
	bool has_invalidate;
	bool solicited;
	__be32 immediate;
	uint32_t invalidate_key; /* also of OP_INVALIDATE */
	uint32_t rkey;
	uint64_t remote_address;
	uint64_t swap_or_add;
	uint64_t compare;
	union {
		struct {
			uint32_t qkey; /* UD */
			uint32_t srqn; /* XRC */
		};
		uint64_t dc_key;
	};
};

struct buffer {
	const uint8_t *inline_data; /* in the WQE; if NULL, the key and address count */
	uint64_t address;
	uint32_t key;
	uint32_t length;
};

struct buffer_list {
	uint32_t count;
	struct buffer buffers[DMA_MAX_PIECES];
};

/* A decoded send WQE. */
struct send_request {
	struct request_header header;
	/* Set for a WQE that makes no sense: "what is wrong; what to change". */
	const char *malformed;
	bool signaled;
	bool fence;
	bool joined;	/* an error CQE for the WQE before it covers this one too */
	uint8_t opcode; /* the adapter's own; handed back in the completion, as is the tag */
	uint32_t tag;
	struct {
		struct ibv_ah_attr path;
		uint32_t pd; /* of the address handle */
		uint32_t qpn;
	} datagram;		/* also of DC */
	struct binding binding; /* without pd and qpn */
	struct buffer_list list;
};

/* A decoded receive WQE. */
struct receive_request {
	uint32_t tag; /* handed back in the completion */
	uint32_t next_slot;
	struct buffer_list list;
};

struct completion {
	uint8_t status; /* enum ibv_wc_status */
	bool is_send;
	uint8_t opcode; /* of a send: from its request */
	uint8_t sl;
	uint32_t tag;
	uint32_t qpn;
	uint32_t byte_count;
	const struct request_header *header; /* NULL for a receive that failed */
	uint32_t source_qpn;
	uint32_t srqn; /* of an XRC receive, else 0 */
	uint16_t slid;
	uint32_t user_index; /* the provider's name for the QP, or for an XRC receive the SRQ */
	const uint8_t *grh;  /* that came with a datagram, or NULL */
	const uint8_t
		*payload; /* of a message that goes in the CQE, not in its receive's buffers */
};

enum {
	CQE_PAYLOAD_MAX = 64,
	WQE_TEXT_MAX = 320,
};

/*
 * The transport calls these with a QP's lock held. Those that take a space run in whichever process
 * sent the request, so they may use nothing but the shared state and ring_at().
 */
struct adapter_ops {
	/*
	 * Decodes the QP's WQE number n, counted from its last reset, or returns false if that has
	 * not been posted. Any WQE that has not completed may be asked for, and more than once.
	 */
	bool (*read_send)(const struct qp *qp, uint32_t n, struct send_request *request);

	/* How many receives have been posted beyond the first `taken`. */
	uint32_t (*receives_waiting)(const struct space *space, const struct receive_queue *queue,
				     uint32_t taken);
	void (*read_receive)(const struct space *space, const struct receive_queue *queue,
			     uint32_t slot, struct receive_request *request);

	/* These three run under the CQ's lock, and concern its CQE number cq->producer. */
	uint32_t (*cqes_pending)(const struct space *space, const struct cq_state *cq);
	void (*write_cqe)(const struct space *space, const struct cq_state *cq,
			  const struct completion *completion);
	/* Whether a process that died in write_cqe() got as far as handing the entry over. */
	bool (*cqe_written)(const struct space *space, const struct cq_state *cq);

	/* Optional. The QP has gone to RESET, and the transport has zeroed its counters. */
	void (*reset)(struct qp *qp);
	/* Optional. Shows WQE number n in the adapter's own terms, for a finding. */
	void (*describe_send)(const struct qp *qp, uint32_t n, char text[static WQE_TEXT_MAX]);
	/* iWARP only: tells the provider to flush the QP, for which the adapter writes no CQEs. */
	void (*ask_flush)(struct qp *qp);
};

struct adapter_type {
	struct ibv_device_attr limits; /* without the GUIDs */
	uint64_t firmware;	       /* major << 32 | minor << 16 | sub-minor */
	struct ibv_port_attr port;     /* without what the fabric knows: state, LIDs, counters */
	uint32_t qp_table_size;	       /* a power of two; live QP numbers differ modulo this */
	bool constant_key_tag;
	bool has_timestamps;
	bool has_reregistration;
	bool can_block_own_multicast;
	bool can_ignore_overrun;
	bool has_stray_records; /* its provider may get them from the program, 8 bytes at a time */
	bool arms_by_command;	/* REQ_NOTIFY_CQ, where others have a doorbell */
	struct adapter_ops ops;
};

/* Timestamps count nanoseconds of CLOCK_MONOTONIC. */
enum {
	TIMESTAMP_KHZ = 1000000,
	TIMESTAMP_BITS = 48
};
