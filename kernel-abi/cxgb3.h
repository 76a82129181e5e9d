// SPDX-License-Identifier: MIT
// The Chelsio T3B's command data, work requests and CQEs. Linux no longer has a header for it.
#pragma once

#include <assert.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	CXGB3_ABI_VERSION = 1,
	CXGB3_DRIVER_ID = 3,
	CXGB3_PCI_VENDOR = 0x1425,
	CXGB3_QP_IDS = 32768,
	CXGB3_MAX_SGE = 4,
	CXGB3_MAX_INLINE = 64,
};

struct cxgb3_create_cq {
	__aligned_u64 read_counter_address; /* of a u32: entries ever consumed */
};

/* A key is the offset at which to map the command file. */
struct cxgb3_create_cq_resp {
	__aligned_u64 ring_key;
	__u32 cq_id;
	__u32 log_depth;
	__u32 map_size;
	__u32 reserved;
};
static_assert(sizeof(struct cxgb3_create_cq_resp) == 24, "create CQ response");

struct cxgb3_create_qp_resp {
	__aligned_u64 ring_key;
	__aligned_u64
		doorbell_key; /* its low bits place the register, an le32 QP id, in its page */
	__u32 qp_id;
	__u32 log_slots;
	__u32 log_send_depth;
	__u32 log_receive_depth;
};
static_assert(sizeof(struct cxgb3_create_qp_resp) == 32, "create QP response");

/* In both rings, an entry is valid when it has the generation of the reader's counter. */
static inline bool cxgb3_generation(uint32_t counter, uint32_t size)
{
	return !(counter & size);
}

enum cxgb3_request_opcode {
	CXGB3_REQUEST_WRITE = 0x11,
	CXGB3_REQUEST_SEND = 0x14,
	CXGB3_REQUEST_READ = 0x16,
	CXGB3_REQUEST_RECEIVE = 0x17,
};

enum cxgb3_rdma_opcode {
	CXGB3_RDMA_WRITE = 0,
	CXGB3_RDMA_READ_REQUEST = 1,
	CXGB3_RDMA_READ_RESPONSE = 2,
	CXGB3_RDMA_SEND = 3,
	CXGB3_RDMA_SEND_SOLICITED = 5,
	CXGB3_RDMA_TERMINATE = 7,
};

enum {
	CXGB3_OPCODE_SHIFT = 24, /* these are in opcode_flags */
	CXGB3_START_AND_END = 3 << 22,
	CXGB3_READ_FENCE = 1 << 11,
	CXGB3_SOLICITED = 1 << 10,
	CXGB3_COMPLETE = 1 << 8,

	CXGB3_GENERATION_SHIFT = 31, /* in generation_flits */
	CXGB3_FLITS_MASK = 0xff,
	CXGB3_FLIT = 8,

	CXGB3_EMPTY_READ_DUMMY = 2, /* in host order, for both STags and addresses */
	CXGB3_SETUP_STAG = 1,	    /* of the kernel's own read on connecting */

	CXGB3_QP_FAILED = 1 << 0, /* in status */
	CXGB3_DOORBELL_PAUSED = 1 << 1,
};

struct cxgb3_sge {
	__be32 stag;
	__be32 length;
	__be64 address;
};

/* An SGE count of 0 means inline data. */
union cxgb3_data {
	struct cxgb3_sge sge[CXGB3_MAX_SGE];
	uint8_t bytes[CXGB3_MAX_INLINE];
};

/* One slot of the ring that sends and receives share. */
struct cxgb3_request {
	__be32 opcode_flags;
	__be32 generation_flits;
	uint32_t send_counter; /* echoed in the CQE */
	uint32_t reserved0;
	uint8_t rdma_opcode;
	uint8_t reserved1[3];
	union {
		__be32 remote_stag;
		__be32 receive_sge_count;
	};
	union {
		struct {
			__be32 length;
			__be32 sge_count;
			union cxgb3_data data;
		} send;
		struct {
			__be64 remote_address;
			__be32 length;
			__be32 sge_count;
			union cxgb3_data data;
		} write;
		struct {
			__be64 remote_address;
			struct cxgb3_sge sink;
		} read;
		struct cxgb3_sge receive[CXGB3_MAX_SGE];
	};
	uint64_t status; /* in slot 0 only; the kernel writes it */
	uint64_t reserved2;
	__be32 generation_again[2]; /* a be64, which is stored last */
};
static_assert(sizeof(struct cxgb3_request) == 128, "work request");
static_assert(offsetof(struct cxgb3_request, send.data) == 32, "send");
static_assert(offsetof(struct cxgb3_request, write.data) == 40, "write");
static_assert(offsetof(struct cxgb3_request, status) == 104, "status word");

enum {
	CXGB3_CQE_QP_SHIFT = 12, /* these are in header */
	CXGB3_CQE_QP_MASK = 0x7ffff,
	CXGB3_CQE_GENERATION = 1 << 10,
	CXGB3_CQE_STATUS_SHIFT = 5,
	CXGB3_CQE_STATUS_MASK = 0x1f,
	CXGB3_CQE_SEND_QUEUE =
		1 << 4, /* clear for a read response, although it is on the send CQ */
	CXGB3_CQE_OPCODE_MASK = 0xf,
};

enum cxgb3_status {
	CXGB3_SUCCESS = 0x00,
	CXGB3_BAD_STAG = 0x01,
	CXGB3_WRONG_PD = 0x02,
	CXGB3_WRONG_QP = 0x03,
	CXGB3_NO_ACCESS = 0x04,
	CXGB3_ADDRESS_WRAPS = 0x05,
	CXGB3_OUT_OF_BOUNDS = 0x06,
	CXGB3_INVALIDATE_SHARED = 0x07,
	CXGB3_INVALIDATE_BOUND = 0x08,
	CXGB3_FLUSHED = 0x0c,
	CXGB3_WRONG_MSN = 0x18,
};

/* After the last entry of a CQ comes a u32 that the kernel sets when one of its QPs has failed. */
struct cxgb3_completion {
	__be32 header;
	__be32 length;
	union {
		uint32_t send_counter;
		__be32 stag;
	};
	__be32 msn; /* of a receive, counted from 1 */
};
static_assert(sizeof(struct cxgb3_completion) == 16, "CQE");
