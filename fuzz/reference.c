// SPDX-License-Identifier: MIT
// The reference model of RC and UC.
#include "fuzz/reference.h"

#include <errno.h>
#include <sys/param.h>

enum {
	PATH_MTU = 256 /* as side_connect() sets it */
};

static void notify(struct expected_cq *cq, bool solicited)
{
	if (cq->arming >= (solicited ? ARMED_SOLICITED : ARMED_ANY))
		cq->event_due = true;
}

static void expect(struct expected_cq *cq, struct ibv_wc wc, uint32_t frees)
{
	cq->entries[cq->written++ % MAX_PENDING] = (struct expected){ wc, frees };
	notify(cq, wc.status != IBV_WC_SUCCESS);
}

void reference_arm(struct reference *own, unsigned int index, bool solicited_only)
{
	struct expected_cq *cq = &own->cqs[index];

	cq->arming = solicited_only ? ARMED_SOLICITED : ARMED_ANY;
	cq->events_allowed++;
	cq->event_due = cq->event_seen = false;
}

struct ibv_wc reference_poll(struct reference *own, unsigned int index)
{
	struct expected_cq *cq = &own->cqs[index];
	const struct expected *entry = &cq->entries[cq->polled++ % MAX_PENDING];

	cq->outstanding -= entry->frees;
	return entry->wc;
}

static const struct receive *next_receive(struct reference *own)
{
	return own->receives_taken == own->receives_posted
		       ? NULL
		       : &own->receives[own->receives_taken++ % MAX_PENDING];
}

/* An SRQ's requests are not the QP's to flush. */
void reference_fail(struct reference *own)
{
	const struct receive *receive;

	own->failed = true;
	while (!own->side->srq && (receive = next_receive(own)))
		expect(&own->cqs[1],
		       (struct ibv_wc){ .wr_id = receive->id, .status = IBV_WC_WR_FLUSH_ERR }, 1);
}

void reference_reset(struct reference *own)
{
	if (!own->side->srq)
		own->receives_taken = own->receives_posted;
	for (int i = 0; i < 2; i++)
		own->cqs[i].polled = own->cqs[i].written;
	own->cqs[0].outstanding = 0;
	own->cqs[1].outstanding = own->receives_posted - own->receives_taken;
	own->unsignaled = 0;
	own->failed = own->sends_failed = false;
}

int reference_receive(struct reference *own, const struct ibv_recv_wr *wr)
{
	struct receive *receive = &own->receives[own->receives_posted % MAX_PENDING];

	if (own->cqs[1].outstanding == own->side->init.cap.max_recv_wr)
		return ENOMEM;
	own->cqs[1].outstanding++;
	own->receives_posted++;
	*receive = (struct receive){ .id = wr->wr_id, .count = wr->num_sge };
	memcpy(receive->sges, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	if (own->failed)
		reference_fail(own);
	return 0;
}

static uint8_t *at(struct reference *own, uint64_t address)
{
	return own->memory + (address - (uintptr_t)own->side->mr->addr);
}

/* Returns how many bytes did not fit. */
static uint32_t scatter(struct reference *own, const struct ibv_sge *sges, int count,
			const uint8_t *bytes, uint32_t length)
{
	for (int i = 0; i < count; i++) {
		const uint32_t part = MIN(length, sges[i].length);

		memcpy(at(own, sges[i].addr), bytes, part);
		bytes += part;
		length -= part;
	}
	return length;
}

static enum ibv_wc_status deliver(struct reference *peer, const struct ibv_send_wr *wr,
				  const uint8_t *bytes, uint32_t length)
{
	const struct receive *receive = next_receive(peer);
	struct ibv_wc wc = { .opcode = IBV_WC_RECV, .byte_len = length };

	if (!receive) {
		/* Only the last packet of a write needs it. */
		if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM && length)
			memcpy(at(peer, wr->wr.rdma.remote_addr), bytes,
			       (length - 1) / PATH_MTU * (size_t)PATH_MTU);
		return IBV_WC_RNR_RETRY_EXC_ERR;
	}
	wc.wr_id = receive->id;
	if (wr->opcode != IBV_WR_SEND) {
		wc.wc_flags = IBV_WC_WITH_IMM;
		wc.imm_data = wr->imm_data;
	}
	if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
		memcpy(at(peer, wr->wr.rdma.remote_addr), bytes, length);
	} else if (scatter(peer, receive->sges, receive->count, bytes, length)) {
		/* What a failed receive's buffers hold is undefined, so whatever they do is right.
		 */
		for (int i = 0; i < receive->count; i++)
			peer->undefined[peer->undefined_count++] = receive->sges[i];
		wc.status = IBV_WC_LOC_LEN_ERR;
	}
	expect(&peer->cqs[1], wc, 1);
	notify(&peer->cqs[1], wr->send_flags & IBV_SEND_SOLICITED);
	if (wc.status)
		reference_fail(peer);
	return wc.status ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS;
}

