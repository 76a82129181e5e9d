// SPDX-License-Identifier: MIT
/*
 * Carries out the plans of DIFFERENTIAL_SEEDS ("FIRST COUNT"), and has each end write all that it
 * can see to DIFFERENTIAL_LOG.INDEX. Lines that start with # hold what differs from run to run.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/ip.h>
#include <poll.h>
#include <time.h>

#include "tests/differential/plan.h"

#define UNKNOWN_KEY_BITS 0x00250500

enum {
	MARKER_ID = 0xffff,
	MARKER_OFFSET = SLOT_LAST * SLOT_BYTES, /* which no other request reaches */
	DEPTH = 2 * MAX_RECEIVES,
	WINDOW_BYTES = MAX_CHAIN * SLOT_BYTES,
	PSN_MASK = 0xffffff,
	/* Codes of a QP's timeout: a second, 34 ms and 1 ms. */
	PATIENT = 18,
	BRISK = 13,
	IMPATIENT = 8,
};

/* What the peer's requests name. */
struct names {
	uint64_t arena;
	uint32_t rkeys[KEYS];
	uint32_t srqn;
};

struct run {
	struct end *end;
	FILE *log;
	bool is_iwarp;
	uint8_t *arena;
	uint8_t *seen;	   /* the arena, as the log has last described it */
	struct ibv_mr *mr; /* that of KEY_GOOD */
	uint32_t lkeys[KEYS];
	struct names mine, theirs;
	struct ibv_comp_channel *channel;
	struct link *control; /* see settle() */

	/* Of the current seed. */
	struct plan plan;
	char place[64];
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_mw *window;
	struct link *link;
	unsigned int receives_posted, receives_done, cq_events;
	bool is_terminated; /* iWARP */
};

/* For create_xrc(). Each end is a process. */
static struct ibv_xrcd *xrc_domain;

static bool is_xrc(const struct run *run)
{
	return run->plan.type == IBV_QPT_XRC_SEND;
}

static void note_time(const struct run *run)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	fprintf(run->log, "# time %lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec);
}

/* Waiting for all that a step has set off */

static struct ibv_cq *next_cq_event(struct run *run, int milliseconds)
{
	struct ibv_cq *cq;
	void *context;

