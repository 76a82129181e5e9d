// SPDX-License-Identifier: MIT
// A destroyed object's memory is kept for a while, with a handle that leads to its record, and a
// second table of operations looks at the handles before it calls the provider's.
#include "providers/common/lifetime.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "kernel-abi/kick.h"
#include "providers/common/util.h"

enum {
	KEPT = 4096
};

/* No handle of the simulator's is this large. The record's index is added to it. */
#define DESTROYED 0xdead0000U

/* Each destruction claims the next one, and whoever takes a block out frees it. */
static struct record_of_end {
	_Atomic(void *) block;
	_Atomic(struct ibv_context *) context;
	struct stack *where;
	char name[64];
} records[KEPT];
static atomic_ulong destructions;

/* Set before the first context is handed out. */
static const struct softhca_lifetime_ops *simulator;
static struct provider_ops plain;

/* What this thread is destroying, until object_free() has spared it. */
static _Thread_local void *doomed;

void object_free(void *block)
{
	if (simulator && block == doomed)
		doomed = NULL;
	else
		free(block);
}

/* After an attempt to destroy `doomed`. Returns whether the object is now kept. */
static __attribute__((format(printf, 4, 5))) bool keep(void *block, struct ibv_context *context,
						       uint32_t *handle, const char *format, ...)
{
	struct record_of_end *record;
	va_list arguments;

	if (doomed) {
		doomed = NULL;
		return false;
	}
	record = &records[destructions++ % KEPT];
	free(atomic_exchange(&record->block, NULL));
	record->context = context;
	record->where = simulator->backtrace();
	va_start(arguments, format);
	vsnprintf(record->name, sizeof(record->name), format, arguments);
	va_end(arguments);
	*handle = DESTROYED + (record - records);
	free(atomic_exchange(&record->block, block));
	return true;
}

/* Reports it, if so. */
static bool is_destroyed(const char *verb, uint32_t handle)
{
	const struct record_of_end *record;
	char message[256];

	if (handle - DESTROYED >= KEPT)
		return false;
	record = &records[handle - DESTROYED];
	snprintf(message, sizeof(message),
		 "%s() was given %s on %s, which has been destroyed; keep it until its last use",
		 verb, record->name, record->context->device->name);
	simulator->report(record->where, message);
	errno = EINVAL;
	return true;
}

/* The extended verbs are called through the object, so a destroyed one gets these. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
// NOLINTBEGIN(misc-unused-parameters)
static void skip(struct ibv_qp_ex *qp) {}
static void skip_word(struct ibv_qp_ex *qp, uint32_t word) {}
static void skip_remote(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address) {}
static void skip_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 data) {}
static void skip_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add) {}
static void skip_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare,
		      uint64_t swap) {}
static void skip_bind(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
		      const struct ibv_mw_bind_info *info) {}
static void skip_address(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey) {}
static void skip_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length) {}
static void skip_sges(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list) {}
static void skip_data(struct ibv_qp_ex *qp, void *address, size_t length) {}
static void skip_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list) {}
// NOLINTEND(misc-unused-parameters)
// clang-format on
#pragma GCC diagnostic pop

static int refuse_wr_complete(struct ibv_qp_ex *qp)
{
	is_destroyed("ibv_wr_complete", qp->qp_base.handle);
	return EINVAL;
}

static void disable_extended_posts(struct ibv_qp_ex *qp)
{
	qp->wr_complete = refuse_wr_complete;
	qp->wr_start = qp->wr_abort = qp->wr_send = skip;
	qp->wr_send_imm = qp->wr_send_inv = qp->wr_local_inv = qp->wr_set_xrc_srqn = skip_word;
	qp->wr_rdma_read = qp->wr_rdma_write = skip_remote;
	qp->wr_rdma_write_imm = skip_write_imm;
	qp->wr_atomic_fetch_add = skip_add;
	qp->wr_atomic_cmp_swp = skip_swap;
	qp->wr_bind_mw = skip_bind;
	qp->wr_set_ud_addr = skip_address;
	qp->wr_set_sge = skip_sge;
	qp->wr_set_sge_list = skip_sges;
	qp->wr_set_inline_data = skip_data;
	qp->wr_set_inline_data_list = skip_list;
}

static int refuse_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	(void)attr;
	is_destroyed("ibv_start_poll", cq->handle);
	return EINVAL;
}

static int guarded_destroy_qp(struct ibv_qp *qp)
{
	const uint32_t number = qp->qp_num;
	struct ibv_context *context = qp->context;
	int err;

	if (is_destroyed("ibv_destroy_qp", qp->handle))
		return EINVAL;
	err = plain.destroy_qp(doomed = qp);
	if (keep(qp, context, &qp->handle, "QP %#x", number))
		disable_extended_posts(&((union library_qp *)qp)->ex);
	return err;
}

static int guarded_destroy_cq(struct ibv_cq *cq)
{
	int err;

	if (is_destroyed("ibv_destroy_cq", cq->handle))
		return EINVAL;
	err = plain.destroy_cq(doomed = cq);
	/* A provider that has extended CQs makes room for one in each. */
	if (keep(cq, cq->context, &cq->handle, "a CQ of %d entries", cq->cqe) && plain.create_cq_ex)
		((struct ibv_cq_ex *)cq)->start_poll = refuse_start_poll;
	return err;
}

