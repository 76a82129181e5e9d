// SPDX-License-Identifier: MIT
/* One request from the subject to its peer, right or wrong, and all that both ends then see. */
#include "tests/linux/probe.h"

#include <stdio.h>

enum twist {
	EMPTY = 1 << 0,
	LONG = 1 << 1,
	TWO_ENTRIES = 1 << 2,
	INLINE = 1 << 3,
	BAD_LKEY = 1 << 4,
	LOCAL_OTHER_PD = 1 << 5,
	LOCAL_OVERRUN = 1 << 6,
	LOCAL_READ_ONLY = 1 << 7,
	LOCAL_NOT_REMOTE = 1 << 8,
	BAD_RKEY = 1 << 9,
	REMOTE_OTHER_PD = 1 << 10,
	REMOTE_OVERRUN = 1 << 11,
	REMOTE_UNDERRUN = 1 << 12,
	REGION_FORBIDS = 1 << 13,
	REGION_ALLOWS_ONLY = 1 << 14,
	QP_FORBIDS = 1 << 15,
	MISALIGNED = 1 << 16,
	NO_RESOURCES = 1 << 17,
	NO_RECEIVE = 1 << 18,
	SHORT_RECEIVE = 1 << 19,
	RECEIVE_BAD_LKEY = 1 << 20,
	RECEIVE_READ_ONLY = 1 << 21,
	RECEIVE_OTHER_PD = 1 << 22,
	PEER_IN_INIT = 1 << 23,
	PEER_IN_RTR = 1 << 24,
	PEER_IN_ERR = 1 << 25,
	PSN_AHEAD = 1 << 26,
	BAD_QKEY = 1 << 27,
	PEER_MTU_SMALLER = 1 << 28,
	OWN_MTU_SMALLER = 1 << 29,

	OF_REMOTE_MEMORY = BAD_RKEY | REMOTE_OTHER_PD | REMOTE_OVERRUN | REMOTE_UNDERRUN |
			   REGION_FORBIDS | REGION_ALLOWS_ONLY | QP_FORBIDS,
	OF_RECEIVE = NO_RECEIVE | SHORT_RECEIVE | RECEIVE_BAD_LKEY | RECEIVE_READ_ONLY |
		     RECEIVE_OTHER_PD,
	OF_CONNECTION = PSN_AHEAD | PEER_MTU_SMALLER | OWN_MTU_SMALLER,
	OF_QP = OF_CONNECTION | QP_FORBIDS | NO_RESOURCES | PEER_IN_INIT | PEER_IN_RTR |
		PEER_IN_ERR,
	UNANSWERED = PEER_IN_INIT | PEER_IN_ERR | PSN_AHEAD,
};

static const char *const twist_names[] = {
	"empty",
	"long",
	"two-entries",
	"inline",
	"bad-lkey",
	"local-other-pd",
	"local-overrun",
	"local-read-only",
	"local-not-remote",
	"bad-rkey",
	"remote-other-pd",
	"remote-overrun",
	"remote-underrun",
	"region-forbids",
	"region-allows-only",
	"qp-forbids",
	"misaligned",
	"no-resources",
	"no-receive",
	"short-receive",
	"receive-bad-lkey",
	"receive-read-only",
	"receive-other-pd",
	"peer-in-init",
	"peer-in-rtr",
	"peer-in-err",
	"psn-ahead",
	"bad-qkey",
	"peer-mtu-smaller",
	"own-mtu-smaller",
};

/* Tried besides each twist alone. Most ask which of two errors wins. */
static const unsigned int combinations[] = {
	0,
	INLINE | BAD_LKEY,
	EMPTY | BAD_RKEY,
	EMPTY | QP_FORBIDS,
	EMPTY | NO_RECEIVE,
	EMPTY | RECEIVE_BAD_LKEY,
	LONG | BAD_RKEY,
	LONG | REMOTE_OVERRUN,
	LONG | SHORT_RECEIVE,
	BAD_LKEY | BAD_RKEY,
	BAD_LKEY | MISALIGNED,
	BAD_LKEY | NO_RECEIVE,
	BAD_LKEY | PEER_IN_ERR,
	BAD_RKEY | MISALIGNED,
	BAD_RKEY | QP_FORBIDS,
	BAD_RKEY | NO_RECEIVE,
	SHORT_RECEIVE | RECEIVE_BAD_LKEY,
};

