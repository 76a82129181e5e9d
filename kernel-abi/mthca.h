// SPDX-License-Identifier: MIT
// The InfiniHost's registers, doorbell records, WQEs and CQEs, in both of its programming models:
// Tavor, driven by doorbells alone, and the mem-free Arbel. Command data is in Linux's header.
#pragma once

#include <rdma/mthca-abi.h>
#include <stdbool.h>

#include "kernel-abi/mellanox.h"

/* Every doorbell is two be32 words. The second starts with the queue's number, except for a CQ. */
enum mthca_register {
	/*
	 * Describes the first new WQE. First word: its offset (Tavor), or the count and its counter
	 * (Arbel); its fence and opcode. Second word: its size.
	 */
	MTHCA_REG_SEND = 0x10,
	/* Tavor only. First word: the first WQE's offset and size, 0 for an SRQ. Second: the count.
	 */
	MTHCA_REG_RECEIVE = 0x18,
	/* First word: the command and CQ number. Second: a parameter or the consumer counter. */
	MTHCA_REG_CQ = 0x20,
};

enum {
	MTHCA_NUMBER_SHIFT = 8, /* in a doorbell's or record's second word */
	MTHCA_DOORBELL_FENCE = 1 << 5,
	MTHCA_ARBEL_COUNT_SHIFT = 24,
	MTHCA_ARBEL_COUNTER_SHIFT = 8,
	MTHCA_ARBEL_MAX_SENDS = 255,	/* for one doorbell */
	MTHCA_TAVOR_MAX_RECEIVES = 256, /* for one doorbell, and written as 0 */
	MTHCA_WQE_COUNTER_MASK = 0xffff,

	MTHCA_TAVOR_CQ_COMMAND_SHIFT = 24,
	MTHCA_TAVOR_CQ_CONSUME = 1, /* the parameter plus one entries */
	MTHCA_TAVOR_CQ_ARM_ANY = 2,
	MTHCA_TAVOR_CQ_ARM_SOLICITED = 3,
};

/* The parameter of a Tavor arm command: the adapter uses its own consumer index. */
#define MTHCA_TAVOR_CQ_OWN_INDEX 0xffffffffU

/* Arbel only. A record is a counter, and a tag with the queue's number and the record's type. */
enum mthca_record_type {
	MTHCA_RECORD_CQ_CONSUMER = 1,
	MTHCA_RECORD_CQ_ARM = 2, /* its tag also has the sequence number and the command */
	MTHCA_RECORD_SEND = 3,
	MTHCA_RECORD_RECEIVE = 4,
	MTHCA_RECORD_SRQ = 5,
};

enum {
	MTHCA_RECORD_TYPE_SHIFT = 5,
	MTHCA_RECORD_SEQUENCE_SHIFT = 3,
	MTHCA_RECORD_SIZE = 8,
	MTHCA_RECORDS_PER_PAGE = 512,
};

enum {
	MTHCA_MIN_STRIDE = 64,
	MTHCA_LOW_BITS = 0x3f, /* a size, or what shares a word with an offset */

	MTHCA_LINK_RECEIVE = 1,	      /* in next_offset_opcode of a Tavor receive or an SRQ */
	MTHCA_LINK_DOORBELL = 1 << 7, /* in next_size: a doorbell of its own counts that WQE */
	MTHCA_LINK_FENCE = 1 << 6,

	MTHCA_WQE_SIGNALED = 1 << 3, /* in flags */
	MTHCA_WQE_SOLICITED = 1 << 1,
	MTHCA_WQE_SEND = 1 << 0,

	MTHCA_INLINE_LENGTH_MASK = 0x3ff,
};

/* Starts every WQE. The first two words describe the next WQE, and a size of 0 means none. */
struct mthca_wqe_header {
	__be32 next_offset_opcode;
	__be32 next_size;
	__be32 flags;
	__be32 immediate;
};
static_assert(sizeof(struct mthca_wqe_header) == 16, "WQE header");