	if (poll(&(struct pollfd){ .fd = run->channel->fd, .events = POLLIN }, 1, milliseconds) < 1)
		return NULL;
	OK(ibv_get_cq_event(run->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	run->cq_events += cq == run->recv_cq;
	return cq;
}

static void await_control(struct run *run)
{
	struct wait wait = { 0 };

	while (next_cq_event(run, 10) != run->control->recv_cq)
		keep_waiting(&wait, run->place);
	expect_received(run->control, 0, 0);
	OK(ibv_req_notify_cq(run->control->recv_cq, 0));
	post_recv(run->control, 0, 0, 1);
}

static void send_control(struct run *run)
{
	struct ibv_send_wr wr = link_request(run->control, IBV_WR_SEND, 0, NULL, 0);

	post_request(run->control, &wr);
	expect_sent(run->control, 0, IBV_WR_SEND);
}

/*
 * A message on another connection follows the step's packets through the link, and its event
 * follows the step's events. The second round starts only when the first has been dealt with.
 */
static void settle(struct run *run)
{
	end_sync(run->end);
	for (unsigned int i = 0; i < 4; i++) {
		if (i % 2 == run->end->index)
			send_control(run);
		else
			await_control(run);
	}
	while (next_cq_event(run, 0))
		continue;
}

/* Describing what has happened */

static uint8_t *grh_of(const struct run *run, uint64_t receive)
{
	return run->end->buffer + (1 + receive) * GRH_SIZE;
}

static void log_grh(const struct run *run, uint64_t receive)
{
	const struct end *e = run->end;
	struct iphdr ip;

	memcpy(&ip, grh_of(run, receive) + GRH_SIZE - sizeof(ip), sizeof(ip));
	fprintf(run->log, ", IPv%u tos %#x ttl %u length %u protocol %u, addresses %s", ip.version,
		ip.tos, ip.ttl, ntohs(ip.tot_len), ip.protocol,
		ip.saddr == e->address[e->peer].s_addr && ip.daddr == e->address[e->index].s_addr
			? "right"
			: "wrong");
}

static void log_completion(const struct run *run, const struct ibv_wc *wc, bool is_receive)
{
	fprintf(run->log, "%s %" PRIu64 ": %s", is_receive ? "receive" : "request", wc->wr_id,
		ibv_wc_status_str(wc->status));
	if (wc->status == IBV_WC_SUCCESS) {
		fprintf(run->log, ", opcode %d, flags %#x", wc->opcode, wc->wc_flags);
		if (is_receive || wc->opcode == IBV_WC_RDMA_READ)
			fprintf(run->log, ", %u bytes", wc->byte_len);
		if (wc->wc_flags & IBV_WC_WITH_IMM)
			fprintf(run->log, ", immediate %#x", wc->imm_data);
		if (wc->wc_flags & IBV_WC_WITH_INV)
			fprintf(run->log, ", invalidated %s key",
				wc->invalidated_rkey == run->mine.rkeys[KEY_WINDOW] ? "its"
										    : "another");
		if (is_receive && run->plan.type == IBV_QPT_UD) {
			fprintf(run->log, ", from %s QP",
				wc->src_qp == run->link->remote.qpn ? "the peer's" : "another");
			log_grh(run, wc->wr_id);
		}
	}
	fputc('\n', run->log);
}

static bool take_completion(struct run *run, struct ibv_cq *cq, struct ibv_wc *wc)
{
	const int count = ibv_poll_cq(cq, 1, wc);

	assert_in_range(count, 0, 1);
	if (count && wc->wr_id != MARKER_ID)
		log_completion(run, wc, cq == run->recv_cq);
	run->receives_done += count && cq == run->recv_cq;
	return count;
}

static enum ibv_wc_status await_request(struct run *run, uint64_t id)
{
	struct wait wait = { 0 };
	struct ibv_wc wc;

	while (!take_completion(run, run->send_cq, &wc) || wc.wr_id != id)
		keep_waiting(&wait, run->place);
	return wc.status;
}

static void log_events(const struct run *run)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(run->end->context, &event)) {
		fprintf(run->log, "event: %s\n", ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

static uint32_t hash(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 2166136261;

	for (size_t i = 0; i < length; i++)
		sum = (sum ^ bytes[i]) * 16777619;
	return sum;
}

static void log_slot(const struct run *run, unsigned int slot)
{
	const uint8_t *now = run->arena + (size_t)slot * SLOT_BYTES;
	uint8_t *before = run->seen + (size_t)slot * SLOT_BYTES;
	size_t start = 0, end = SLOT_BYTES;

	if (!memcmp(now, before, SLOT_BYTES))
		return;
	while (now[start] == before[start])
		start++;
	while (now[end - 1] == before[end - 1])
		end--;
	fprintf(run->log, "memory: bytes %zu to %zu of slot %u change, to %08x\n", start, end, slot,
		hash(now + start, end - start));
	memcpy(before, now, SLOT_BYTES);
}

static enum ibv_qp_state state_of(const struct run *run)
{
	if (run->is_iwarp)
		return run->is_terminated ? IBV_QPS_ERR : IBV_QPS_RTS;
	return link_state(run->link);
}

static enum ibv_qp_state observe(struct run *run)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS",	   [IBV_QPS_SQD] = "SQD",   [IBV_QPS_SQE] = "SQE",
		[IBV_QPS_ERR] = "ERR"
	};
	struct wait wait = { 0 };
	enum ibv_qp_state state;
	struct ibv_wc wc;

	settle(run);
	state = state_of(run);
	while (take_completion(run, run->send_cq, &wc))
		continue;
	while (take_completion(run, run->recv_cq, &wc) ||
	       (state == IBV_QPS_ERR && !run->srq && run->receives_done < run->receives_posted))
		keep_waiting(&wait, run->place);
	/* What is posted to a QP in error is flushed in the adapter's own time. */
	if (end_swap_number(run->end, state) == IBV_QPS_ERR || state == IBV_QPS_ERR)
		settle(run);
	fprintf(run->log, "state: %s, after %u events of the receive CQ\n", names[state],
		run->cq_events);
	log_events(run);
	for (unsigned int slot = 0; slot < SLOTS; slot++)
		log_slot(run, slot);
	return state;
}

/* Posting */

static int fill_sges(const struct run *run, struct ibv_sge *sges, const struct pieces *pieces)
{
	for (unsigned int i = 0; i < pieces->count; i++)
		sges[i] = (struct ibv_sge){ run->mine.arena + pieces->at[i].offset,
					    pieces->at[i].length, run->lkeys[pieces->at[i].key] };
	return pieces->count;
}

static void post_receive(struct run *run, const struct pieces *pieces)
{
	const bool has_grh = run->plan.type == IBV_QPT_UD;
	struct ibv_sge sges[1 + MAX_SGES] = { { (uintptr_t)grh_of(run, run->receives_posted),
						GRH_SIZE, run->end->mr->lkey } };
	const int count = has_grh + fill_sges(run, sges + has_grh, pieces);

	post_recv_list(run->link, run->receives_posted++, sges, count);
}

static struct ibv_send_wr work_request(const struct run *run, const struct request *request,
				       uint64_t id, struct ibv_sge *sges)
{
	const int count = fill_sges(run, sges, &request->local);
	struct ibv_send_wr wr = link_request(run->link, request->opcode, id, sges, count);

	wr.send_flags = request->flags;
	wr.imm_data = request->immediate;
	wr.qp_type.xrc.remote_srqn = run->theirs.srqn + (request->wrong_srq ? 0x4000 : 0);
	if (run->plan.type == IBV_QPT_UD)
		wr.wr.ud.remote_qkey += request->wrong_qkey;
	else
		aim_request(&wr, run->theirs.arena + request->remote.offset,
			    run->theirs.rkeys[request->remote.key]);
	if (opcode_is_atomic(wr.opcode)) {
		wr.wr.atomic.compare_add = request->compare_add;
		wr.wr.atomic.swap = request->swap;
	} else if (wr.opcode == IBV_WR_SEND_WITH_INV) {
		wr.invalidate_rkey = run->theirs.rkeys[KEY_WINDOW];
	} else if (wr.opcode == IBV_WR_LOCAL_INV) {
		wr.invalidate_rkey = run->mine.rkeys[KEY_WINDOW];
	}
	return wr;
}

/* On iWARP only a read's completion tells that the peer has taken what came before. */
static bool peer_has_taken_all(struct run *run)
{
	struct ibv_sge sge = { run->mine.arena + MARKER_OFFSET, 1, run->lkeys[KEY_GOOD] };
	struct ibv_send_wr wr = link_request(run->link, IBV_WR_RDMA_READ, MARKER_ID, &sge, 1), *bad;

	aim_request(&wr, run->theirs.arena + MARKER_OFFSET, run->theirs.rkeys[KEY_GOOD]);
	return !ibv_post_send(run->link->qp, &wr, &bad) &&
	       await_request(run, MARKER_ID) == IBV_WC_SUCCESS;
}

static void post_requests(struct run *run, const struct step *step)
{
	const bool drains = step->drains && state_of(run) == IBV_QPS_RTS;
	struct ibv_sge sges[MAX_CHAIN][MAX_SGES] = { 0 };
	struct ibv_send_wr wrs[MAX_CHAIN];

	for (unsigned int i = 0; i < step->count; i++) {
		wrs[i] = work_request(run, &step->requests[i], i, sges[i]);
		wrs[i].next = i + 1 < step->count ? &wrs[i + 1] : NULL;
		if (wrs[i].opcode != IBV_WR_BIND_MW)
			continue;
		wrs[i].bind_mw.mw = run->window;
		wrs[i].bind_mw.rkey = run->mine.rkeys[KEY_WINDOW];
		wrs[i].bind_mw.bind_info = (struct ibv_mw_bind_info){
			run->mr, run->mine.arena + (uint64_t)SLOT_REMOTE * SLOT_BYTES, WINDOW_BYTES,
			ACCESS_REMOTE
		};
	}
	if (drains)
		link_move(run->link, IBV_QPS_SQD);
	post_request(run->link, wrs);
	if (drains)
		link_move(run->link, IBV_QPS_RTS);
	if (run->is_iwarp)
		run->is_terminated = !peer_has_taken_all(run);
	else
		await_request(run, step->count - 1);
}

/* Each end is told by an asynchronous event, and by a completion event for the flush. */
static void await_termination(struct run *run)
{
	struct pollfd async = { .fd = run->end->context->async_fd, .events = POLLIN };
	struct wait wait = { 0 };

	run->is_terminated = end_swap_number(run->end, run->is_terminated) || run->is_terminated;
	if (!run->is_terminated)
		return;
	while (poll(&async, 1, 10) < 1)
		keep_waiting(&wait, run->place);
	while (next_cq_event(run, 10) != run->recv_cq)
		keep_waiting(&wait, run->place);
}

/* Gives this end's state afterwards. */
static enum ibv_qp_state take_step(struct run *run, unsigned int index)
{
	const struct step *step = &run->plan.steps[index];
	const bool requests = step->requester == run->end->index;