static const struct operation {
	enum ibv_wr_opcode opcode;
	unsigned int right;
	bool takes_receive, fetches;
} operations[] = {
	{ IBV_WR_SEND, 0, true, false },
	{ IBV_WR_SEND_WITH_IMM, 0, true, false },
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, false, false },
	{ IBV_WR_RDMA_WRITE_WITH_IMM, IBV_ACCESS_REMOTE_WRITE, true, false },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, false, true },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC, false, true },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC, false, true },
};

/* Each end's buffer holds the request's region, a receive, and a word for the read that follows. */
enum {
	REGION_AT = 512,
	REGION_SIZE = PAGE + 512,
	RECEIVE_AT = 2 * PAGE,
	SPARE_AT = BUFFER_SIZE - 8,
	SUBJECT_BYTE = 0x11,
	PEER_BYTE = 0x22,
	IMMEDIATE = 0x01020304,
};

struct trial {
	enum ibv_qp_type type;
	const struct operation *operation;
	unsigned int twists;
	uint32_t length;
	struct ibv_qp *qp;
	struct rdma_cm_id *id;
	struct ibv_ah *ah;
	struct ibv_mr *region, *receive_region;
	struct {
		uint64_t buffer;
		uint32_t qp_number, rkey, buffer_rkey;
	} remote;
};

static bool is_atomic(const struct operation *operation)
{
	return operation->right == IBV_ACCESS_REMOTE_ATOMIC;
}

static bool can_carry(enum ibv_qp_type type, const struct operation *operation)
{
	if (probe.is_iwarp)
		return operation->opcode == IBV_WR_SEND || operation->opcode == IBV_WR_RDMA_WRITE ||
		       operation->opcode == IBV_WR_RDMA_READ;
	return type == IBV_QPT_RC || (type == IBV_QPT_UC ? !operation->fetches : !operation->right);
}

/* The twists that could not matter to the request, or that make no sense for it. */
static unsigned int idle_twists(enum ibv_qp_type type, const struct operation *operation)
{
	unsigned int idle = type == IBV_QPT_UD ? OF_CONNECTION : BAD_QKEY;

	idle |= operation->right ? 0 : OF_REMOTE_MEMORY;
	idle |= operation->takes_receive ? 0 : OF_RECEIVE;
	idle |= operation->fetches ? INLINE : NO_RESOURCES | LOCAL_NOT_REMOTE;
	idle |= is_atomic(operation)
			? EMPTY | LONG | TWO_ENTRIES | PEER_MTU_SMALLER | OWN_MTU_SMALLER
			: MISALIGNED;
	return idle | (probe.is_iwarp ? OF_QP : 0);
}

static uint32_t choose_length(const struct trial *trial)
{
	if (is_atomic(trial->operation))
		return sizeof(uint64_t);
	if (trial->twists & EMPTY)
		return 0;
	if (trial->twists & LONG && trial->type == IBV_QPT_UD)
		return (128 << probe.port.active_mtu) + 1;
	if (trial->twists & (LONG | PEER_MTU_SMALLER | OWN_MTU_SMALLER))
		return random_between(2100, 3000);
	return random_between(9, 32);
}

static uint32_t spoil(uint32_t key, bool wanted)
{
	return wanted ? key ^ 0x00550000 : key;
}

