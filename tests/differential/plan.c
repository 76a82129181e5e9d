// SPDX-License-Identifier: MIT
/*
 * Draws plans. It leaves out only what a real adapter would settle by timing, and says so where it
 * does.
 */
#include "tests/differential/plan.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
	/* What a segment carries on an Ethernet of 9000 bytes: that of a send, and of the rest. */
	UNTAGGED_PAYLOAD = 8936,
	TAGGED_PAYLOAD = 8940,
	/* The wire sends no more without an answer, and asks for a longer read in parts. */
	MAX_BURST = 32,
	SGE_GAP = 16,
	PSN_LIMIT = 1 << 24,
};

struct draw {
	struct plan *plan;
	uint64_t state;
	bool is_iwarp;
	bool is_bound[2]; /* each end's window, if all goes well */
	unsigned int receives[2];
};

static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static uint64_t any(struct draw *draw)
{
	return mix(draw->state += 0x9e3779b97f4a7c15);
}

static uint32_t below(struct draw *draw, uint32_t limit)
{
	return any(draw) % limit;
}

static bool one_in(struct draw *draw, uint32_t count)
{
	return !below(draw, count);
}

uint64_t plan_word(const struct plan *plan, unsigned int end, uint32_t offset)
{
	return mix(plan->seed << 32 | (offset + end + 1));
}

static bool is_fetch(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_READ || opcode_is_atomic(opcode);
}

static bool is_local(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV;
}

static bool is_one_sided(enum ibv_wr_opcode opcode)
{
	return !is_local(opcode) && !opcode_is_send(opcode);
}

static enum ibv_wr_opcode draw_opcode(struct draw *draw, unsigned int requester)
{
	/* UD has the first two, and UC the first four. */
	static const enum ibv_wr_opcode infiniband[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	static const enum ibv_wr_opcode iwarp[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						    IBV_WR_RDMA_READ };
	const struct plan *plan = draw->plan;

	if (draw->is_iwarp)
		return iwarp[below(draw, COUNT_OF(iwarp))];
	if (plan->has_windows && one_in(draw, draw->is_bound[requester] ? 8 : 2)) {
		draw->is_bound[requester] ^= true;
		return draw->is_bound[requester] ? IBV_WR_BIND_MW : IBV_WR_LOCAL_INV;
	}
	if (plan->has_windows && one_in(draw, draw->is_bound[!requester] ? 3 : 20)) {
		draw->is_bound[!requester] = false;
		return IBV_WR_SEND_WITH_INV;
	}
	return infiniband[below(draw, plan->type == IBV_QPT_UD	 ? 2
				      : plan->type == IBV_QPT_UC ? 4
								 : COUNT_OF(infiniband))];
}

static uint32_t draw_length(struct draw *draw, unsigned int requester, enum ibv_wr_opcode opcode)
{
	const uint32_t mtu = !draw->is_iwarp	      ? mtu_bytes(draw->plan->mtu[requester])
			     : opcode_is_send(opcode) ? UNTAGGED_PAYLOAD
						      : TAGGED_PAYLOAD;
	const bool is_burst = opcode == IBV_WR_RDMA_READ || plan_is_unanswered(draw->plan);
	const uint32_t most = draw->plan->type == IBV_QPT_UD ? mtu
			      : is_burst		     ? MIN(MAX_BURST * mtu, MAX_LENGTH)
							     : MAX_LENGTH;
	const uint32_t packets = 1 + below(draw, MIN(most / mtu, 3));
	const uint32_t near = packets * mtu + below(draw, 9) - 4;

	if (opcode_is_atomic(opcode))
		return sizeof(uint64_t);
	switch (below(draw, 8)) {
	case 0:
		return 0;
	case 1:
	case 2:
		return 1 + below(draw, MAX_INLINE);
	case 3:
		return below(draw, most + 1);
	case 4:
		return packets * mtu;
	default:
		return MIN(near, most);
	}
}

/* No piece is empty, since some adapters take a length of 0 for 2 GiB. */
static struct pieces cut(struct draw *draw, unsigned int slot, uint32_t length, unsigned int most)
{
	struct pieces pieces = { 0 };
	uint32_t offset = slot * SLOT_BYTES + below(draw, SGE_GAP);

	for (unsigned int left = 1 + below(draw, most); length; left--) {
		const uint32_t part = left == 1 ? length : 1 + below(draw, length);

		pieces.at[pieces.count++] = (struct piece){ offset, part, KEY_GOOD };
		offset += part + below(draw, SGE_GAP);
		length -= part;
	}
	return pieces;
}

/* A datagram's GRH takes one more SGE. */
static struct pieces cut_receive(struct draw *draw, unsigned int responder, uint32_t length)
{
	return cut(draw, SLOT_RECEIVE + draw->receives[responder], length,
		   MAX_SGES - (draw->plan->type == IBV_QPT_UD));
}

static enum key bad_key(struct draw *draw)
{
	static const enum key keys[] = { KEY_NO_RIGHTS, KEY_FOREIGN, KEY_UNKNOWN };

