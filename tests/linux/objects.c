// SPDX-License-Identifier: MIT
/* Making, querying and destroying objects: rights, limits, order and unknown handles. */
#include "tests/linux/probe.h"

#include <arpa/inet.h>
#include <sys/mman.h>

static void note_registration(void *address, size_t length, unsigned int rights)
{
	struct ibv_mr *mr = ibv_reg_mr(probe.pd, address, length, rights);

	if (note_object("result", mr))
		NEED(!ibv_dereg_mr(mr));
}

static void try_memory(const char *name, void *address, size_t length)
{
	static const unsigned int choices[] = { 0, IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ,
						IBV_ACCESS_MW_BIND };

	FOR_EACH(rights, choices) {
		note_registration(address, length, *rights);
		report("%s for %s", name, rights_name(*rights));
	}
}

void try_regions(void)
{
	static const unsigned int flags[] = { IBV_ACCESS_ZERO_BASED, IBV_ACCESS_ON_DEMAND,
					      IBV_ACCESS_HUGETLB };
	uint8_t *pages =
		mmap(NULL, 5 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *const read_only = pages + PAGE, *const forbidden = pages + 2 * PAGE,
		       *const hole = pages + 3 * PAGE;

	for (unsigned int rights = 0; rights < 2 * IBV_ACCESS_MW_BIND; rights++) {
		note_registration(probe.buffer, random_between(1, BUFFER_SIZE), rights);
		report("rights %s", rights_name(rights));
	}
	FOR_EACH(flag, flags) {
		note_registration(probe.buffer, PAGE, *flag);
		report("rights %s", rights_name(*flag));
	}
	note_registration(probe.buffer, PAGE, IBV_ACCESS_RELAXED_ORDERING);
	report("rights RELAXED_ORDERING");
	note_registration(probe.buffer, PAGE, IBV_ACCESS_OPTIONAL_FIRST << 5);
	report("rights unknown and optional");
	note_registration(probe.buffer, PAGE, 1 << 15);
	report("rights unknown");

	NEED(pages != MAP_FAILED && !mprotect(read_only, PAGE, PROT_READ) &&
	     !mprotect(forbidden, PAGE, PROT_NONE) && !munmap(hole, PAGE));
	try_memory("read-only", read_only, PAGE);
	try_memory("ending read-only", pages, PAGE + 1);
	try_memory("inaccessible", forbidden, PAGE);
	try_memory("unmapped", hole, PAGE);
	try_memory("starting unmapped", hole + PAGE - 1, 2);
	try_memory("null", NULL, PAGE);
	try_memory("wrapping", pages, SIZE_MAX - PAGE);
	try_memory("empty at a page's start", pages, 0);
	try_memory("empty inside a page", pages + random_between(1, PAGE - 1), 0);
	try_memory("empty and null", NULL, 0);
	NEED(!munmap(pages, 3 * PAGE) && !munmap(hole + PAGE, PAGE));

	for (int offset = 0; offset < 2; offset++) {
		struct ibv_mr *mr =
			ibv_reg_mr_iova(probe.pd, probe.buffer, PAGE, 16 * PAGE + offset, 0);

		if (note_object("result", mr))
			NEED(!ibv_dereg_mr(mr));
		report("iova at %s page offset", offset ? "another" : "the same");
	}
}

static void try_cq(const char *name, int size, int vector)
{
	struct ibv_cq *cq = ibv_create_cq(probe.context, size, NULL, NULL, vector);

	if (note_object("result", cq)) {
		note_flag("fits", cq->cqe >= size);
		NEED(!ibv_destroy_cq(cq));
	}
	report("create_cq %s", name);
}

static void try_resize(const char *name, int size)
{
	struct ibv_cq *cq = ibv_create_cq(probe.context, 100, NULL, NULL, 0);

	NEED(cq);
	if (note_errno("result", ibv_resize_cq(cq, size)))
		note_flag("fits", cq->cqe >= size);
	NEED(!ibv_destroy_cq(cq));
	report("resize_cq %s", name);
}

static void try_cqs(void)
{
	try_cq("of -1", -1, 0);
	try_cq("of 0", 0, 0);
	try_cq("of 1", 1, 0);
	try_cq("of some", (int)random_between(2, 5000), 0);
	try_cq("of most+1", probe.device.max_cqe + 1, 0);
	try_cq("on vector -1", 1, -1);
	try_cq("on the last vector", 1, probe.context->num_comp_vectors - 1);
	try_cq("on a vector too many", 1, probe.context->num_comp_vectors);
	try_resize("to 0", 0);
	try_resize("down", (int)random_between(1, 50));
	try_resize("up", (int)random_between(200, 5000));
	try_resize("to most+1", probe.device.max_cqe + 1);
}

static void note_qp(struct ibv_qp_init_attr init)
{
	const struct ibv_qp_cap asked = init.cap, *given = &init.cap;
	struct ibv_qp *qp = ibv_create_qp(probe.pd, &init);

	if (!note_object("result", qp))
		return;
	note_flag("fits", given->max_send_wr >= asked.max_send_wr &&
				  given->max_send_sge >= asked.max_send_sge &&
				  given->max_inline_data >= asked.max_inline_data &&
				  (init.srq || (given->max_recv_wr >= asked.max_recv_wr &&
						given->max_recv_sge >= asked.max_recv_sge)));
	NEED(!ibv_destroy_qp(qp));
}

static void try_capacities(enum ibv_qp_type type)
{
	const uint32_t requests = probe.device.max_qp_wr, entries = probe.device.max_sge;
	const struct {
		const char *name;
		struct ibv_qp_cap cap;
	} choices[] = {
		{ "no sends", { 0, 1, 1, 1, 0 } },
		{ "no receives", { 1, 0, 1, 1, 0 } },
		{ "no requests", { 0, 0, 1, 1, 0 } },
		{ "no gather entries", { 1, 1, 0, 1, 0 } },
		{ "no scatter entries", { 1, 1, 1, 0, 0 } },
		{ "some of each", { random_between(1, 500), random_between(1, 500), 3, 3, 60 } },
		{ "too many sends", { 2 * requests + 2, 1, 1, 1, 0 } },
		{ "most+1 sends", { requests + 1, 1, 1, 1, 0 } },
		{ "most+1 receives", { 1, requests + 1, 1, 1, 0 } },
		{ "most gather entries", { 1, 1, entries, 1, 0 } },
		{ "most+1 gather entries", { 1, 1, entries + 1, 1, 0 } },
		{ "most scatter entries", { 1, 1, 1, entries, 0 } },
		{ "most+1 scatter entries", { 1, 1, 1, entries + 1, 0 } },
		{ "a page inline", { 1, 1, 1, 1, PAGE } },
	};
	struct ibv_qp_init_attr init = new_qp_attributes(type);

	FOR_EACH(choice, choices) {
		init.cap = choice->cap;
		note_qp(init);
		report("create_qp %s with %s", type_name(type), choice->name);
	}
	NEED(!ibv_destroy_cq(init.send_cq) && !ibv_destroy_cq(init.recv_cq));
}

static void try_qps(void)
{
	static const enum ibv_qp_type others[] = { 0, 1, IBV_QPT_UC, IBV_QPT_UD, 5, 77 };
	struct ibv_qp_init_attr init = new_qp_attributes(IBV_QPT_RC);

	FOR_EACH_TYPE(type)
		try_capacities(*type);
	FOR_EACH(type, others) {
		init.qp_type = *type;
		note_qp(init);
		report("create_qp of type %d", *type);
	}
	NEED(!ibv_destroy_cq(init.send_cq) && !ibv_destroy_cq(init.recv_cq));
}

static void try_srq(const char *name, struct ibv_srq_attr attr)
{
	struct ibv_srq_init_attr init = { .attr = attr };
	struct ibv_srq *srq = ibv_create_srq(probe.pd, &init);

	if (note_object("result", srq)) {
		note_flag("fits",
			  init.attr.max_wr >= attr.max_wr && init.attr.max_sge >= attr.max_sge);
		NEED(!ibv_destroy_srq(srq));
	}
	report("create_srq %s", name);
}

static void try_srq_change(struct ibv_srq *srq, const char *name, struct ibv_srq_attr attr,
			   int mask)
{
	note_errno("result", ibv_modify_srq(srq, &attr, mask));
	NEED(!ibv_query_srq(srq, &attr));
	note_number("limit", attr.srq_limit);
	report("modify_srq %s", name);
}

static void try_srqs(void)
{
	struct ibv_srq_init_attr init = { .attr = { 20, 1, 0 } };
	struct ibv_srq *srq;

	try_srq("of some", (struct ibv_srq_attr){ random_between(1, 500), 2, 0 });
	if (probe.is_iwarp)
		return;
	try_srq("of 0", (struct ibv_srq_attr){ 0, 1, 0 });
	try_srq("of most+1", (struct ibv_srq_attr){ probe.device.max_srq_wr + 1, 1, 0 });
	try_srq("with no entries", (struct ibv_srq_attr){ 1, 0, 0 });
	try_srq("with most entries", (struct ibv_srq_attr){ 1, probe.device.max_srq_sge, 0 });
	try_srq("with most+1 entries", (struct ibv_srq_attr){ 1, probe.device.max_srq_sge + 1, 0 });
	try_srq("with a limit above its size", (struct ibv_srq_attr){ 4, 1, 100 });

	srq = ibv_create_srq(probe.pd, &init);
	NEED(srq);
	try_srq_change(srq, "nothing", init.attr, 0);
	try_srq_change(srq, "limit to 0", init.attr, IBV_SRQ_LIMIT);
	try_srq_change(srq, "limit above its size", (struct ibv_srq_attr){ .srq_limit = 100 },
		       IBV_SRQ_LIMIT);
	try_srq_change(srq, "size", (struct ibv_srq_attr){ .max_wr = 100 }, IBV_SRQ_MAX_WR);
	FOR_EACH_TYPE(type) {
		struct ibv_qp_init_attr qp_init = new_qp_attributes(*type);
		struct ibv_qp *qp;

		qp_init.srq = srq;
		qp_init.cap.max_recv_wr = probe.device.max_qp_wr + 1;
		note_qp(qp_init);
		report("create_qp %s with an SRQ and most+1 receives", type_name(*type));
		qp_init.cap.max_recv_wr = 0;
		qp = ibv_create_qp(probe.pd, &qp_init);
		NEED(qp);
		note_errno("result", ibv_destroy_srq(srq));
		report("destroy_srq of a %s QP", type_name(*type));
		destroy_qp(qp);
	}
	srq->handle += 5000;
	note_errno("modify", ibv_modify_srq(srq, &init.attr, IBV_SRQ_LIMIT));
	note_errno("query", ibv_query_srq(srq, &init.attr));
	note_errno("destroy", ibv_destroy_srq(srq));
	report("unknown SRQ");
	srq->handle -= 5000;
	NEED(!ibv_destroy_srq(srq));
}

static void try_busy_objects(void)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(probe.context);
	struct ibv_cq *cq = ibv_create_cq(probe.context, 1, NULL, channel, 0);
	struct ibv_qp_init_attr init = new_qp_attributes(IBV_QPT_RC);
	struct ibv_mr *mr = ibv_reg_mr(probe.other_pd, probe.buffer, PAGE, 0);
	struct ibv_qp *qp;

	NEED(channel && cq && mr);
	note_errno("result", ibv_destroy_comp_channel(channel));
	report("destroy_comp_channel of a CQ");
	NEED(!ibv_destroy_cq(cq) && !ibv_destroy_comp_channel(channel));
	note_errno("result", ibv_dealloc_pd(probe.other_pd));
	report("dealloc_pd of a region");
	NEED(!ibv_dereg_mr(mr));

	qp = ibv_create_qp(probe.other_pd, &init);
	NEED(qp);
	note_errno("result", ibv_dealloc_pd(probe.other_pd));
	report("dealloc_pd of a QP");
	note_errno("result", ibv_destroy_cq(init.send_cq));
	report("destroy_cq of a send queue");
	note_errno("result", ibv_destroy_cq(init.recv_cq));
	report("destroy_cq of a receive queue");
	destroy_qp(qp);
}

