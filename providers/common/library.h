// SPDX-License-Identifier: MIT
// The private interface between libibverbs and a provider, for every release that we know.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Our own table: library.c moves each entry to the slot that the running release expects. */
struct provider_ops {
	struct ibv_mw *(*alloc_mw)(struct ibv_pd *pd, enum ibv_mw_type type);
	struct ibv_pd *(*alloc_parent_domain)(struct ibv_context *context,
					      struct ibv_parent_domain_init_attr *attr);
	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	struct ibv_td *(*alloc_td)(struct ibv_context *context, struct ibv_td_init_attr *attr);
	int (*attach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*bind_mw)(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
	int (*close_xrcd)(struct ibv_xrcd *xrcd);
	void (*cq_event)(struct ibv_cq *cq);
	struct ibv_ah *(*create_ah)(struct ibv_pd *pd, const struct ibv_ah_attr *attr);
	struct ibv_cq *(*create_cq)(struct ibv_context *context, int cqe,
				    struct ibv_comp_channel *channel, int vector);
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *context,
					  const struct ibv_cq_init_attr_ex *attr);
	struct ibv_flow *(*create_flow)(struct ibv_qp *qp, struct ibv_flow_attr *attr);
	struct ibv_qp *(*create_qp)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr);
	struct ibv_srq *(*create_srq)(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
	struct ibv_srq *(*create_srq_ex)(struct ibv_context *context,
					 struct ibv_srq_init_attr_ex *attr);
	int (*dealloc_mw)(struct ibv_mw *mw);
	int (*dealloc_pd)(struct ibv_pd *pd);
	int (*dealloc_td)(struct ibv_td *td);
	int (*dereg_mr)(struct ibv_mr *mr);
	int (*destroy_ah)(struct ibv_ah *ah);
	int (*destroy_cq)(struct ibv_cq *cq);
	int (*destroy_flow)(struct ibv_flow *flow);
	int (*destroy_qp)(struct ibv_qp *qp);
	int (*destroy_srq)(struct ibv_srq *srq);
	int (*detach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	void (*free_context)(struct ibv_context *context);
	int (*get_srq_num)(struct ibv_srq *srq, uint32_t *number);
	int (*modify_qp)(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
	int (*modify_srq)(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask);
	struct ibv_qp *(*open_qp)(struct ibv_context *context, struct ibv_qp_open_attr *attr);
	struct ibv_xrcd *(*open_xrcd)(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
	int (*poll_cq)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	int (*query_device_ex)(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr, size_t attr_size);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init_attr);
	int (*query_rt_values)(struct ibv_context *context, struct ibv_values_ex *values);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access);
	struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				 int access);
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);
	int (*rereg_mr)(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address,
			size_t length, int access);
	int (*resize_cq)(struct ibv_cq *cq, int cqe);
};

/* Room for the library's struct verbs_context, which grows at its front. */
struct library_context {
	uint64_t extended_ops[64];
	struct ibv_context ibv;
};

/* The library keeps a private mask behind struct ibv_qp_ex, which grows at its end. */
union library_qp {
	struct ibv_qp ibv;
	struct ibv_qp_ex ex;
	uint32_t words[128];
};

struct library_mr {
	struct ibv_mr ibv;
	int type; /* 0: an ordinary region */
	int access;
};

struct provider_match {
	const char *modalias; /* a shell pattern */
	bool real;	      /* only under SOFTHCA_REAL_HARDWARE=1 */
	int variant;	      /* passed to open() */
};

struct provider {
	const char *name;
	uint32_t kernel_abi;
	uint32_t driver_id;
	bool real_by_driver_id; /* the stock provider binds so, which beats a modalias */
	const struct provider_match *matches; /* ends with a null modalias */
	const struct provider_ops *ops;
	size_t context_size; /* of a structure that starts with struct provider_context */

	/* Returns 0 or a negative errno. On failure, ops->free_context() cleans up. */
	int (*open)(struct ibv_context *context, int variant);
};

/* Called by a plugin's constructor. Under an unknown libibverbs it says so and does nothing. */
void library_register(const struct provider *provider);

/* Closes the context's descriptors. The caller frees its memory. */
void library_close_context(struct ibv_context *context);

/* Makes ibv_qp_to_qp_ex() accept the QP. */
void library_mark_qp_extended(union library_qp *qp);

/* Finds the MAC that a RoCE path leads to. Returns 0 or a negative errno. */
int library_resolve_path(struct ibv_context *context, const struct ibv_ah_attr *path,
			 uint8_t mac[6]);

/* These do nothing unless the program has called ibv_fork_init(). */
int library_hide_from_fork(void *address, size_t size);
void library_show_to_fork(void *address, size_t size);