static int guarded_destroy_srq(struct ibv_srq *srq)
{
	int err;

	if (is_destroyed("ibv_destroy_srq", srq->handle))
		return EINVAL;
	err = plain.destroy_srq(doomed = srq);
	keep(srq, srq->context, &srq->handle, "an SRQ");
	return err;
}

static int guarded_dereg_mr(struct ibv_mr *mr)
{
	int err;

	if (is_destroyed("ibv_dereg_mr", mr->handle))
		return EINVAL;
	err = plain.dereg_mr(doomed = mr);
	keep(mr, mr->context, &mr->handle, "the region of %zu bytes at %p", mr->length, mr->addr);
	return err;
}

static int guarded_dealloc_mw(struct ibv_mw *mw)
{
	int err;

	if (is_destroyed("ibv_dealloc_mw", mw->handle))
		return EINVAL;
	err = plain.dealloc_mw(doomed = mw);
	keep(mw, mw->context, &mw->handle, "a window");
	return err;
}

static int guarded_dealloc_pd(struct ibv_pd *pd)
{
	int err;

	if (is_destroyed("ibv_dealloc_pd", pd->handle))
		return EINVAL;
	err = plain.dealloc_pd(doomed = pd);
	keep(pd, pd->context, &pd->handle, "a PD");
	return err;
}

static int guarded_destroy_ah(struct ibv_ah *ah)
{
	int err;

	if (is_destroyed("ibv_destroy_ah", ah->handle))
		return EINVAL;
	err = plain.destroy_ah(doomed = ah);
	keep(ah, ah->context, &ah->handle, "an address handle");
	return err;
}

static void guarded_free_context(struct ibv_context *context)
{
	for (unsigned long i = 0; i < KEPT && i < destructions; i++)
		if (records[i].context == context)
			free(atomic_exchange(&records[i].block, NULL));
	plain.free_context(context);
}

static int guarded_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	bool is_refused = is_destroyed("ibv_post_send", qp->handle);

	/* A destroyed address handle works for as long as its memory is not used again. */
	for (const struct ibv_send_wr *each = wr; each && qp->qp_type == IBV_QPT_UD;
	     each = each->next)
		if (each->wr.ud.ah && is_destroyed("ibv_post_send", each->wr.ud.ah->handle))
			is_refused |= simulator->is_strict;
	if (!is_refused)
		return plain.post_send(qp, wr, bad);
	*bad = wr;
	return EINVAL;
}

static int guarded_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	if (!is_destroyed("ibv_post_recv", qp->handle))
		return plain.post_recv(qp, wr, bad);
	*bad = wr;
	return EINVAL;
}

static int guarded_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad)
{
	if (!is_destroyed("ibv_post_srq_recv", srq->handle))
		return plain.post_srq_recv(srq, wr, bad);
	*bad = wr;
	return EINVAL;
}

static int guarded_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	return is_destroyed("ibv_poll_cq", cq->handle) ? -EINVAL : plain.poll_cq(cq, count, wc);
}

static int guarded_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	return is_destroyed("ibv_req_notify_cq", cq->handle)
		       ? EINVAL
		       : plain.req_notify_cq(cq, solicited_only);
}

static int guarded_resize_cq(struct ibv_cq *cq, int cqe)
{
	return is_destroyed("ibv_resize_cq", cq->handle) ? EINVAL : plain.resize_cq(cq, cqe);
}

static int guarded_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	return is_destroyed("ibv_modify_qp", qp->handle) ? EINVAL : plain.modify_qp(qp, attr, mask);
}

static int guarded_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			    struct ibv_qp_init_attr *init_attr)
{
	return is_destroyed("ibv_query_qp", qp->handle) ? EINVAL
							: plain.query_qp(qp, attr, mask, init_attr);
}

static int guarded_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return is_destroyed("ibv_attach_mcast", qp->handle) ? EINVAL
							    : plain.attach_mcast(qp, gid, lid);
}

static int guarded_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return is_destroyed("ibv_detach_mcast", qp->handle) ? EINVAL
							    : plain.detach_mcast(qp, gid, lid);
}

static int guarded_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	return is_destroyed("ibv_bind_mw", qp->handle) || is_destroyed("ibv_bind_mw", mw->handle)
		       ? EINVAL
		       : plain.bind_mw(qp, mw, bind);
}

