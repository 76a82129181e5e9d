// SPDX-License-Identifier: MIT
/* Decodes the InfiniHost's send, receive and SRQ WQEs. */
#include <sys/param.h>

#include "simulator/hca/mthca/mthca.h"

/* Tavor reads the vector from a region of the QP's PD, when it comes to the WQE. */
static bool fetch_vector(const struct qp *qp, const struct mthca_datagram_segment *datagram,
			 struct mlx_address_vector *av)
{
	const struct access access = { .key = be32toh(datagram->av_pointer.lkey),
				       .pd = qp->state->pd,
				       .iova = be64toh(datagram->av_pointer.address),
				       .length = sizeof(*av) };
	DMA_LIST(list, own_space);

	return dma_add(&list, &access) == ACCESS_GRANTED &&
	       dma_read(av, &list, 0, sizeof(*av)) == DMA_DONE;
}

static void decode_datagram(const struct qp *qp, struct mlx_segments *segments,
			    struct send_request *request)
{
	const struct mthca_datagram_segment *datagram =
		mlx_take_segment(segments, sizeof(*datagram), request);
	struct mlx_address_vector av;

	if (!datagram)
		return;
	if (!is_tavor(qp->state->model)) {
		av = datagram->av;
	} else if (!fetch_vector(qp, datagram, &av)) {
		request->malformed =
			"its address handle has been destroyed, or is in another PD "
			"than the QP; keep it until the send completes, in the QP's PD";
		return;
	}
	mlx_decode_address(&av, request);
	if (request->datagram.path.is_global)
		request->datagram.path.grh.sgid_index -=
			(request->datagram.path.port_num - 1) * MTHCA_GIDS_PER_PORT;
	request->datagram.qpn = be32toh(datagram->dest_qpn) & MLX_NUMBER_MASK;
	request->header.qkey = be32toh(datagram->qkey);
}

bool mthca_read_send(const struct qp *qp, uint32_t n, struct send_request *request)
{
	const struct work_ring *queue = &qp->sq;
	const uint32_t behind = queue->rung - n;
	const struct mthca_wqe_header *header;
	struct mlx_segments segments;
	struct mthca_send_note note;
	uint32_t slot, flags;

	if (!behind || behind > queue->slots)
		return false;
	slot = queue->rung_slot - behind + (behind > queue->rung_slot ? queue->slots : 0);
	note = ((const struct mthca_send_note *)queue->table)[slot];
	header = (const struct mthca_wqe_header *)(queue->ring + (slot << queue->stride_shift));
	flags = mlx_load(&header->flags);

	mlx_decode_opcode(request, note.opcode, header->immediate);
	request->tag = queue->offset + (slot << queue->stride_shift);
	request->signaled = flags & MTHCA_WQE_SIGNALED;
	request->fence = note.fence;
	request->joined = note.chained;
	request->header.solicited = flags & MTHCA_WQE_SOLICITED;
	if (unlikely(!note.units || note.units * MLX_UNIT > 1 << queue->stride_shift)) {
		request->malformed = "the size in its doorbell or link does not fit its slot; was "
				     "the ring overwritten?";
		return true;
	}

	segments.next = (const uint8_t *)(header + 1);
	segments.end = (const uint8_t *)header + note.units * MLX_UNIT;
	if (qp->state->type == IBV_QPT_UD)
		decode_datagram(qp, &segments, request);
	else if (qp->state->type == IBV_QPT_RC || request->header.operation == OP_WRITE)
		mlx_decode_remote(&segments, request);
	mlx_decode_gather(&segments, request);
	return true;
}

uint32_t mthca_receives_waiting(const struct space *space, const struct receive_queue *queue,
				uint32_t taken)
{
	if (queue->record)
		return (mlx_load(ring_at(space, queue->record)) - taken) & MTHCA_WQE_COUNTER_MASK;
	return atomic_load_explicit(&queue->rung, memory_order_acquire) - taken;
}

void mthca_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
			struct receive_request *request)
{
	const struct mthca_wqe_header *header =
		ring_at(space, queue->ring + (slot << queue->stride_shift));
	uint32_t most = queue->max_sge;

	request->tag = slot << queue->stride_shift;
	request->next_slot = mthca_next_slot(slot, queue->slots);
	if (queue->is_srq) {
		const uint32_t linked =
			mlx_load(&header->next_offset_opcode) >> queue->stride_shift;

		request->next_slot = linked < queue->slots ? linked : 0;
	} else if (queue->table) {
		const uint8_t *size = ring_at(space, queue->table + slot);
		/*
		 * Atomic for ThreadSanitizer: a peer may have acquired `rung` for us, and left it
		 * in posted_seen, and it cannot follow an order that leads through another process.
		 */
		const uint32_t units = __atomic_load_n(size, __ATOMIC_RELAXED);

		most = MIN(most, MAX(units, 1) - 1);
	}
	mlx_decode_scatter((const struct mlx_data_segment *)(header + 1), most, &request->list);
}