	return keys[below(draw, COUNT_OF(keys))];
}

static void push_over_the_end(struct draw *draw, struct piece *piece, bool aligned)
{
	piece->offset = REGION_BYTES - (aligned || !piece->length ? 0 : below(draw, piece->length));
}

static const char *spoil_local(struct draw *draw, struct request *request)
{
	struct piece *piece;

	if (!request->local.count)
		return NULL;
	request->flags &= ~IBV_SEND_INLINE;
	piece = &request->local.at[below(draw, request->local.count)];
	if (opcode_is_atomic(request->opcode) && one_in(draw, 2)) {
		piece->length = one_in(draw, 2) ? 4 : 16;
		return "atomic's length";
	}
	if (one_in(draw, 3)) {
		push_over_the_end(draw, piece, false);
		return "local bounds";
	}
	piece->key = bad_key(draw);
	return "local key";
}

static const char *spoil_remote(struct draw *draw, struct request *request)
{
	const bool atomic = opcode_is_atomic(request->opcode);

	if (atomic && one_in(draw, 2)) {
		request->remote.offset += 1 + below(draw, 7);
		return "alignment";
	}
	if (one_in(draw, 3)) {
		push_over_the_end(draw, &request->remote, atomic);
		return "remote bounds";
	}
	request->remote.key =
		draw->plan->has_windows && one_in(draw, 2) ? KEY_WINDOW : bad_key(draw);
	return "remote key";
}

static const char *spoil_receive(struct draw *draw, struct request *request, unsigned int responder)
{
	const uint32_t length = request->remote.length;

	if (!length || one_in(draw, 3)) {
		request->has_receive = false;
		return "no receive";
	}
	if (one_in(draw, 2)) {
		request->receive = cut_receive(draw, responder,
					       one_in(draw, 2) ? length - 1 : below(draw, length));
		return "short receive";
	}
	request->receive.at[below(draw, request->receive.count)].key = bad_key(draw);
	return "receive's key";
}

static const char *spoil_service(struct draw *draw, struct request *request, unsigned int requester)
{
	const struct plan *plan = draw->plan;

	if (plan->type == IBV_QPT_XRC_SEND) {
		request->wrong_srq = true;
		return "SRQ number";
	}
	if (plan->type != IBV_QPT_UD)
		return NULL;
	if (one_in(draw, 2)) {
		request->wrong_qkey = true;
		return "Q_Key";
	}
	request->local = cut(draw, SLOT_LOCAL, mtu_bytes(plan->mtu[requester]) + 1, MAX_SGES);
	request->flags &= ~IBV_SEND_INLINE;
	return "datagram's length";
}

/* Some of these turn out to be harmless, such as a bad key for no bytes. */
static const char *spoil(struct draw *draw, struct request *request, unsigned int requester)
{
	if (is_local(request->opcode))
		return NULL;
	if (one_in(draw, 8))
		return spoil_service(draw, request, requester);
	if (one_in(draw, 4))
		return spoil_local(draw, request);
	if (request->has_receive && (!is_one_sided(request->opcode) || one_in(draw, 2)))
		return spoil_receive(draw, request, !requester);
	return spoil_remote(draw, request);
}

/* Its buffers are looked at only when there is something to put in them. */
static bool fails_on_its_answer(const struct request *request)
{
	for (unsigned int i = 0; i < request->local.count && is_fetch(request->opcode); i++) {
		const struct piece *piece = &request->local.at[i];

		if (piece->key != KEY_GOOD || piece->offset + piece->length > REGION_BYTES)
			return true;
	}
	return false;
}

static void draw_request(struct draw *draw, struct step *step, unsigned int index, bool is_wrong)
{
	const unsigned int requester = step->requester, responder = !requester;
	const enum ibv_wr_opcode opcode = draw_opcode(draw, requester);
	const uint32_t length = is_local(opcode) ? 0 : draw_length(draw, requester, opcode);
	const bool is_single = opcode_is_atomic(opcode) || (draw->is_iwarp && is_fetch(opcode));
	struct request *request = &step->requests[index];

	*request =
		(struct request){ .opcode = opcode, .has_receive = opcode_takes_receive(opcode) };
	request->flags |= one_in(draw, 2) ? IBV_SEND_SIGNALED : 0;
	request->flags |= one_in(draw, 2) ? IBV_SEND_SOLICITED : 0;
	if (length && length <= MAX_INLINE && !is_fetch(opcode) && one_in(draw, 2))
		request->flags |= IBV_SEND_INLINE;
	request->local = cut(draw, SLOT_LOCAL + index, length, is_single ? 1 : MAX_SGES);
	request->remote.offset = (SLOT_REMOTE + index) * SLOT_BYTES +
				 below(draw, 8) * (opcode_is_atomic(opcode) ? 8 : 1);
	request->remote.length = length;
	if (draw->is_bound[responder] && one_in(draw, 2))
		request->remote.key = KEY_WINDOW;
	/* Without a fence, a request may overtake a read or an atomic before it. */
	if (index && one_in(draw, 3)) {
		request->remote.offset -= SLOT_BYTES;
		request->flags |= draw->plan->type == IBV_QPT_UD ? 0 : IBV_SEND_FENCE;
	}
	if (opcode == IBV_WR_SEND_WITH_INV || (index && fails_on_its_answer(request - 1)))
		request->flags |= IBV_SEND_FENCE;
	if (request->has_receive)
		request->receive =
			cut_receive(draw, responder, length + (one_in(draw, 2) ? 100 : 0));
	request->immediate = any(draw);
	request->swap = any(draw);
	request->compare_add = one_in(draw, 2)
				       ? plan_word(draw->plan, responder, request->remote.offset)
				       : any(draw);
	request->flaw = is_wrong ? spoil(draw, request, requester) : NULL;
	draw->receives[responder] += request->has_receive;
}

static void draw_step(struct draw *draw, struct step *step, bool is_first)
{
	const struct plan *plan = draw->plan;
	const bool is_reliable = plan->type == IBV_QPT_RC || plan->type == IBV_QPT_XRC_SEND;
	const bool is_wrong = one_in(draw, is_reliable ? 4 : 3);
	const bool may_reverse = plan->type != IBV_QPT_XRC_SEND && !(draw->is_iwarp && is_first) &&
				 (plan->oddity == ODD_NOTHING || plan->oddity == ODD_MTU);
	/*
	 * Timing decides how far its neighbours get if a request ends an iWARP connection, if it
	 * gets no answer, or if the two ends count a read's PSNs differently.
	 */
	const bool is_alone =
		(draw->is_iwarp && is_wrong) || plan->oddity == ODD_MTU || plan_is_unanswered(plan);
	unsigned int wrong;

	step->requester = may_reverse && one_in(draw, 3);
	step->solicited_only = one_in(draw, 2);
	step->drains = !draw->is_iwarp && one_in(draw, 12);
	step->count = is_alone ? 1 : 1 + below(draw, MAX_CHAIN);
	wrong = is_wrong ? below(draw, step->count) : MAX_CHAIN;
	for (unsigned int i = 0; i < step->count; i++) {
		const bool was_bound = draw->is_bound[!step->requester];

		draw_request(draw, step, i, i == wrong);
		/* No NAK will tell which of the packets were merely under way behind it. */
		if (step->requests[i].opcode == IBV_WR_SEND_WITH_INV && !was_bound) {
			draw->plan->may_time_out = true;
			step->count = i + 1;
		}
	}
	/* Its completion ends the step. On iWARP that of a read does, which follows. */
	if (!draw->is_iwarp)
		step->requests[step->count - 1].flags |= IBV_SEND_SIGNALED;
}

static void draw_connection(struct draw *draw, const struct end *e)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC,      IBV_QPT_RC,
						  IBV_QPT_RC, IBV_QPT_UC,      IBV_QPT_UC,
						  IBV_QPT_UD, IBV_QPT_XRC_SEND };
	struct plan *plan = draw->plan;

	plan->type = types[below(draw, COUNT_OF(types))];
	if (one_in(draw, 4))
		plan->oddity = one_in(draw, 3) ? ODD_MTU : below(draw, ODDITIES);
	plan->has_srq =
		plan->type == IBV_QPT_XRC_SEND || (plan->type != IBV_QPT_UC && one_in(draw, 4));
	plan->has_windows = plan->type == IBV_QPT_RC && one_in(draw, 3);
	plan->mtu[0] = plan->mtu[1] = IBV_MTU_256 + below(draw, e->port.active_mtu);
	while (plan->oddity == ODD_MTU && plan->mtu[1] == plan->mtu[0])
		plan->mtu[1] = IBV_MTU_256 + below(draw, e->port.active_mtu);
	if (plan->type == IBV_QPT_UD)
		plan->mtu[0] = plan->mtu[1] = e->port.active_mtu;
	for (unsigned int end = 0; end < 2; end++)
		plan->psn[end] =
			one_in(draw, 3) ? PSN_LIMIT - 1 - below(draw, 8) : below(draw, PSN_LIMIT);
	plan->rnr_retries = below(draw, 3);
	plan->traffic_class = below(draw, 64) << 2;
	plan->hop_limit = one_in(draw, 8) ? 0 : 1 + below(draw, 255);
}