static void register_regions(struct trial *trial)
{
	const unsigned int twists = trial->twists, right = trial->operation->right;
	const unsigned int other_pd = probe.is_subject ? LOCAL_OTHER_PD : REMOTE_OTHER_PD;
	unsigned int rights = ALL_RIGHTS;

	if (probe.is_subject && twists & (LOCAL_READ_ONLY | LOCAL_NOT_REMOTE))
		rights = twists & LOCAL_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE;
	if (!probe.is_subject && twists & (REGION_FORBIDS | REGION_ALLOWS_ONLY))
		rights = twists & REGION_FORBIDS ? ALL_RIGHTS & ~right
						 : IBV_ACCESS_LOCAL_WRITE | right;
	memset(probe.buffer, probe.is_subject ? SUBJECT_BYTE : PEER_BYTE, BUFFER_SIZE);
	trial->region = ibv_reg_mr(twists & other_pd ? probe.other_pd : probe.pd,
				   probe.buffer + REGION_AT, REGION_SIZE, rights);
	trial->receive_region = ibv_reg_mr(twists & RECEIVE_OTHER_PD ? probe.other_pd : probe.pd,
					   probe.buffer + RECEIVE_AT, 2 * PAGE,
					   twists & RECEIVE_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE);
	NEED(trial->region && trial->receive_region);
}

static void connect_by_hand(struct trial *trial)
{
	const unsigned int twists = trial->twists;
	struct ibv_qp_attr attr = loopback_attributes(trial->qp);
	enum ibv_qp_state state = IBV_QPS_RTS;

	attr.ah_attr = probe.peer_path;
	attr.dest_qp_num = trial->remote.qp_number;
	if (twists & (probe.is_subject ? OWN_MTU_SMALLER : PEER_MTU_SMALLER))
		attr.path_mtu = IBV_MTU_512;
	if (probe.is_subject) {
		attr.timeout = twists & UNANSWERED ? 8 : attr.timeout;
		attr.sq_psn = (attr.sq_psn + (twists & PSN_AHEAD ? 100 : 0)) & 0xffffff;
	} else {
		attr.qp_access_flags &= twists & QP_FORBIDS ? ~trial->operation->right : ~0U;
		attr.max_dest_rd_atomic = twists & NO_RESOURCES ? 0 : attr.max_dest_rd_atomic;
		state = twists & PEER_IN_INIT ? IBV_QPS_INIT : state;
		state = twists & PEER_IN_RTR ? IBV_QPS_RTR : state;
		state = twists & PEER_IN_ERR ? IBV_QPS_ERR : state;
	}
	advance_qp(trial->qp, attr, state);
	if (trial->type == IBV_QPT_UD) {
		trial->ah = ibv_create_ah(probe.pd, &probe.peer_path);
		NEED(trial->ah);
	}
}

static uint32_t header_size(const struct trial *trial)
{
	return trial->type == IBV_QPT_UD ? GRH_SIZE : 0;
}

static void set_up(struct trial *trial)
{
	trial->length = choose_length(trial);
	register_regions(trial);
	if (probe.is_iwarp)
		trial->id =
			connect_ids(prepare_ids(RDMA_PS_TCP, probe.is_subject), probe.is_subject);
	trial->qp = trial->id ? trial->id->qp : create_qp(trial->type);
	trial->remote.buffer = (uintptr_t)probe.buffer;
	trial->remote.qp_number = trial->qp->qp_num;
	trial->remote.rkey = trial->region->rkey;
	trial->remote.buffer_rkey = probe.mr->rkey;
	swap_with_peer(&trial->remote, sizeof(trial->remote));
	if (!trial->id)
		connect_by_hand(trial);
	if (!probe.is_subject && !(trial->twists & (NO_RECEIVE | PEER_IN_ERR))) {
		const uint32_t room = trial->twists & SHORT_RECEIVE
					      ? header_size(trial) + trial->length - 1
					      : 2 * PAGE;

		NEED(!post_receive(trial->qp,
				   (struct ibv_sge){ (uintptr_t)probe.buffer + RECEIVE_AT, room,
						     spoil(trial->receive_region->lkey,
							   trial->twists & RECEIVE_BAD_LKEY) }));
	}
	meet_peer();
}

