// SPDX-License-Identifier: MIT
// The ConnectX-5's registers, doorbell records, WQEs and CQEs. Command data is in Linux's header.
#pragma once

#include <rdma/mlx5-abi.h>

#include "kernel-abi/mellanox.h"

/* Mappings of the command file, in system pages. Each enum mlx5_ib_mmap_cmd has 256 of them. */
enum mlx5_page {
	MLX5_PAGES_PER_COMMAND = 256,
	MLX5_PAGE_CLOCK_INFO = MLX5_IB_MMAP_CLOCK_INFO * MLX5_PAGES_PER_COMMAND,
	MLX5_PAGE_FIRST_UAR = (MLX5_IB_MMAP_DEVICE_MEM + 1) * MLX5_PAGES_PER_COMMAND,
};

/* In a UAR page. Each is one store of 8 bytes. */
enum mlx5_register {
	MLX5_REG_ARM = 0x20,	    /* be32: MLX5_ARM_* and the consumer counter; be32: CQ number */
	MLX5_REG_SEND = 0x800,	    /* the start of the last WQE */
	MLX5_REG_SEND_STEP = 0x100, /* it repeats at this distance */
	MLX5_UAR_BYTES = 0x1000,
};

enum {
	MLX5_ARM_SOLICITED =
		1 << 24, /* the sequence number is above, as on mlx4, but starts at 0 */
};

/* Both count modulo 65536. Receive WQEs, SRQs and the record of a CQ are as on mlx4. */
struct mlx5_qp_record {
	__be32 receives;
	__be32 send_blocks;
};
static_assert(sizeof(struct mlx5_qp_record) == 8, "QP record");

/* A send WQE takes whole blocks, and may run past the end of the ring into its start. */
enum {
	MLX5_BLOCK = 64,
	MLX5_MAX_SEND_BYTES = 1024,
	MLX5_MAX_RECEIVE_BYTES = 512,
	MLX5_MAX_SLOTS = 32768, /* of a receive queue or SRQ, and blocks of a send queue */
};

/* Beside those of enum mlx_opcode up to MLX_OP_FETCH_ADD. */
enum mlx5_opcode {
	MLX5_OP_UMR = 0x25, /* changes a key: binds or invalidates a window */
};

enum {
	MLX5_WQE_INDEX_SHIFT = 8, /* in index_opcode: the counter of the WQE's first block */

	MLX5_WQE_QPN_SHIFT = 8, /* in qpn_size */
	MLX5_WQE_SIZE_MASK = 0xff,

	MLX5_WQE_FENCE = 6 << 5, /* in flags; either bit waits for reads and atomics */
	MLX5_WQE_SIGNALED = 1 << 3,
	MLX5_WQE_SOLICITED = 1 << 1,
};

struct mlx5_control_segment {
	__be32 index_opcode;
	__be32 qpn_size;
	uint8_t reserved[3];
	uint8_t flags;
	__be32 immediate; /* or the key to invalidate or bind */
};
static_assert(sizeof(struct mlx5_control_segment) == 16, "control segment");

/* What a data segment of length 0 stands for. */
#define MLX5_LONGEST_SEGMENT 0x80000000U

struct mlx5_xrc_segment {
	__be32 srqn;
	__be32 reserved[3];
};
static_assert(sizeof(struct mlx5_xrc_segment) == 16, "XRC segment");

#define MLX5_AV_EXTENDED 0x80000000U /* in destination: a struct mlx5_global_segment follows */

enum {
	MLX5_AV_SL_MASK = 0xf, /* in rate_sl */
	MLX5_AV_ETHERNET_SL_SHIFT = 1,
	MLX5_AV_GRH = 1 << 30, /* in grh_gid_flow; on RoCE it is clear, and a GRH is implied */
	MLX5_AV_GID_SHIFT = 20,
};

/* The address vector of a UD or DC request. It names neither a port nor a PD. */
struct mlx5_address_segment {
	union {
		__be32 qkey;
		__be64 dc_key;
	};
	__be32 destination; /* the QP or DCT number */
	uint8_t rate_sl;
	uint8_t path_bits;
	__be16 dlid; /* on RoCE, the UDP source port */
};
static_assert(sizeof(struct mlx5_address_segment) == 16, "address vector");

struct mlx5_global_segment {
	uint8_t reserved[4];
	uint8_t mac[6];
	uint8_t traffic_class;
	uint8_t hop_limit;
	__be32 grh_gid_flow;
	uint8_t dgid[16];
};
static_assert(sizeof(struct mlx5_global_segment) == 32, "extended address vector");

