// SPDX-License-Identifier: MIT
// Each of these fails with EOPNOTSUPP, as the library's own stand-in would, and says so.
#include "providers/common/absent.h"

#include "providers/common/report.h"
#include "providers/common/util.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static int lack(const struct ibv_context *context, const char *verb, const char *what)
{
	return -refuse_verb(context, verb, what, false);
}

static void *lack_object(const struct ibv_context *context, const char *verb, const char *what)
{
	return fail_with(refuse_verb(context, verb, what, false));
}

/* Libraries try these on every adapter, and have a plain verb to fall back on. */
static void *lack_extension(const struct ibv_context *context, const char *verb, const char *what)
{
	return fail_with(refuse_verb(context, verb, what, true));
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return lack_object(pd->context, "ibv_alloc_mw", "memory windows");
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	return lack_object(context, "ibv_alloc_parent_domain", "parent domains");
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return lack_object(context, "ibv_alloc_td", "thread domains");
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return lack(qp->context, "ibv_attach_mcast", "multicast");
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return lack(qp->context, "ibv_detach_mcast", "multicast");
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
				      const struct ibv_cq_init_attr_ex *attr)
{
	return lack_extension(context, "ibv_create_cq_ex", "extended CQs");
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	return lack_object(qp->context, "ibv_create_flow", "flow steering");
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return lack_extension(context, "ibv_create_qp_ex", "extended QPs");
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	return lack_extension(context, "ibv_create_srq_ex", "extended SRQs");
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	return lack_object(context, "ibv_open_qp", "XRC");
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	return lack_object(context, "ibv_open_xrcd", "XRC");
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	return lack(srq->context, "ibv_get_srq_num", "XRC");
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	return lack(context, "ibv_query_rt_values_ex", "clock");
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access)
{
	/* Without a descriptor the call can only be the question whether the verb exists. */
	if (fd < 0)
		return fail_with(-EOPNOTSUPP);
	return lack_extension(pd->context, "ibv_reg_dmabuf_mr", "dma-buf regions");
}

static int rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		    int access)
{
	return lack(mr->context, "ibv_rereg_mr", "re-registration");
}

static int resize_cq(struct ibv_cq *cq, int cqe)
{
	return lack(cq->context, "ibv_resize_cq", "CQ resize");
}

#define FILL(op) (ops->op = ops->op ?: (op))

void absent_fill_ops(struct provider_ops *ops)
{
	FILL(alloc_mw);
	FILL(alloc_parent_domain);
	FILL(alloc_td);
	FILL(attach_mcast);
	FILL(create_cq_ex);
	FILL(create_flow);
	FILL(create_qp_ex);
	FILL(create_srq_ex);
	FILL(detach_mcast);
	FILL(get_srq_num);
	FILL(open_qp);
	FILL(open_xrcd);
	FILL(query_rt_values);
	FILL(reg_dmabuf_mr);
	FILL(rereg_mr);
	FILL(resize_cq);
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *list, uint32_t count)
{
	return lack(pd->context, "ibv_advise_mr", "on-demand paging");
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	return lack_object(context, "ibv_alloc_dm", "device memory");
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return lack_object(pd->context, "ibv_alloc_null_mr", "null regions");
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	return lack_object(context, "ibv_create_counters", "flow counters");
}

static struct ibv_flow_action *create_flow_action_esp(struct ibv_context *context,
						      struct ibv_flow_action_esp_attr *attr)
{
	return lack_object(context, "ibv_create_flow_action_esp", "IPsec offload");
}

static struct ibv_rwq_ind_table *create_rwq_ind_table(struct ibv_context *context,
						      struct ibv_rwq_ind_table_init_attr *attr)
{
	return lack_object(context, "ibv_create_rwq_ind_table", "RSS");
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
	return lack_object(context, "ibv_create_wq", "RSS");
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	return lack(cq->context, "ibv_modify_cq", "CQ moderation");
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	return lack(qp->context, "ibv_modify_qp_rate_limit", "packet pacing");
}

static int post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *wr, struct ibv_ops_wr **bad)
{
	*bad = wr;
	return lack(srq->context, "ibv_post_srq_ops", "tag matching");
}

// NOLINTEND(misc-unused-parameters)

/* Programs call these through the public structure, in which every known release has them. */
void absent_fill_context(struct ibv_context *context)
{
	struct verbs_context *ops = container_of(context, struct verbs_context, context);

	ops->advise_mr = advise_mr;
	ops->alloc_dm = alloc_dm;
	ops->alloc_null_mr = alloc_null_mr;
	ops->create_counters = create_counters;
	ops->create_flow_action_esp = create_flow_action_esp;
	ops->create_rwq_ind_table = create_rwq_ind_table;
	ops->create_wq = create_wq;
	ops->modify_cq = modify_cq;
	ops->modify_qp_rate_limit = modify_qp_rate_limit;
	ops->post_srq_ops = post_srq_ops;
}