static void aim(const struct trial *trial, struct ibv_send_wr *wr)
{
	const unsigned int twists = trial->twists;
	const uint32_t rkey = spoil(trial->remote.rkey, twists & BAD_RKEY);
	const uint32_t step = is_atomic(trial->operation) ? sizeof(uint64_t) : 1;
	uint64_t address = trial->remote.buffer + REGION_AT;

	address += twists & REMOTE_OVERRUN ? REGION_SIZE - trial->length + step : 0;
	address -= twists & REMOTE_UNDERRUN ? step : 0;
	address += twists & MISALIGNED ? 4 : 0;
	if (trial->ah) {
		wr->wr.ud.ah = trial->ah;
		wr->wr.ud.remote_qpn = trial->remote.qp_number;
		wr->wr.ud.remote_qkey = spoil(QKEY, twists & BAD_QKEY);
	} else if (is_atomic(trial->operation)) {
		wr->wr.atomic.remote_addr = address;
		wr->wr.atomic.rkey = rkey;
		memset(&wr->wr.atomic.compare_add, PEER_BYTE, sizeof(uint64_t));
	} else {
		wr->wr.rdma.remote_addr = address;
		wr->wr.rdma.rkey = rkey;
	}
}

static void note_changes(const struct trial *trial)
{
	const uint8_t own = probe.is_subject ? SUBJECT_BYTE : PEER_BYTE;
	const size_t header_end = RECEIVE_AT + header_size(trial);
	size_t changed = 0;

	for (size_t i = 0; i < SPARE_AT; i++)
		changed += probe.buffer[i] != own && (i < RECEIVE_AT || i >= header_end);
	note("written", !changed ? "nothing" : changed == trial->length ? "all" : "part");
}

/* Returns whether the peer is known to have refused it or, on iWARP, the connection has ended. */
static bool make_request(const struct trial *trial)
{
	const unsigned int twists = trial->twists;
	const uint32_t first = twists & TWO_ENTRIES ? trial->length / 2 : trial->length;
	const uint32_t lkey = spoil(trial->region->lkey, twists & BAD_LKEY);
	const uint64_t address = (uintptr_t)probe.buffer + REGION_AT +
				 (twists & LOCAL_OVERRUN ? REGION_SIZE - trial->length + 1 : 0);
	struct ibv_sge entries[] = { { address, first, lkey },
				     { address + first, trial->length - first, lkey } };
	struct ibv_sge spare = buffer_sge(SPARE_AT, 8);
	/* An iWARP send or write completes at once, so a read after it tells how it fared. */
	struct ibv_send_wr read = {
		.sg_list = &spare,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { trial->remote.buffer + SPARE_AT, trial->remote.buffer_rkey },
	};
	struct ibv_send_wr wr = {
		.next = probe.is_iwarp && !trial->operation->fetches ? &read : NULL,
		.sg_list = entries,
		.num_sge = twists & EMPTY	  ? 0
			   : twists & TWO_ENTRIES ? 2
						  : 1,
		.opcode = trial->operation->opcode,
		.send_flags = IBV_SEND_SIGNALED | (twists & INLINE ? IBV_SEND_INLINE : 0),
		.imm_data = IMMEDIATE,
	};
	struct ibv_wc wc;
	int error;

	aim(trial, &wr);
	error = post_send(trial->qp, &wr);
	if (error) {
		note_errno("request", error);
		return false;
	}
	if (wr.next) {
		/* Whether it completes before the peer's TERMINATE comes is a matter of timing. */
		NEED(WAIT_FOR(CERTAIN, ibv_poll_cq(trial->qp->send_cq, 1, &wc) == 1));
		if (wc.status == IBV_WC_SUCCESS &&
		    !WAIT_FOR(LIKELY, ibv_poll_cq(trial->qp->send_cq, 1, &wc) == 1))
			wc.status = IBV_WC_GENERAL_ERR;
		note_flag("survived", wc.status == IBV_WC_SUCCESS);
	} else if (note_completion("request", trial->qp->send_cq, CERTAIN, &wc) && !wc.status) {
		note("opcode", completion_name(wc.opcode));
		if (trial->operation->fetches)
			note_flag("whole", wc.byte_len == trial->length);
	}
	if (probe.is_iwarp)
		return wc.status != IBV_WC_SUCCESS;
	return wc.status == IBV_WC_REM_ACCESS_ERR || wc.status == IBV_WC_REM_INV_REQ_ERR ||
	       wc.status == IBV_WC_REM_OP_ERR;
}