static int guarded_modify_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	return is_destroyed("ibv_modify_srq", srq->handle) ? EINVAL
							   : plain.modify_srq(srq, attr, mask);
}

static int guarded_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	return is_destroyed("ibv_query_srq", srq->handle) ? EINVAL : plain.query_srq(srq, attr);
}

static int guarded_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address,
			    size_t length, int access)
{
	return is_destroyed("ibv_rereg_mr", mr->handle)
		       ? EINVAL
		       : plain.rereg_mr(mr, flags, pd, address, length, access);
}

static struct ibv_mr *guarded_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				     int access)
{
	return is_destroyed("ibv_reg_mr", pd->handle)
		       ? NULL
		       : plain.reg_mr(pd, address, length, iova, access);
}

static struct ibv_mw *guarded_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return is_destroyed("ibv_alloc_mw", pd->handle) ? NULL : plain.alloc_mw(pd, type);
}

static struct ibv_ah *guarded_create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	return is_destroyed("ibv_create_ah", pd->handle) ? NULL : plain.create_ah(pd, attr);
}

static struct ibv_srq *guarded_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return is_destroyed("ibv_create_srq", pd->handle) ? NULL : plain.create_srq(pd, attr);
}

/* An XRC QP ignores some of these, which may then hold anything. */
static bool has_destroyed_queue(const char *verb, const struct ibv_qp_init_attr *attr)
{
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return false;
	if (attr->send_cq && is_destroyed(verb, attr->send_cq->handle))
		return true;
	return attr->qp_type != IBV_QPT_XRC_SEND &&
	       ((attr->recv_cq && is_destroyed(verb, attr->recv_cq->handle)) ||
		(attr->srq && is_destroyed(verb, attr->srq->handle)));
}

static struct ibv_qp *guarded_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return is_destroyed("ibv_create_qp", pd->handle) ||
			       has_destroyed_queue("ibv_create_qp", attr)
		       ? NULL
		       : plain.create_qp(pd, attr);
}

static struct ibv_qp *guarded_create_qp_ex(struct ibv_context *context,
					   struct ibv_qp_init_attr_ex *attr)
{
	const struct ibv_qp_init_attr queues = { .send_cq = attr->send_cq,
						 .recv_cq = attr->recv_cq,
						 .srq = attr->srq,
						 .qp_type = attr->qp_type };

	if ((attr->comp_mask & IBV_QP_INIT_ATTR_PD) && attr->pd &&
	    is_destroyed("ibv_create_qp_ex", attr->pd->handle))
		return NULL;
	return has_destroyed_queue("ibv_create_qp_ex", &queues) ? NULL
								: plain.create_qp_ex(context, attr);
}

#define GUARD(op, guarded) (ops->op = ops->op ? (guarded) : NULL)

/* Found at load time: a constructor that opens a device waits with the loader's lock held. */
static __typeof__(softhca_lifetime_hook) *lifetime_hook;

__attribute__((constructor(101))) static void find_lifetime_hook(void)
{
	lifetime_hook = dlsym(RTLD_DEFAULT, "softhca_lifetime_hook");
}

void lifetime_guard(struct provider_ops *ops)
{
	simulator = lifetime_hook ? lifetime_hook() : NULL;
	if (!simulator)
		return;
	plain = *ops;
	GUARD(alloc_mw, guarded_alloc_mw);
	GUARD(attach_mcast, guarded_attach_mcast);
	GUARD(bind_mw, guarded_bind_mw);
	GUARD(create_ah, guarded_create_ah);
	GUARD(create_qp, guarded_create_qp);
	GUARD(create_qp_ex, guarded_create_qp_ex);
	GUARD(create_srq, guarded_create_srq);
	GUARD(dealloc_mw, guarded_dealloc_mw);
	GUARD(dealloc_pd, guarded_dealloc_pd);
	GUARD(dereg_mr, guarded_dereg_mr);
	GUARD(destroy_ah, guarded_destroy_ah);
	GUARD(destroy_cq, guarded_destroy_cq);
	GUARD(destroy_qp, guarded_destroy_qp);
	GUARD(destroy_srq, guarded_destroy_srq);
	GUARD(detach_mcast, guarded_detach_mcast);
	GUARD(free_context, guarded_free_context);
	GUARD(modify_qp, guarded_modify_qp);
	GUARD(modify_srq, guarded_modify_srq);
	GUARD(poll_cq, guarded_poll_cq);
	GUARD(post_recv, guarded_post_recv);
	GUARD(post_send, guarded_post_send);
	GUARD(post_srq_recv, guarded_post_srq_recv);
	GUARD(query_qp, guarded_query_qp);
	GUARD(query_srq, guarded_query_srq);
	GUARD(reg_mr, guarded_reg_mr);
	GUARD(req_notify_cq, guarded_req_notify_cq);
	GUARD(rereg_mr, guarded_rereg_mr);
	GUARD(resize_cq, guarded_resize_cq);
}