void plan_make(struct plan *plan, const struct end *e, uint64_t seed)
{
	struct draw draw = { .plan = plan,
			     .state = mix(seed),
			     .is_iwarp = !has(e, TRAIT_IB_TRANSPORT) };

	*plan = (struct plan){ .seed = seed, .type = IBV_QPT_RC };
	if (!draw.is_iwarp)
		draw_connection(&draw, e);
	plan->signals_all = one_in(&draw, 6);
	plan->rd_atomic = 1 + below(&draw, 4);
	plan->count = plan_is_unanswered(plan) ? 2 : MAX_STEPS;
	for (unsigned int i = 0; i < plan->count; i++)
		draw_step(&draw, &plan->steps[i], i == 0);
}

bool plan_is_unanswered(const struct plan *plan)
{
	return plan->oddity == ODD_IN_INIT || plan->oddity == ODD_IN_ERR ||
	       plan->oddity == ODD_PSN || plan->oddity == ODD_QPN;
}

const char *key_name(enum key key)
{
	static const char *const names[KEYS] = { [KEY_GOOD] = "good",
						 [KEY_NO_RIGHTS] = "rightless",
						 [KEY_FOREIGN] = "foreign",
						 [KEY_UNKNOWN] = "unknown",
						 [KEY_WINDOW] = "window" };

	return names[key];
}

