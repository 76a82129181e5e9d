// SPDX-License-Identifier: MIT
/* Memory windows: binding them, reaching memory through them, and invalidating them. */
#include "tests/linux/probe.h"

enum {
	WINDOW_AT = 256,
	WINDOW_SIZE = 512,
	BINDABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND
};

/* The owner binds the window, and the user is connected to it. */
struct fixture {
	struct ibv_qp *owner, *user;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	struct ibv_mw_bind_info bind;
	uint32_t rkey;
};

static void connect_qps(struct fixture *fixture, enum ibv_qp_type type)
{
	struct ibv_qp_attr attr;

	fixture->owner = create_qp(type);
	fixture->user = create_qp(type);
	attr = loopback_attributes(fixture->user);
	attr.timeout = 14; /* a failed invalidation is never answered */
	advance_qp(fixture->owner, attr, IBV_QPS_RTS);
	attr.dest_qp_num = fixture->owner->qp_num;
	advance_qp(fixture->user, attr, IBV_QPS_RTS);
}

static struct fixture set_up(enum ibv_mw_type type, unsigned int region_rights)
{
	struct fixture fixture = {
		.mr = ibv_reg_mr(probe.pd, probe.buffer, PAGE, region_rights),
		.mw = ibv_alloc_mw(probe.pd, type),
	};

	NEED(fixture.mr && fixture.mw);
	fixture.rkey = fixture.mw->rkey;
	fixture.bind = (struct ibv_mw_bind_info){ fixture.mr, (uintptr_t)probe.buffer + WINDOW_AT,
						  WINDOW_SIZE, REMOTE_RIGHTS };
	connect_qps(&fixture, IBV_QPT_RC);
	return fixture;
}

static void finish(struct fixture *fixture, enum ibv_mw_type type, const char *name,
		   const char *detail)
{
	report("type %d %s%s", type, name, detail);
	NEED(!fixture->mw || !ibv_dealloc_mw(fixture->mw));
	destroy_qp(fixture->owner);
	destroy_qp(fixture->user);
	NEED(!ibv_dereg_mr(fixture->mr));
}

static bool note_posted(const char *field, struct ibv_qp *qp, int error)
{
	struct ibv_wc wc;

	if (error)
		return note_errno(field, error);
	return note_completion(field, qp->send_cq, CERTAIN, &wc) && wc.status == IBV_WC_SUCCESS;
}

static bool note_bind(struct fixture *fixture, const char *field)
{
	struct ibv_mw_bind request = { .send_flags = IBV_SEND_SIGNALED,
				       .bind_info = fixture->bind };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { fixture->mw, ibv_inc_rkey(fixture->rkey), fixture->bind },
	};
	const int error = fixture->mw->type == IBV_MW_TYPE_1
				  ? ibv_bind_mw(fixture->owner, fixture->mw, &request)
				  : post_send(fixture->owner, &wr);

	fixture->rkey = fixture->mw->rkey = wr.bind_mw.rkey;
	return note_posted(field, fixture->owner, error);
}