	snprintf(run->place, sizeof(run->place), "step %u of seed %" PRIu64, index, run->plan.seed);
	fprintf(run->log, "step %u: ", index);
	step_print(run->log, step);
	fputc('\n', run->log);
	note_time(run);
	if (!requests) {
		OK(ibv_req_notify_cq(run->recv_cq, step->solicited_only));
		for (unsigned int i = 0; i < step->count; i++) {
			if (step->requests[i].has_receive)
				post_receive(run, &step->requests[i].receive);
		}
	}
	end_sync(run->end);
	if (requests)
		post_requests(run, step);
	if (run->is_iwarp)
		await_termination(run);
	return observe(run);
}

/* Connecting */

static struct ibv_qp *create_xrc(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex sender = { .qp_type = IBV_QPT_XRC_SEND,
					      .send_cq = attr->send_cq,
					      .cap = attr->cap,
					      .sq_sig_all = attr->sq_sig_all,
					      .comp_mask = IBV_QP_INIT_ATTR_PD,
					      .pd = pd };
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					      .xrcd = xrc_domain };

	return ibv_create_qp_ex(pd->context, attr->qp_type == IBV_QPT_XRC_SEND ? &sender : &target);
}

static struct ibv_srq *create_srq(struct run *run)
{
	struct ibv_srq_init_attr_ex attr = { .attr = { .max_wr = DEPTH, .max_sge = MAX_SGES },
					     .comp_mask =
						     IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
						     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
					     .srq_type = IBV_SRQT_XRC,
					     .pd = run->end->pd,
					     .xrcd = xrc_domain,
					     .cq = run->recv_cq };
	struct ibv_srq *srq;

