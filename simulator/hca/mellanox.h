// SPDX-License-Identifier: MIT
/*
 * Decodes the formats that InfiniHost and ConnectX have in common. The program can rewrite a ring
 * at any moment, so whatever bounds an access is read from it only once.
 */
#pragma once

#include <endian.h>

#include "kernel-abi/mellanox.h"
#include "simulator/hca/hca.h"
#include "simulator/transport/rules/message.h"

enum {
	MLX_OUI = 0x02c9
};

/* The segments of a WQE that are still to be decoded. */
struct mlx_segments {
	const uint8_t *next;
	const uint8_t *end;
};

static inline uint32_t mlx_load(const __be32 *word)
{
	return be32toh(__atomic_load_n(word, __ATOMIC_ACQUIRE));
}

/* Returns the next segment, or NULL after marking the request as malformed. */
static inline const void *mlx_take_segment(struct mlx_segments *segments, size_t size,
					   struct send_request *request)
{
	const uint8_t *segment = segments->next;

	if (unlikely(segments->end - segment < (ptrdiff_t)size)) {
		request->malformed = "its WQE is too short for its opcode; does the QP's type have "
				     "that operation?";
		return NULL;
	}
	segments->next += size;
	return segment;
}

/* Starts a request: sets its opcode, operation and immediate data, and clears the rest. */
static inline void mlx_decode_opcode(struct send_request *request, uint8_t opcode, __be32 immediate)
{
	struct request_header *header = &request->header;

	request->opcode = opcode;
	request->malformed = NULL;
	request->joined = false;
	request->list.count = 0;
	header->immediate = immediate;
	header->has_immediate = opcode == MLX_OP_SEND_IMM || opcode == MLX_OP_WRITE_IMM;
	header->has_invalidate = false;
	switch (opcode) {
	case MLX_OP_SEND:
	case MLX_OP_SEND_IMM:
		header->operation = OP_SEND;
		break;
	case MLX_OP_WRITE:
	case MLX_OP_WRITE_IMM:
		header->operation = OP_WRITE;
		break;
	case MLX_OP_READ:
		header->operation = OP_READ;
		break;
	case MLX_OP_COMPARE_SWAP:
		header->operation = OP_COMPARE_SWAP;
		break;
	case MLX_OP_FETCH_ADD:
		header->operation = OP_FETCH_ADD;
		break;
	default:
		header->operation = OP_NOTHING;
		if (opcode != MLX_OP_NOP)
			request->malformed =
				"its WQE has an opcode that the adapter lacks; was the "
				"ring overwritten?";
	}
}

/* After mlx_decode_opcode(), for the adapters that have it. */
static inline void mlx_decode_send_invalidate(struct send_request *request)
{
	request->malformed = NULL;
	request->header.operation = OP_SEND;
	request->header.has_invalidate = true;
	request->header.invalidate_key = be32toh(request->header.immediate);
}

/* The remote address and atomic segments, if the operation has them. */
static inline void mlx_decode_remote(struct mlx_segments *segments, struct send_request *request)
{
	struct request_header *header = &request->header;
	const struct mlx_remote_segment *remote;
	const struct mlx_atomic_segment *atomic;

	if ((header->operation != OP_WRITE && !is_fetch(header)) ||
	    !(remote = mlx_take_segment(segments, sizeof(*remote), request)))
		return;
	header->remote_address = be64toh(remote->address);
	header->rkey = be32toh(remote->rkey);
	if (!is_atomic(header) || !(atomic = mlx_take_segment(segments, sizeof(*atomic), request)))
		return;
	header->swap_or_add = be64toh(atomic->swap_or_add);
	header->compare = be64toh(atomic->compare);
}

/* The data and inline segments that fill the rest of a WQE of at most 64 units. */
static inline void mlx_decode_gather(struct mlx_segments *segments, struct send_request *request)
{
	struct buffer *buffer = request->list.buffers;

	for (const uint8_t *at = segments->next; at < segments->end; buffer++) {
		const struct mlx_data_segment *data = (const struct mlx_data_segment *)at;
		const uint32_t word = mlx_load(&data->length), length = word & ~MLX_SEGMENT_INLINE;

		if (!(word & MLX_SEGMENT_INLINE)) {
			*buffer = (struct buffer){ .address = be64toh(data->address),
						   .key = be32toh(data->lkey),
						   .length = length };
			at += sizeof(*data);
		} else if (likely(length + sizeof(word) <= (size_t)(segments->end - at))) {
			*buffer = (struct buffer){ .inline_data = at + sizeof(word),
						   .length = length };
			at += (sizeof(word) + length + MLX_UNIT - 1) & -MLX_UNIT;
		} else {
			request->malformed =
				"inline data runs past the end of its WQE; was the ring "
				"overwritten?";
			break;
		}
	}
	request->list.count = buffer - request->list.buffers;
}

/* A scatter list, up to its terminator. most is at most DMA_MAX_PIECES. */
static inline void mlx_decode_scatter(const struct mlx_data_segment *data, uint32_t most,
				      struct buffer_list *list)
{
	uint32_t count = 0;

	for (; count < most && be32toh(data[count].lkey) != MLX_TERMINATOR_KEY; count++)
		list->buffers[count] = (struct buffer){ .address = be64toh(data[count].address),
							.key = be32toh(data[count].lkey),
							.length = be32toh(data[count].length) };
	list->count = count;
}

/* Copies gid_index as it stands; the rate has no effect here. */
void mlx_decode_address(const struct mlx_address_vector *av, struct send_request *request);

uint8_t mlx_syndrome(enum ibv_wc_status status);

/*
 * The arm doorbell of mlx4 and mem-free mthca: its first word, and the consumer counter of its
 * second, which has as many bits as counter_mask.
 */
void mlx_arm(struct hca_context *context, uint32_t command, uint32_t counter,
	     uint32_t counter_mask);

static inline void mlx_run_send_queue(struct hca_context *context, uint32_t qpn)
{
	struct qp *qp = qp_lock_by_number(&context->device, qpn);

	if (unlikely(!qp))
		return;
	qp_run(qp);
	qp_unlock(qp);
}

/* Reports a store that is no doorbell of the adapter. */
void mlx_unknown_doorbell(const struct hca_context *context, uint32_t offset, uint32_t length);

static inline uint32_t next_power_of_two(uint32_t value)
{
	return value <= 1 ? 1 : 2U << (31 - __builtin_clz(value - 1));
}