static void run_atomic(struct reference *own, const struct ibv_send_wr *wr, bool has_bad_lkey)
{
	uint8_t *target = at(own->peer, wr->wr.atomic.remote_addr);
	uint64_t value;

	memcpy(&value, target, sizeof(value));
	if (!has_bad_lkey)
		memcpy(at(own, wr->sg_list->addr), &value, sizeof(value));
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		value += wr->wr.atomic.compare_add;
	else if (value == wr->wr.atomic.compare_add)
		value = wr->wr.atomic.swap;
	memcpy(target, &value, sizeof(value));
}

static bool allows(const struct reference *own, uint32_t key, uint64_t address, uint32_t length)
{
	const struct ibv_mr *mr = own->side->mr;

	return key == mr->rkey && address - (uintptr_t)mr->addr <= REGION_SIZE - length;
}

static bool is_reliable(const struct reference *own)
{
	return own->side->qp->qp_type == IBV_QPT_RC;
}

static enum ibv_wc_status execute(struct reference *own, const struct ibv_send_wr *wr,
				  uint32_t *length)
{
	const bool atomic = wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
	struct reference *peer = own->peer;
	uint8_t bytes[REGION_SIZE];
	bool has_bad_lkey = false;

	if (own->failed || own->sends_failed)
		return IBV_WC_WR_FLUSH_ERR;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (!sge->length && wr->opcode == IBV_WR_RDMA_READ && is_mlx4(own->side->adapter))
			return IBV_WC_LOC_QP_OP_ERR;
		if (sge->length && sge->lkey != own->side->mr->lkey &&
		    !(wr->send_flags & IBV_SEND_INLINE))
			has_bad_lkey = true;
		memcpy(bytes + *length, at(own, sge->addr), sge->length);
		*length += sge->length;
	}
	/* The buffers of a read or atomic are looked at only when its response comes. */
	if (has_bad_lkey && !atomic && wr->opcode != IBV_WR_RDMA_READ)
		return IBV_WC_LOC_PROT_ERR;
	if (peer->failed)
		return IBV_WC_RETRY_EXC_ERR;
	if (wr->opcode != IBV_WR_RDMA_WRITE && wr->opcode < IBV_WR_RDMA_READ)
		return deliver(peer, wr, bytes, *length);

	/* The key and address of an empty access are not looked at. */
	if (!*length)
		return IBV_WC_SUCCESS;
	if (!(atomic ? allows(peer, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, *length)
		     : allows(peer, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, *length))) {
		if (is_reliable(peer))
			reference_fail(peer);
		return IBV_WC_REM_ACCESS_ERR;
	}
	if (atomic)
		run_atomic(own, wr, has_bad_lkey);
	if (has_bad_lkey)
		return IBV_WC_LOC_PROT_ERR;
	if (wr->opcode == IBV_WR_RDMA_READ)
		scatter(own, wr->sg_list, wr->num_sge, at(peer, wr->wr.rdma.remote_addr), *length);
	else if (!atomic)
		memcpy(at(peer, wr->wr.rdma.remote_addr), bytes, *length);
	return IBV_WC_SUCCESS;
}

int reference_send(struct reference *own, const struct ibv_send_wr *wr)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	struct ibv_wc wc = { .wr_id = wr->wr_id, .opcode = opcodes[wr->opcode] };

	if (own->cqs[0].outstanding == own->side->init.cap.max_send_wr)
		return ENOMEM;
	own->cqs[0].outstanding++;
	own->unsignaled++;
	wc.status = execute(own, wr, &wc.byte_len);
	/* Nothing tells a UC requester what became of its message. */
	if (!is_reliable(own) && wc.status >= IBV_WC_REM_INV_REQ_ERR)
		wc.status = IBV_WC_SUCCESS;
	if (wc.status || (wr->send_flags & IBV_SEND_SIGNALED) || own->side->init.sq_sig_all) {
		expect(&own->cqs[0], wc, own->unsignaled);
		own->unsignaled = 0;
	}
	if (wc.status && is_reliable(own))
		reference_fail(own);
	own->sends_failed |= wc.status != IBV_WC_SUCCESS;
	return 0;
}