	if (!is_xrc(run))
		return MUST(ibv_create_srq(run->end->pd,
					   &(struct ibv_srq_init_attr){ .attr = attr.attr }));
	srq = MUST(ibv_create_srq_ex(run->end->context, &attr));
	OK(ibv_get_srq_num(srq, &run->mine.srqn));
	return srq;
}

static void apply_oddity(const struct run *run, struct ibv_qp_attr *attr)
{
	switch (run->plan.oddity) {
	case ODD_NO_ACCESS:
		attr->qp_access_flags = 0;
		break;
	case ODD_NO_READS:
		attr->max_dest_rd_atomic = 0;
		break;
	case ODD_PSN:
		attr->rq_psn = (attr->rq_psn - 1000) & PSN_MASK;
		break;
	default:
		break;
	}
}

static void raise_qp(struct run *run)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };
	const enum oddity oddity = run->plan.oddity;
	const bool is_odd = !run->end->active;
	struct link *link = run->link;
	struct ibv_qp_attr attr;

	if (!is_odd && oddity == ODD_QPN)
		link->remote.qpn ^= 0x4000;
	for (size_t i = 0; i < COUNT_OF(states); i++) {
		const int mask = link_attributes(link, states[i], &attr);

		attr.ah_attr.grh.traffic_class = run->plan.traffic_class;
		attr.ah_attr.grh.hop_limit = run->plan.hop_limit;
		if (is_odd)
			apply_oddity(run, &attr);
		OK(ibv_modify_qp(link->qp, &attr, mask));
		if (is_odd && ((oddity == ODD_IN_INIT && states[i] == IBV_QPS_INIT) ||
			       (oddity == ODD_IN_RTR && states[i] == IBV_QPS_RTR)))
			break;
	}
	if (is_odd && oddity == ODD_IN_ERR)
		link_move(link, IBV_QPS_ERR);
	if (run->plan.type == IBV_QPT_UD)
		link->ah = MUST(ibv_create_ah(run->end->pd, &attr.ah_attr));
}