/* Gives each object in turn a handle that names nothing, or an object of another kind. */
static void try_handles(bool is_unknown)
{
	const char *kind = is_unknown ? "unknown" : "mistaken";
	const uint32_t wrong = is_unknown ? random_between(5000, 100000) : probe.other_pd->handle;
	struct ibv_qp_init_attr init = new_qp_attributes(IBV_QPT_RC);
	struct ibv_qp *qp = ibv_create_qp(probe.pd, &init);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	uint32_t right = probe.pd->handle;

	NEED(qp);
	probe.pd->handle = is_unknown ? wrong : qp->handle;
	note_object("reg_mr", ibv_reg_mr(probe.pd, probe.buffer, PAGE, 0));
	note_object("create_qp", ibv_create_qp(probe.pd, &init));
	note_errno("dealloc", ibv_dealloc_pd(probe.pd));
	report("%s PD", kind);
	probe.pd->handle = right;

	right = probe.mr->handle;
	probe.mr->handle = wrong;
	note_errno("dereg", ibv_dereg_mr(probe.mr));
	report("%s region", kind);
	probe.mr->handle = right;

	right = init.send_cq->handle;
	init.send_cq->handle = wrong;
	note_object("create_qp", ibv_create_qp(probe.pd, &init));
	note_errno("destroy", ibv_destroy_cq(init.send_cq));
	report("%s CQ", kind);
	init.send_cq->handle = right;

	right = qp->handle;
	qp->handle = wrong;
	note_errno("modify", ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	note_errno("destroy", ibv_destroy_qp(qp));
	report("%s QP", kind);
	qp->handle = right;
	destroy_qp(qp);
}

static void try_query(const char *name, int port, int gid_index, int pkey_index)
{
	struct ibv_port_attr attr;
	struct ibv_gid_entry entry;
	union ibv_gid gid;
	__be16 pkey;

	note_errno("port", ibv_query_port(probe.context, port, &attr));
	note_errno("gid", ibv_query_gid(probe.context, port, gid_index, &gid));
	note_errno("gid_ex", ibv_query_gid_ex(probe.context, port, gid_index, &entry, 0));
	if (!probe.is_iwarp)
		note_errno("pkey", ibv_query_pkey(probe.context, port, pkey_index, &pkey));
	report("query %s", name);
}

static void try_queries(void)
{
	struct ibv_gid_entry entries[32];
	ssize_t count;

	try_query("port 0", 0, 0, 0);
	try_query("a port too many", probe.device.phys_port_cnt + 1, 0, 0);
	try_query("the first entries", 1, 0, 0);
	try_query("the last entries", 1, probe.port.gid_tbl_len - 1, probe.port.pkey_tbl_len - 1);
	try_query("an entry too many", 1, probe.port.gid_tbl_len, probe.port.pkey_tbl_len);
	note_errno("result", ibv_query_gid_ex(probe.context, 1, 0, entries, 1));
	report("query_gid_ex with flags");
	for (size_t room = 0; room <= COUNT_OF(entries); room += COUNT_OF(entries)) {
		count = ibv_query_gid_table(probe.context, entries, room, 0);
		note_errno("result", count < 0 ? (int)count : 0);
		report("query_gid_table with room for %zu", room);
	}
}

static void try_group(enum ibv_qp_type type, const char *text, uint16_t lid)
{
	struct ibv_qp *qp = loopback_qp(type, IBV_QPS_INIT);
	union ibv_gid gid;

	NEED(inet_pton(AF_INET6, text, gid.raw) == 1);
	note_errno("detach_first", ibv_detach_mcast(qp, &gid, lid));
	if (note_errno("attach", ibv_attach_mcast(qp, &gid, lid))) {
		note_errno("attach_again", ibv_attach_mcast(qp, &gid, lid));
		note_errno("destroy", ibv_destroy_qp(qp));
		note_errno("detach_other_lid", ibv_detach_mcast(qp, &gid, lid + 1));
		note_errno("detach", ibv_detach_mcast(qp, &gid, lid));
		note_errno("detach_again", ibv_detach_mcast(qp, &gid, lid));
	}
	destroy_qp(qp);
	report("attach_mcast %s to %s with LID %#x", type_name(type), text, lid);
}

void try_objects(void)
{
	try_cqs();
	try_qps();
	try_srqs();
	try_busy_objects();
	try_handles(true);
	try_handles(false);
	try_queries();
	if (probe.is_iwarp)
		return;
	FOR_EACH_TYPE(type)
		try_group(*type, "ff0e::1:2", 0xc001);
	try_group(IBV_QPT_UD, "ff0e::1:2", 0);
	try_group(IBV_QPT_UD, "ff0e::1:2", 0xffff);
	try_group(IBV_QPT_UD, "::ffff:239.1.2.3", 0);
	try_group(IBV_QPT_UD, "::ffff:192.0.2.9", 0xc001);
	try_group(IBV_QPT_UD, "fe80::1", 0xc001);
}
