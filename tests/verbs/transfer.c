// SPDX-License-Identifier: MIT
/* One message of any opcode and shape, with every byte and completion checked on both ends. */
#include "tests/verbs/transfer.h"

#include <endian.h>

#define GAP 64

/* A message's place in one end's buffer: pieces with poison around each. */
struct pieces {
	struct ibv_sge sges[MAX_PIECES];
	uint8_t *start[MAX_PIECES];
	unsigned count;
};

/* The list runs down through memory, so a device that ignores the later addresses is caught. */
static struct pieces lay_out(struct end *e, uint32_t length, unsigned count, unsigned misalign)
{
	struct pieces pieces = { .count = count };
	size_t offset = GAP + misalign;

	assert_true(count <= MAX_PIECES);
	for (unsigned i = count; i-- > 0;) {
		uint32_t share = length / count + (i < length % count);

		pieces.sges[i] = end_sge(e, offset, share);
		pieces.start[i] = e->buffer + offset;
		offset += share + GAP;
	}
	assert_true(offset <= END_BUFFER_SIZE);
	memset(e->buffer, POISON, offset);
	return pieces;
}

static void fill_pieces(const struct pieces *pieces, uint32_t length, uint32_t seed)
{
	uint8_t *whole = MUST(malloc(length + 1));
	size_t done = 0;

	fill_pattern(whole, length, seed);
	for (unsigned i = 0; i < pieces->count; done += pieces->sges[i++].length)
		memcpy(pieces->start[i], whole + done, pieces->sges[i].length);
	free(whole);
}

static void check_pieces(const struct pieces *pieces, uint32_t skip, uint32_t length, uint32_t seed)
{
	uint8_t *whole = MUST(calloc(1, skip + length + 1));
	size_t done = 0;

	for (unsigned i = 0; i < pieces->count; done += pieces->sges[i++].length) {
		memcpy(whole + done, pieces->start[i], pieces->sges[i].length);
		check_poison(pieces->start[i] - GAP, GAP);
		check_poison(pieces->start[i] + pieces->sges[i].length, GAP);
	}
	check_pattern(whole + skip, length, seed);
	free(whole);
}

static void request(struct link *link, const struct transfer *spec, uint32_t seed)
{
	struct end *e = link->end;
	struct pieces pieces = lay_out(e, spec->length, spec->send_pieces, spec->misalign);
	struct ibv_send_wr wr =
		link_request(link, spec->opcode, ~(uint64_t)seed, pieces.sges, pieces.count);

	wr.send_flags |= spec->flags;
	wr.imm_data = htobe32(seed);
	if (!opcode_is_send(spec->opcode))
		aim_request(&wr, link->remote.buffer.addr + GAP + 2UL * spec->misalign,
			    link->remote.buffer.rkey);
	if (spec->opcode != IBV_WR_RDMA_READ)
		fill_pieces(&pieces, spec->length, seed);
	end_sync(e);
	(spec->post ?: post_request)(link, &wr);
	struct ibv_wc wc = expect_sent(link, ~(uint64_t)seed, spec->opcode);

	if (spec->opcode == IBV_WR_RDMA_READ)
		assert_int_equal(wc.byte_len, spec->length);
	check_pieces(&pieces, 0, spec->length, seed);
}

static void check_receive(struct link *link, const struct transfer *spec, uint32_t seed)
{
	struct ibv_wc wc = expect_received(link, seed, spec->length);

	assert_int_equal(wc.opcode,
			 opcode_is_send(spec->opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_WITH_IMM), opcode_has_immediate(spec->opcode));
	if (opcode_has_immediate(spec->opcode))
		assert_int_equal(be32toh(wc.imm_data), seed);
}

static void respond(struct link *link, const struct transfer *spec, uint32_t seed)
{
	struct end *e = link->end;
	const bool send = opcode_is_send(spec->opcode);
	struct pieces pieces = lay_out(e, link->header + spec->length, send ? spec->recv_pieces : 1,
				       2 * spec->misalign);

	if (spec->opcode == IBV_WR_RDMA_READ)
		fill_pieces(&pieces, spec->length, seed);
	if (opcode_takes_receive(spec->opcode))
		post_recv_list(link, seed, pieces.sges, send ? (int)pieces.count : 0);
	end_sync(e);
	if (opcode_takes_receive(spec->opcode))
		check_receive(link, spec, seed);
	else
		await_pattern(pieces.start[0], spec->length, seed);
	check_pieces(&pieces, link->header, spec->length, seed);
}

void transfer(struct link *link, struct transfer spec)
{
	/* Each end is one thread, and both count the same transfers. */
	static _Thread_local uint32_t seed = 0x81020304;

	seed++;
	if (link->end->active)
		request(link, &spec, seed);
	else
		respond(link, &spec, seed);
	/* The responder of a read cannot tell when its buffer is free again. */
	if (spec.opcode == IBV_WR_RDMA_READ)
		end_sync(link->end);
}

bool takes_empty_entries(const struct end *e)
{
	return e->scenario->opcode != IBV_WR_RDMA_READ || has(e, TRAIT_EMPTY_READ_ENTRY);
}

uint32_t longest_message(const struct link *link, uint32_t limit)
{
	const uint32_t mtu = mtu_bytes(link->end->port.active_mtu);

	return link->options.type == IBV_QPT_UD && mtu < limit ? mtu : limit;
}