static uint8_t timeout_of(const struct plan *plan)
{
	if (plan_is_unanswered(plan))
		return IMPATIENT;
	return plan->may_time_out ? BRISK : PATIENT;
}

static void connect_seed(struct run *run)
{
	const struct plan *plan = &run->plan;
	struct end *e = run->end;

	run->send_cq = end_cq(e, 2 * DEPTH, NULL);
	run->recv_cq = end_cq(e, 2 * DEPTH, run->channel);
	run->srq = plan->has_srq ? create_srq(run) : NULL;
	run->window = plan->has_windows ? MUST(ibv_alloc_mw(e->pd, IBV_MW_TYPE_2)) : NULL;
	run->mine.rkeys[KEY_WINDOW] = run->window ? ibv_inc_rkey(run->window->rkey) : 0;
	end_swap(e, e->peer, &run->mine, &run->theirs, sizeof(run->mine));
	run->link = LINK_CREATE(
		e, .type = is_xrc(run) && !e->active ? IBV_QPT_XRC_RECV : plan->type,
		.create = is_xrc(run) ? create_xrc : NULL, .send_cq = run->send_cq,
		.recv_cq = run->recv_cq, .srq = run->srq, .send_depth = DEPTH, .recv_depth = DEPTH,
		.send_sges = MAX_SGES, .recv_sges = MAX_SGES, .inline_size = MAX_INLINE,
		.signal_all = plan->signals_all, .rd_atomic = plan->rd_atomic,
		.mtu = plan->mtu[e->index], .psn = plan->psn[e->index], .timeout = timeout_of(plan),
		.retries = plan_is_unanswered(plan) ? 1 : 7, .rnr_retries = plan->rnr_retries,
		.rnr_timer = 1);
	if (run->is_iwarp)
		link_connect(run->link);
	else
		raise_qp(run);
}

static void disconnect_seed(struct run *run)
{
	end_sync(run->end);
	if (run->window)
		OK(ibv_dealloc_mw(run->window));
	end_release(run->end, run->link);
	if (run->srq)
		OK(ibv_destroy_srq(run->srq));
	end_release(run->end, run->recv_cq);
	end_release(run->end, run->send_cq);
	run->recv_cq = NULL;
	/* So that no packet of this seed is taken for one of the next. */
	settle(run);
}

static void begin_seed(struct run *run, uint64_t seed)
{
	const struct plan *plan = &run->plan;
	const unsigned int index = run->end->index;

	plan_make(&run->plan, run->end, seed);
	snprintf(run->place, sizeof(run->place), "the start of seed %" PRIu64, seed);
	for (uint32_t offset = 0; offset < ARENA_BYTES; offset += sizeof(uint64_t))
		*(uint64_t *)(run->arena + offset) = plan_word(plan, index, offset);
	memcpy(run->seen, run->arena, ARENA_BYTES);
	run->receives_posted = run->receives_done = run->cq_events = 0;
	run->is_terminated = false;
	fprintf(run->log, "seed %" PRIu64 ": ", seed);
	plan_print(run->log, plan);
	fputc('\n', run->log);
	connect_seed(run);
	fprintf(run->log, "# qpn %u\n# control %u\n# psn %u\n# mtu %u\n# arena %" PRIu64 "\n",
		run->link->qp->qp_num, run->control->qp->qp_num, plan->psn[index],
		mtu_bytes(plan->mtu[index]), run->mine.arena);
	fprintf(run->log, "# marker %d\n", MARKER_OFFSET);
	for (enum key key = 0; key < KEYS; key++) {
		if (key != KEY_WINDOW || run->window)
			fprintf(run->log, "# key %s %u\n", key_name(key), run->mine.rkeys[key]);
	}
}