/* Returns whether the receive has had a completion of its own, rather than none or a flush. */
static bool note_receive(const struct trial *trial, bool refused)
{
	const unsigned int harmless =
		EMPTY | TWO_ENTRIES | INLINE | LOCAL_READ_ONLY | REGION_ALLOWS_ONLY | PEER_IN_RTR;
	const bool is_due =
		refused || (trial->operation->takes_receive && !(trial->twists & ~harmless));
	struct ibv_wc wc;

	if (trial->twists & (NO_RECEIVE | PEER_IN_ERR) ||
	    !note_completion("receive", trial->qp->recv_cq, is_due ? LIKELY : UNLIKELY, &wc))
		return false;
	if (wc.status == IBV_WC_SUCCESS) {
		note("opcode", completion_name(wc.opcode));
		note_flag("whole", wc.byte_len == header_size(trial) + trial->length);
		note_flag("immediate", wc.wc_flags & IBV_WC_WITH_IMM && wc.imm_data == IMMEDIATE);
		if (trial->ah)
			note_flag("grh",
				  wc.wc_flags & IBV_WC_GRH && wc.src_qp == trial->remote.qp_number);
	}
	return wc.status != IBV_WC_WR_FLUSH_ERR;
}

static void run(struct trial *trial)
{
	bool refused = probe.is_subject && make_request(trial), told = refused;
	bool event_is_due = false;

	swap_with_peer(&told, sizeof(told));
	refused |= told;
	if (!probe.is_subject) {
		event_is_due = !note_receive(trial, refused) && refused;
		event_is_due |= trial->twists & PEER_IN_RTR && trial->type != IBV_QPT_UD;
	}
	if (probe.is_iwarp) {
		note_cm_event(refused ? LIKELY : UNLIKELY);
		event_is_due = refused;
	}
	note_events(event_is_due ? LIKELY : UNLIKELY);
	note_state(trial->qp);
	/* The buffer of a receive that has failed holds nothing in particular. */
	if (probe.is_subject || !(trial->twists & SHORT_RECEIVE))
		note_changes(trial);
}

static void try_request(enum ibv_qp_type type, const struct operation *operation,
			unsigned int twists)
{
	struct trial trial = { .type = type, .operation = operation, .twists = twists };
	char name[100] = "";

	if (twists & idle_twists(type, operation))
		return;
	for (size_t bit = 0, length = 0; bit < COUNT_OF(twist_names); bit++) {
		if (twists & 1U << bit)
			length += snprintf(name + length, sizeof(name) - length, " %s",
					   twist_names[bit]);
	}
	set_up(&trial);
	run(&trial);
	report_both("%s %s%s", type_name(type), opcode_name(operation->opcode), name);
	if (trial.id)
		destroy_id(trial.id);
	else
		destroy_qp(trial.qp);
	NEED(!trial.ah || !ibv_destroy_ah(trial.ah));
	NEED(!ibv_dereg_mr(trial.region) && !ibv_dereg_mr(trial.receive_region));
}

void try_traffic(void)
{
	FOR_EACH_TYPE(type) {
		FOR_EACH(operation, operations) {
			if (!can_carry(*type, operation))
				continue;
			for (size_t bit = 0; bit < COUNT_OF(twist_names); bit++)
				try_request(*type, operation, 1U << bit);
			FOR_EACH(twists, combinations)
				try_request(*type, operation, *twists);
		}
	}
}