static void note_access(const struct fixture *fixture, enum ibv_wr_opcode opcode, int offset)
{
	const uint64_t address = (uintptr_t)probe.buffer + WINDOW_AT + offset;
	struct ibv_sge sge = buffer_sge(2 * PAGE, 8);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { address, fixture->rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.rkey = fixture->rkey;
	note_posted("access", fixture->user, post_send(fixture->user, &wr));
}

static bool note_invalidation(const struct fixture *fixture, enum ibv_wr_opcode opcode)
{
	struct ibv_qp *qp = opcode == IBV_WR_LOCAL_INV ? fixture->owner : fixture->user;
	struct ibv_send_wr wr = { .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .invalidate_rkey = fixture->rkey };
	struct ibv_wc wc;

	NEED(!post_receive(fixture->owner, buffer_sge(PAGE, PAGE)));
	if (!note_posted("invalidate", qp, post_send(qp, &wr)))
		return false;
	if (qp == fixture->user && note_completion("receive", fixture->owner->recv_cq, LIKELY, &wc))
		note_flag("names_key",
			  wc.wc_flags & IBV_WC_WITH_INV && wc.invalidated_rkey == fixture->rkey);
	return true;
}

static void try_rights(enum ibv_mw_type type)
{
	static const unsigned int choices[] = { 0, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_REMOTE_READ,
						IBV_ACCESS_REMOTE_ATOMIC };
	static const struct {
		enum ibv_wr_opcode opcode;
		const char *name;
	} accesses[] = { { IBV_WR_RDMA_WRITE, "written with " },
			 { IBV_WR_RDMA_READ, "read with " },
			 { IBV_WR_ATOMIC_FETCH_AND_ADD, "added to with " } };
	struct fixture fixture;

	FOR_EACH(rights, choices) {
		FOR_EACH(access, accesses) {
			fixture = set_up(type, BINDABLE);
			fixture.bind.mw_access_flags = *rights;
			if (note_bind(&fixture, "bind"))
				note_access(&fixture, access->opcode, 0);
			finish(&fixture, type, access->name, rights_name(*rights));
		}
		fixture = set_up(type, IBV_ACCESS_MW_BIND);
		fixture.bind.mw_access_flags = *rights;
		note_bind(&fixture, "bind");
		finish(&fixture, type, "on a read-only region with ", rights_name(*rights));
	}
	fixture = set_up(type, ALL_RIGHTS);
	note_bind(&fixture, "bind");
	finish(&fixture, type, "on a region without MW_BIND", "");
}

static void try_ranges(enum ibv_mw_type type)
{
	static const struct {
		const char *name;
		int start, length, accessed;
	} ranges[] = {
		{ "read at its end", 0, WINDOW_SIZE, WINDOW_SIZE - 8 },
		{ "read past its end", 0, WINDOW_SIZE, WINDOW_SIZE - 7 },
		{ "read before its start", 0, WINDOW_SIZE, -1 },
		{ "of no bytes", 0, 0, 0 },
		{ "of the whole region", -WINDOW_AT, PAGE, 0 },
		{ "past the region's end", 0, PAGE - WINDOW_AT + 1, 0 },
		{ "before the region's start", -WINDOW_AT - 1, WINDOW_SIZE, 0 },
	};

	FOR_EACH(range, ranges) {
		struct fixture fixture = set_up(type, BINDABLE);

		fixture.bind.addr += range->start;
		fixture.bind.length = range->length;
		if (note_bind(&fixture, "bind"))
			note_access(&fixture, IBV_WR_RDMA_READ, range->accessed);
		finish(&fixture, type, range->name, "");
	}
}

static void try_lifetime(enum ibv_mw_type type)
{
	struct fixture fixture = set_up(type, BINDABLE), other;

	note_access(&fixture, IBV_WR_RDMA_READ, 0);
	finish(&fixture, type, "read before a bind", "");

	fixture = set_up(type, BINDABLE);
	NEED(note_bind(&fixture, "bind"));
	if (note_bind(&fixture, "rebind")) {
		note_access(&fixture, IBV_WR_RDMA_READ, 0);
		fixture.rkey ^= 0x80;
		note_access(&fixture, IBV_WR_RDMA_READ, 0);
	}
	finish(&fixture, type, "bound twice, and read with the new key and another", "");

	fixture = set_up(type, BINDABLE);
	NEED(note_bind(&fixture, "bind") && !ibv_dealloc_mw(fixture.mw));
	fixture.mw = NULL;
	note_access(&fixture, IBV_WR_RDMA_READ, 0);
	finish(&fixture, type, "read once deallocated", "");

	fixture = set_up(type, BINDABLE);
	NEED(note_bind(&fixture, "bind"));
	other = fixture;
	connect_qps(&other, IBV_QPT_RC);
	note_access(&other, IBV_WR_RDMA_READ, 0);
	destroy_qp(other.owner);
	destroy_qp(other.user);
	finish(&fixture, type, "read through another QP", "");

	fixture = set_up(type, BINDABLE);
	NEED(!ibv_dealloc_mw(fixture.mw));
	fixture.mw = ibv_alloc_mw(probe.other_pd, type);
	NEED(fixture.mw);
	fixture.rkey = fixture.mw->rkey;
	note_errno("dealloc_pd", ibv_dealloc_pd(probe.other_pd));
	note_bind(&fixture, "bind");
	finish(&fixture, type, "of another PD", "");

	fixture = set_up(type, BINDABLE);
	destroy_qp(fixture.owner);
	destroy_qp(fixture.user);
	connect_qps(&fixture, IBV_QPT_UC);
	note_bind(&fixture, "bind");
	finish(&fixture, type, "bound by UC", "");
}

/* A window that was never bound is not tried: invalidating one crashes rxe in Linux 6.12. */
static void try_invalidation(enum ibv_mw_type type, enum ibv_wr_opcode opcode)
{
	struct fixture fixture = set_up(type, BINDABLE);

	NEED(note_bind(&fixture, "bind"));
	if (note_invalidation(&fixture, opcode))
		note_access(&fixture, IBV_WR_RDMA_READ, 0);
	finish(&fixture, type, "read after ", opcode_name(opcode));
	if (type == IBV_MW_TYPE_1)
		return;

	fixture = set_up(type, BINDABLE);
	NEED(note_bind(&fixture, "bind") && note_invalidation(&fixture, opcode));
	if (note_bind(&fixture, "rebind"))
		note_access(&fixture, IBV_WR_RDMA_READ, 0);
	finish(&fixture, type, "bound again after ", opcode_name(opcode));

	fixture = set_up(type, BINDABLE);
	NEED(note_bind(&fixture, "bind"));
	fixture.rkey ^= 0x00550000;
	note_invalidation(&fixture, opcode);
	finish(&fixture, type, "with a bad key, and ", opcode_name(opcode));
}

static void try_misuse(enum ibv_mw_type type)
{
	struct fixture fixture = set_up(type, BINDABLE), swapped;
	struct ibv_sge sge = buffer_sge(WINDOW_AT, 8);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { (uintptr_t)probe.buffer + PAGE, probe.mr->rkey } };

	NEED(note_bind(&fixture, "bind"));
	note_errno("dereg", ibv_dereg_mr(fixture.mr));
	sge.lkey = fixture.rkey;
	note_posted("as_lkey", fixture.owner, post_send(fixture.owner, &wr));
	finish(&fixture, type, "with its region deregistered, and its key as an lkey", "");

	fixture = set_up(type, BINDABLE);
	fixture.bind.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
	if (note_bind(&fixture, "bind"))
		note_access(&fixture, IBV_WR_RDMA_READ, 0);
	finish(&fixture, type, "zero-based, and read by address", "");
	if (type == IBV_MW_TYPE_1)
		return;

	for (int remotely = 0; remotely < 2; remotely++) {
		const enum ibv_wr_opcode opcode =
			remotely ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV;

		fixture = set_up(type, BINDABLE);
		NEED(note_bind(&fixture, "bind"));
		swapped = fixture;
		swapped.owner = fixture.user;
		swapped.user = fixture.owner;
		note_invalidation(&swapped, opcode);
		finish(&fixture, type, "of another QP, and ", opcode_name(opcode));

		fixture = set_up(type, BINDABLE);
		fixture.rkey = fixture.mr->rkey;
		note_invalidation(&fixture, opcode);
		finish(&fixture, type, "mistaken for its region, and ", opcode_name(opcode));
	}
}

void try_windows(void)
{
	static const enum ibv_mw_type types[] = { IBV_MW_TYPE_1, IBV_MW_TYPE_2 };

	for (int type = 0; type <= 3; type++) {
		struct ibv_mw *mw = ibv_alloc_mw(probe.pd, type);

		if (note_object("result", mw))
			NEED(!ibv_dealloc_mw(mw));
		report("type %d allocated", type);
	}
	if (probe.is_iwarp)
		return;
	FOR_EACH(type, types) {
		try_rights(*type);
		try_ranges(*type);
		try_lifetime(*type);
		try_misuse(*type);
		try_invalidation(*type, IBV_WR_LOCAL_INV);
		try_invalidation(*type, IBV_WR_SEND_WITH_INV);
	}
}
