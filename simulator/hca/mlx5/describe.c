// SPDX-License-Identifier: MIT
/* Puts a send WQE into words for a finding, since UCX and its like write theirs without a verb. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "simulator/hca/mlx5/mlx5.h"

enum {
	BUFFERS_SHOWN = 3
};

static __attribute__((format(printf, 2, 3))) void append(char text[static WQE_TEXT_MAX],
							 const char *format, ...)
{
	const size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, WQE_TEXT_MAX - used, format, arguments);
	va_end(arguments);
}

/* As <infiniband/mlx5dv.h> has them, after MLX5_OPCODE_. */
static const char *opcode_name(uint8_t opcode)
{
	static const char *const names[] = {
		[MLX_OP_NOP] = "NOP",
		[MLX_OP_SEND_INVALIDATE] = "SEND_INVAL",
		[MLX_OP_WRITE] = "RDMA_WRITE",
		[MLX_OP_WRITE_IMM] = "RDMA_WRITE_IMM",
		[MLX_OP_SEND] = "SEND",
		[MLX_OP_SEND_IMM] = "SEND_IMM",
		[MLX_OP_READ] = "RDMA_READ",
		[MLX_OP_COMPARE_SWAP] = "ATOMIC_CS",
		[MLX_OP_FETCH_ADD] = "ATOMIC_FA",
		[MLX5_OP_UMR] = "UMR",
	};

	return opcode < ARRAY_SIZE(names) && names[opcode] ? names[opcode] : "unknown";
}

static void describe_control(const struct mlx5_wqe *wqe, char text[static WQE_TEXT_MAX])
{
	const uint32_t index_opcode = be32toh(wqe->control->index_opcode);
	const uint32_t qpn_size = be32toh(wqe->control->qpn_size);

	append(text, "WQE at block %u: opcode 0x%02x %s, index %u, qpn %#x, ds %u, fm_ce_se 0x%02x",
	       wqe->index, index_opcode & UINT8_MAX, opcode_name(index_opcode),
	       (uint16_t)(index_opcode >> MLX5_WQE_INDEX_SHIFT), qpn_size >> MLX5_WQE_QPN_SHIFT,
	       qpn_size & MLX5_WQE_SIZE_MASK, wqe->control->flags);
	if (wqe->control->immediate)
		append(text, ", imm %#x", be32toh(wqe->control->immediate));
}

static void describe_address(const struct send_request *request, char text[static WQE_TEXT_MAX])
{
	const struct ibv_ah_attr *path = &request->datagram.path;
	char gid[INET6_ADDRSTRLEN];

	append(text, " | av: dqp %#x, rlid %u", request->datagram.qpn, path->dlid);
	if (path->is_global)
		append(text, ", gid index %u, rgid %s", path->grh.sgid_index,
		       inet_ntop(AF_INET6, &path->grh.dgid, gid, sizeof(gid)));
}

static void describe_list(const struct buffer_list *list, char text[static WQE_TEXT_MAX])
{
	for (uint32_t i = 0; i < list->count && i < BUFFERS_SHOWN; i++) {
		const struct buffer *buffer = &list->buffers[i];

		if (buffer->inline_data)
			append(text, " | inline: %u bytes", buffer->length);
		else if (buffer->length == MLX5_LONGEST_SEGMENT)
			append(text,
			       " | data: length 0, which means 2 GiB, at %#" PRIx64 ", lkey %#x",
			       buffer->address, buffer->key);
		else
			append(text, " | data: %u bytes at %#" PRIx64 ", lkey %#x", buffer->length,
			       buffer->address, buffer->key);
	}
	if (list->count > BUFFERS_SHOWN)
		append(text, " | %u more", list->count - BUFFERS_SHOWN);
}

void mlx5_describe_send(const struct qp *qp, uint32_t n, char text[static WQE_TEXT_MAX])
{
	/* What a malformed WQE stops short of stays zero, and is left out. */
	struct send_request request = { 0 };
	const struct request_header *header = &request.header;
	const struct binding *binding = &request.binding;
	struct mlx5_wqe wqe;

	text[0] = '\0';
	if (!mlx5_find_wqe(qp, n, &wqe) || !mlx5_read_send(qp, n, &request))
		return;
	describe_control(&wqe, text);
	if (request.datagram.path.port_num)
		describe_address(&request, text);
	if (qp->state->type == QPT_DC_INITIATOR && request.datagram.path.port_num)
		append(text, ", dc_key %#" PRIx64, header->dc_key);
	if (qp->state->type == IBV_QPT_XRC_SEND && header->srqn)
		append(text, " | xrc: srqn %#x", header->srqn);
	if (header->remote_address || header->rkey)
		append(text, " | raddr: %#" PRIx64 ", rkey %#x", header->remote_address,
		       header->rkey);
	if (binding->length)
		append(text, " | umr: key %#x for %" PRIu64 " bytes at %#" PRIx64 ", lkey %#x",
		       binding->window_key, binding->length, binding->iova, binding->region_key);
	describe_list(&request.list, text);
}