enum {
	MTHCA_GIDS_PER_PORT = 32,   /* a vector's gid_index counts through all ports */
	MTHCA_AV_MESSAGE_2K = 0x30, /* in a vector's rate */
};

struct mthca_datagram_segment {
	union {
		struct mlx_address_vector av; /* Arbel */
		struct {		      /* Tavor fetches the vector from registered memory */
			__be32 reserved;
			__be32 lkey;
			__be64 address;
		} av_pointer;
	};
	__be32 dest_qpn;
	__be32 qkey;
	__be32 reserved[2];
};
static_assert(sizeof(struct mthca_datagram_segment) == 48, "datagram segment");

/* A send CQE repeats the enum mlx_opcode of its WQE; a receive has that of its last packet. */
enum mthca_cqe_opcode {
	MTHCA_CQE_SEND_LAST_IMM = 0x03,
	MTHCA_CQE_SEND_ONLY = 0x04,
	MTHCA_CQE_SEND_ONLY_IMM = 0x05,
	MTHCA_CQE_WRITE_LAST_IMM = 0x09,
	MTHCA_CQE_WRITE_ONLY_IMM = 0x0b,
	MTHCA_CQE_RECEIVE_ERROR = 0xfe,
	MTHCA_CQE_SEND_ERROR = 0xff,
};

enum {
	MTHCA_CQE_SL_SHIFT = 12, /* in sl_grh_path, whose low byte is as in an address vector */
	MTHCA_CQE_PKEY_INDEX_SHIFT = 16, /* in immediate */
	MTHCA_CQE_IS_SEND = 0x80,
	MTHCA_CQE_DEVICE_OWNS = 0x80,
};

struct mthca_completion {
	__be32 qpn;
	__be32 reserved0;
	__be32 source_qpn;
	__be16 sl_grh_path;
	__be16 slid;
	union {
		__be32 immediate; /* or the P_Key index */
		struct {
			uint8_t syndrome;
			uint8_t vendor_error;
			__be16 doorbell_count; /* Tavor: further doorbells that this flushes */
		};
	};
	__be32 byte_count;
	__be32 wqe_offset; /* in the QP's or SRQ's buffer */
	uint8_t opcode;
	uint8_t is_send;
	uint8_t reserved1;
	uint8_t owner;
};
static_assert(sizeof(struct mthca_completion) == 32, "CQE");
static_assert(offsetof(struct mthca_completion, wqe_offset) == 24, "CQE");

/*
 * No command carries a queue's geometry: provider and driver each derive it from the capacities
 * asked for, which have been checked against the adapter's limits.
 */
static inline uint32_t mthca_stride_shift(uint32_t wqe_size)
{
	return wqe_size <= MTHCA_MIN_STRIDE ? 6 : 32 - __builtin_clz(wqe_size - 1);
}

static inline uint32_t mthca_slots(bool memfree, uint32_t requests)
{
	return memfree && requests > 1 ? 1U << (32 - __builtin_clz(requests - 1)) : requests;
}

static inline uint32_t mthca_receive_size(uint32_t entries)
{
	return sizeof(struct mthca_wqe_header) + entries * MLX_UNIT;
}

/* What precedes the data of a send WQE. An atomic has one more unit, and only one entry. */
static inline uint32_t mthca_send_overhead(bool datagram)
{
	return sizeof(struct mthca_wqe_header) + (datagram ? sizeof(struct mthca_datagram_segment)
							   : sizeof(struct mlx_remote_segment));
}

static inline uint32_t mthca_send_size(bool datagram, uint32_t entries, uint32_t inline_bytes)
{
	uint32_t inline_units = (inline_bytes + sizeof(__be32) + MLX_UNIT - 1) / MLX_UNIT;

	return mthca_send_overhead(datagram) +
	       (entries > inline_units ? entries : inline_units) * MLX_UNIT;
}

/* The receive queue comes first in a QP's buffer. */
static inline uint32_t mthca_send_offset(uint32_t receive_bytes, uint32_t send_shift)
{
	return (receive_bytes + (1U << send_shift) - 1) >> send_shift << send_shift;
}