/* The frame's first bytes start in it, and go on in as many more units as they need. */
struct mlx5_ethernet_segment {
	__be32 reserved0;
	uint8_t checksum_flags;
	uint8_t reserved1;
	__be16 mss;
	__be32 reserved2;
	__be16 header_length;
	uint8_t header[2];
};
static_assert(sizeof(struct mlx5_ethernet_segment) == 16, "Ethernet segment");

enum {
	MLX5_UMR_INLINE = 1 << 7,	/* in flags: the translation is in the WQE */
	MLX5_UMR_CHANGES_QPN = 1 << 14, /* in mask; set for a window of type 2 */

	MLX5_KEY_FREE = 1 << 6, /* in state */

	MLX5_KEY_ATOMIC = 1 << 6, /* in access */
	MLX5_KEY_REMOTE_WRITE = 1 << 5,
	MLX5_KEY_REMOTE_READ = 1 << 4,

	MLX5_KEY_TAG_MASK = 0xff, /* in qpn_tag */
};

/* Unless it frees the key, a data segment follows: what the key is to stand for. */
struct mlx5_umr_segment {
	uint8_t flags;
	uint8_t reserved0[3];
	__be16 translation_units;
	__be16 translation_offset;
	__be64 mask; /* of the fields that change */
	uint8_t reserved1[32];

	/* The key's new context. */
	uint8_t state;
	uint8_t reserved2;
	uint8_t access;
	uint8_t reserved3;
	__be32 qpn_tag;
	__be32 reserved4[2];
	__be64 start;
	__be64 length;
	uint8_t reserved5[32];
};
static_assert(sizeof(struct mlx5_umr_segment) == 112, "UMR segment");
static_assert(offsetof(struct mlx5_umr_segment, start) == 64, "UMR segment");

enum mlx5_cqe_kind {
	MLX5_CQE_SEND = 0,
	MLX5_CQE_RECV_WRITE_IMM = 1,
	MLX5_CQE_RECV_SEND = 2,
	MLX5_CQE_RECV_SEND_IMM = 3,
	MLX5_CQE_RECV_SEND_INVALIDATE = 4,
	MLX5_CQE_RESIZE = 5,
	MLX5_CQE_SEND_ERROR = 13,
	MLX5_CQE_RECV_ERROR = 14,
	MLX5_CQE_UNWRITTEN = 15,
};

/* On RoCE this stands in the place of the service level. */
enum mlx5_packet_type {
	MLX5_PACKET_ROCE_V1,
	MLX5_PACKET_IPV6,
	MLX5_PACKET_IPV4,
};

enum {
	MLX5_CQE_GRH = 1 << 28, /* in flags_source */
	MLX5_CQE_SL_SHIFT = 24,

	MLX5_CQE_OPCODE_SHIFT = 24, /* in opcode_qpn */

	/* In kind_owner. CQE n is valid when the owner bit equals (n / entries) % 2. */
	MLX5_CQE_KIND_SHIFT = 4,
	MLX5_CQE_PAYLOAD_BEFORE = 1 << 3, /* the message is in the first half of 128 bytes */
	MLX5_CQE_PAYLOAD_WITHIN = 1 << 2, /* it is in payload */
	MLX5_CQE_OWNER = 1 << 0,
};

/* In a ring of 128-byte entries this is the second half of each. */
struct mlx5_completion {
	union {
		struct {
			uint8_t reserved0[22];
			__be16 slid;
			__be32 flags_source;
			__be32 reserved1;
		};
		uint8_t payload[32];
	};
	__be32 user_index;
	__be32 immediate; /* or the invalidated key, or the P_Key index */
	__be32 reserved2;
	__be32 byte_count;
	union {
		__be64 timestamp;
		struct {
			uint8_t reserved3[6];
			uint8_t vendor_error;
			uint8_t syndrome;
		};
	};
	__be32 opcode_qpn;
	__be16 wqe_counter; /* send: the WQE's index; receive: their count; SRQ: the slot */
	uint8_t signature;
	uint8_t kind_owner;
};
static_assert(sizeof(struct mlx5_completion) == 64, "CQE");
static_assert(offsetof(struct mlx5_completion, user_index) == 32, "CQE");
static_assert(offsetof(struct mlx5_completion, syndrome) == 55, "CQE");
