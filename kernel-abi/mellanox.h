// SPDX-License-Identifier: MIT
// Formats that InfiniHost (mthca) and ConnectX (mlx4, mlx5) have in common.
#pragma once

#include <assert.h>
#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>

enum {
	MLX_PCI_VENDOR = 0x15b3,
	MLX_UNIT = 16,		    /* WQE sizes count in these */
	MLX_MAX_WQE_UNITS = 63,	    /* the size field has six bits */
	MLX_TERMINATOR_KEY = 0x100, /* ends a short scatter list; never issued as a key */
	MLX_NUMBER_MASK = 0xffffff, /* QP, CQ, SRQ and PD numbers */
};

enum mlx_opcode {
	MLX_OP_NOP = 0x00,
	MLX_OP_SEND_INVALIDATE = 0x01, /* not mthca */
	MLX_OP_WRITE = 0x08,
	MLX_OP_WRITE_IMM = 0x09,
	MLX_OP_SEND = 0x0a,
	MLX_OP_SEND_IMM = 0x0b,
	MLX_OP_READ = 0x10,
	MLX_OP_COMPARE_SWAP = 0x11,
	MLX_OP_FETCH_ADD = 0x12,
	MLX_OP_BIND = 0x18,
	MLX_OP_LOCAL_INVALIDATE = 0x1b, /* mlx4 only */
	MLX_OP_MASK = 0x1f,
};

enum mlx_syndrome {
	MLX_SYNDROME_LOCAL_LENGTH = 0x01,
	MLX_SYNDROME_LOCAL_QP_OPERATION = 0x02,
	MLX_SYNDROME_LOCAL_PROTECTION = 0x04,
	MLX_SYNDROME_FLUSHED = 0x05,
	MLX_SYNDROME_WINDOW_BIND = 0x06,
	MLX_SYNDROME_BAD_RESPONSE = 0x10,
	MLX_SYNDROME_LOCAL_ACCESS = 0x11,
	MLX_SYNDROME_REMOTE_INVALID_REQUEST = 0x12,
	MLX_SYNDROME_REMOTE_ACCESS = 0x13,
	MLX_SYNDROME_REMOTE_OPERATION = 0x14,
	MLX_SYNDROME_RETRIES_EXHAUSTED = 0x15,
	MLX_SYNDROME_RNR_RETRIES_EXHAUSTED = 0x16,
	MLX_SYNDROME_REMOTE_ABORT = 0x22,
	MLX_SYNDROME_GENERAL = 0xff, /* as does any value not listed */
};

/* Set in a segment's first word: the low bits count the payload bytes that follow the word. */
#define MLX_SEGMENT_INLINE 0x80000000U

struct mlx_data_segment {
	__be32 length;
	__be32 lkey;
	__be64 address;
};
static_assert(sizeof(struct mlx_data_segment) == 16, "data segment");

struct mlx_remote_segment {
	__be64 address;
	__be32 rkey;
	__be32 reserved;
};
static_assert(sizeof(struct mlx_remote_segment) == 16, "remote address segment");

struct mlx_atomic_segment {
	__be64 swap_or_add;
	__be64 compare;
};
static_assert(sizeof(struct mlx_atomic_segment) == 16, "atomic segment");

enum {
	MLX_AV_PORT_SHIFT = 24, /* in port_pd, two bits */
	MLX_AV_GRH = 0x80,	/* in grh_path_bits */
	MLX_AV_PATH_BITS_MASK = 0x7f,
	MLX_AV_SL_SHIFT = 28, /* the rest are in sl_class_flow */
	MLX_AV_CLASS_SHIFT = 20,
	MLX_AV_FLOW_MASK = 0xfffff,
};

struct mlx_address_vector {
	__be32 port_pd;
	uint8_t reserved0;
	uint8_t grh_path_bits;
	__be16 dlid;
	uint8_t reserved1;
	uint8_t gid_index; /* each adapter has its own coding of this and of the rate */
	uint8_t rate;
	uint8_t hop_limit;
	__be32 sl_class_flow;
	uint8_t dgid[16];
};
static_assert(sizeof(struct mlx_address_vector) == 32, "address vector");
static_assert(offsetof(struct mlx_address_vector, sl_class_flow) == 12, "address vector");

/* The first word of a CQ arm doorbell on mlx4 and mem-free mthca; the CQ number is below. */
enum {
	MLX_ARM_SEQUENCE_SHIFT = 28,
	MLX_ARM_SEQUENCE_MASK = 3,
	MLX_ARM_COMMAND_SHIFT = 24,
	MLX_ARM_COMMAND_MASK = 7,
	MLX_ARM_SOLICITED = 1,
	MLX_ARM_ANY = 2,
};