/* A reliable QP whose peer has failed would only wait for its timeout. */
static bool can_take(const struct run *run, const struct step *step,
		     const enum ibv_qp_state states[2])
{
	const bool is_reliable = run->plan.type == IBV_QPT_RC || is_xrc(run);

	if (run->is_iwarp)
		return !run->is_terminated;
	return !is_reliable || states[step->requester] == IBV_QPS_ERR ||
	       states[!step->requester] != IBV_QPS_ERR;
}

static void run_seed(struct run *run, uint64_t seed)
{
	enum ibv_qp_state states[2] = { IBV_QPS_RTS, IBV_QPS_RTS };
	struct end *e = run->end;
	unsigned int steps_in_error = 0;

	begin_seed(run, seed);
	for (unsigned int i = 0; i < run->plan.count && steps_in_error < 2; i++) {
		if (!can_take(run, &run->plan.steps[i], states))
			continue;
		states[e->index] = take_step(run, i);
		if (states[e->index] == IBV_QPS_SQE)
			link_move(run->link, IBV_QPS_RTS);
		states[e->peer] = end_swap_number(e, states[e->index]);
		steps_in_error += states[0] == IBV_QPS_ERR || states[1] == IBV_QPS_ERR;
	}
	disconnect_seed(run);
}

static void name_region(struct run *run, enum key key, const struct ibv_mr *mr)
{
	run->lkeys[key] = mr->lkey;
	run->mine.rkeys[key] = mr->rkey;
}

static int close_domain(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

static void prepare(struct run *run)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct end *e = run->end;

	run->arena = end_memory(e, ARENA_BYTES);
	run->seen = end_memory(e, ARENA_BYTES);
	run->mine.arena = (uintptr_t)run->arena;
	run->mr = end_mr(e, e->pd, run->arena, REGION_BYTES,
			 ACCESS_ALL | (run->is_iwarp ? 0 : IBV_ACCESS_MW_BIND));
	name_region(run, KEY_GOOD, run->mr);
	name_region(run, KEY_NO_RIGHTS, end_mr(e, e->pd, run->arena, REGION_BYTES, 0));
	name_region(run, KEY_FOREIGN, end_mr(e, end_pd(e), run->arena, REGION_BYTES, ACCESS_ALL));
	run->lkeys[KEY_UNKNOWN] = run->mr->lkey ^ UNKNOWN_KEY_BITS;
	run->mine.rkeys[KEY_UNKNOWN] = run->mr->rkey ^ UNKNOWN_KEY_BITS;
	if (!run->is_iwarp) {
		xrc_domain = MUST(ibv_open_xrcd(e->context, &domain));
		end_defer(e, close_domain, xrc_domain);
	}
	run->channel = end_channel(e);
	run->control = LINK_OPEN(e, .channel = run->channel, .timeout = PATIENT);
	OK(ibv_req_notify_cq(run->control->recv_cq, 0));
	post_recv(run->control, 0, 0, 1);
}

static void random_requests(struct end *e)
{
	struct run run = { .end = e, .is_iwarp = !has(e, TRAIT_IB_TRANSPORT) };
	const char *log_name = MUST(getenv("DIFFERENTIAL_LOG"));
	char *rest, *path;
	const uint64_t first = strtoull(MUST(getenv("DIFFERENTIAL_SEEDS")), &rest, 0);
	const uint64_t count = strtoull(rest, NULL, 0);

	MUST(asprintf(&path, "%s.%u", log_name, e->index) > 0);
	run.log = MUST(fopen(path, "we"));
	free(path);
	prepare(&run);
	allow_finding(NULL);
	allow_leftovers(e);
	for (uint64_t seed = first; seed < first + count; seed++)
		run_seed(&run, seed);
	OK(fclose(run.log));
}

static const struct scenario scenarios[] = {
	PAIR(random_requests, .apart = LAYOUT_HOSTS),
};

HARNESS_MAIN(scenarios)