void plan_print(FILE *out, const struct plan *plan)
{
	static const char *const types[] = { [IBV_QPT_RC] = "RC",
					     [IBV_QPT_UC] = "UC",
					     [IBV_QPT_UD] = "UD",
					     [IBV_QPT_XRC_SEND] = "XRC" };
	static const char *const oddities[ODDITIES] = {
		[ODD_NOTHING] = "",
		[ODD_MTU] = ", unequal MTUs",
		[ODD_NO_ACCESS] = ", end 1 without qp_access_flags",
		[ODD_NO_READS] = ", end 1 with max_dest_rd_atomic 0",
		[ODD_IN_RTR] = ", end 1 in RTR",
		[ODD_IN_INIT] = ", end 1 in INIT",
		[ODD_IN_ERR] = ", end 1 in ERR",
		[ODD_PSN] = ", end 1 expects an earlier PSN",
		[ODD_QPN] = ", sent to a QP that does not exist",
	};

	fprintf(out, "%s%s%s%s, rd_atomic %u", types[plan->type], plan->has_srq ? ", SRQ" : "",
		plan->signals_all ? ", sq_sig_all" : "", oddities[plan->oddity], plan->rd_atomic);
	if (plan->mtu[0])
		fprintf(out, ", MTUs %u and %u, rnr_retry %u", mtu_bytes(plan->mtu[0]),
			mtu_bytes(plan->mtu[1]), plan->rnr_retries);
}

static void print_pieces(FILE *out, const char *name, const struct piece *pieces,
			 unsigned int count)
{
	fprintf(out, " %s[", name);
	for (unsigned int i = 0; i < count; i++) {
		fprintf(out, "%s%u", i ? ", " : "", pieces[i].length);
		if (pieces[i].key != KEY_GOOD)
			fprintf(out, " %s", key_name(pieces[i].key));
		if (pieces[i].offset + pieces[i].length > REGION_BYTES)
			fprintf(out, " of which %u inside", REGION_BYTES - pieces[i].offset);
	}
	fputc(']', out);
}

static void print_request(FILE *out, const struct request *request)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "write",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "write-imm",
		[IBV_WR_SEND] = "send",
		[IBV_WR_SEND_WITH_IMM] = "send-imm",
		[IBV_WR_RDMA_READ] = "read",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "compare-swap",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "fetch-add",
		[IBV_WR_LOCAL_INV] = "invalidate",
		[IBV_WR_BIND_MW] = "bind",
		[IBV_WR_SEND_WITH_INV] = "send-inv",
	};

	fprintf(out, "%s%s%s%s%s", names[request->opcode],
		request->flags & IBV_SEND_SIGNALED ? " signalled" : "",
		request->flags & IBV_SEND_SOLICITED ? " solicited" : "",
		request->flags & IBV_SEND_INLINE ? " inline" : "",
		request->flags & IBV_SEND_FENCE ? " fenced" : "");
	print_pieces(out, "local", request->local.at, request->local.count);
	if (is_one_sided(request->opcode))
		print_pieces(out, "remote", &request->remote, 1);
	if (request->has_receive)
		print_pieces(out, "receive", request->receive.at, request->receive.count);
	if (request->flaw)
		fprintf(out, " (wrong: %s)", request->flaw);
}

void step_print(FILE *out, const struct step *step)
{
	fprintf(out, "end %u posts%s ", step->requester, step->drains ? " in SQD" : "");
	for (unsigned int i = 0; i < step->count; i++) {
		fputs(i ? "; " : "", out);
		print_request(out, &step->requests[i]);
	}
}
