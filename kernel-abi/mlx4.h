// SPDX-License-Identifier: MIT
// The ConnectX's registers, doorbell records, WQEs and CQEs. Command data is in Linux's header.
#pragma once

#include <rdma/mlx4-abi.h>

#include "kernel-abi/mellanox.h"

/* Mappings of the command file, in system pages. */
enum mlx4_page {
	MLX4_PAGE_UAR = 0,
	MLX4_PAGE_BLUEFLAME = 1,
	MLX4_PAGE_CLOCK = 3,
};

enum mlx4_register {
	MLX4_REG_SEND = 0x14, /* be32: QP number << 8 */
	MLX4_REG_ARM = 0x20,  /* be32: MLX_ARM_* and the CQ number; be32: consumer counter */
};

struct mlx4_clock {
	__be32 high;
	__be32 low;
};
static_assert(sizeof(struct mlx4_clock) == 8, "clock");

/* The record of a receive queue or SRQ is one be32: WQEs ever posted, modulo 65536. */
enum {
	MLX4_WQE_COUNTER_MASK = 0xffff,
	MLX4_CQ_COUNTER_MASK = 0xffffff,
};

struct mlx4_cq_record {
	__be32 consumed;
	__be32 arm; /* MLX_ARM_* and the consumer counter */
};
static_assert(sizeof(struct mlx4_cq_record) == 8, "CQ record");

enum {
	MLX4_CHUNK = 64, /* neither an inline segment nor a stamp's reach crosses one */
	MLX4_MIN_SEND_STRIDE = 64,
	MLX4_MAX_SEND_STRIDE = 1024,
	MLX4_MAX_SEND_SLOTS = 16384,
	MLX4_PREFETCH_BYTES = 2048, /* how far the adapter reads ahead of the last valid WQE */
	MLX4_MIN_SRQ_STRIDE = 32,
	MLX4_XRC_TARGET_QPN = 1 << 23, /* set in the numbers of XRC targets and no others */
};

/* Overwrites the first word of each chunk but the first in a slot that holds no WQE. */
#define MLX4_STAMP 0xffffffffU

/* In owner_opcode. WQE n is valid when this bit equals (n / slots) % 2. */
#define MLX4_WQE_OWNER 0x80000000U

enum {
	MLX4_WQE_COUNTER_SHIFT = 8, /* in owner_opcode, BlueFlame only */

	MLX4_WQE_QPN_SHIFT = 8, /* in qpn_size, BlueFlame only */
	MLX4_WQE_FENCE = 1 << 6,
	MLX4_WQE_SIZE_MASK = 0x3f,

	MLX4_WQE_SRQN_SHIFT = 8, /* in srqn_flags */
	MLX4_WQE_STRONG_ORDER = 1 << 7,
	MLX4_WQE_SIGNALED = 3 << 2,
	MLX4_WQE_SOLICITED = 1 << 1,
};

struct mlx4_control_segment {
	__be32 owner_opcode;
	__be32 qpn_size;
	__be32 srqn_flags;
	__be32 immediate; /* or the key to invalidate */
};
static_assert(sizeof(struct mlx4_control_segment) == 16, "control segment");

enum {
	MLX4_AV_VLAN = 1 << 29,	 /* in port_pd */
	MLX4_AV_RATE_OFFSET = 5, /* added to a verbs rate other than 0 */
	MLX4_AV_ETHERNET_SL_SHIFT = 29,
};

struct mlx4_datagram_segment {
	struct mlx_address_vector av;
	__be32 dest_qpn;
	__be32 qkey;
	__be16 vlan;
	uint8_t mac[6];
};
static_assert(sizeof(struct mlx4_datagram_segment) == 48, "datagram segment");

#define MLX4_BIND_ATOMIC 0x80000000U /* in access */
#define MLX4_BIND_REMOTE_WRITE 0x40000000U
#define MLX4_BIND_REMOTE_READ 0x20000000U
#define MLX4_BIND_TYPE_2 0x80000000U /* in kind */
#define MLX4_BIND_ZERO_BASED 0x40000000U

struct mlx4_bind_segment {
	__be32 access;
	__be32 kind;
	__be32 new_rkey;
	__be32 lkey;
	__be64 address;
	__be64 length;
};
static_assert(sizeof(struct mlx4_bind_segment) == 32, "bind segment");

struct mlx4_invalidate_segment {
	__be32 reserved0[2];
	__be32 key;
	__be32 reserved1[5];
};
static_assert(sizeof(struct mlx4_invalidate_segment) == 32, "invalidate segment");

/* An SRQ WQE is this and data segments; an ordinary receive WQE is data segments alone. */
struct mlx4_srq_header {
	__be16 reserved0;
	__be16 next_slot;
	__be32 reserved1[3];
};
static_assert(sizeof(struct mlx4_srq_header) == 16, "SRQ WQE header");

/* A send CQE repeats the enum mlx_opcode of its WQE. */
enum mlx4_cqe_opcode {
	MLX4_CQE_RECV_WRITE_IMM = 0x00,
	MLX4_CQE_RECV_SEND = 0x01,
	MLX4_CQE_RECV_SEND_IMM = 0x02,
	MLX4_CQE_RECV_SEND_INVALIDATE = 0x03,
	MLX4_CQE_RESIZE = 0x16,
	MLX4_CQE_ERROR = 0x1e,
};

#define MLX4_CQE_GRH 0x80000000U /* in grh_path_source */

enum {
	MLX4_CQE_VLAN = 1 << 29,	 /* in qpn */
	MLX4_CQE_PKEY_INDEX_MASK = 0x7f, /* in immediate */
	MLX4_CQE_PATH_BITS_SHIFT = 24,	 /* in grh_path_source */
	MLX4_CQE_SL_SHIFT = 12,		 /* in sl_vlan */
	MLX4_CQE_ETHERNET_SL_SHIFT = 13,

	/* In owner_opcode. CQE n is valid when the owner bit equals (n / entries) % 2. */
	MLX4_CQE_OWNER = 0x80,
	MLX4_CQE_IS_SEND = 0x40,
	MLX4_CQE_OPCODE_MASK = 0x1f,
};

/* In a ring of 64-byte entries this is the second half of each. */
struct mlx4_completion {
	__be32 qpn;
	__be32 immediate;	/* or the invalidated key, or the P_Key index */
	__be32 grh_path_source; /* low 24 bits: source QP, or for XRC the SRQ number */
	union {
		struct {
			__be16 sl_vlan;
			__be16 slid;
		};
		__be32 timestamp_high; /* bits 47:16, on a CQ created with timestamps */
	};
	__be32 checksum_status;
	__be32 byte_count;
	__be16 wqe_index; /* send: the WQE's counter; SRQ: its slot */
	uint8_t vendor_error;
	uint8_t syndrome;
	uint8_t reserved;
	uint8_t timestamp_low[2]; /* bits 15:0, big-endian */
	uint8_t owner_opcode;
};
static_assert(sizeof(struct mlx4_completion) == 32, "CQE");
static_assert(offsetof(struct mlx4_completion, wqe_index) == 24, "CQE");
static_assert(offsetof(struct mlx4_completion, timestamp_low) == 29, "CQE");
