// SPDX-License-Identifier: MIT
// The InfiniHost provider's registration, its context, and the memory that it shows the adapter.
#include "providers/mthca/mthca.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "kernel-abi/modalias.h"

enum variant {
	TAVOR,
	ARBEL
};

static_assert((int)RECORDS_PER_PAGE == MTHCA_RECORDS_PER_PAGE, "record pages");

static int open_context(struct ibv_context *ibv, int variant)
{
	struct mthca_context *context = to_mthca_context(ibv);
	struct mthca_alloc_ucontext_resp response;
	int err = context_start(&context->common, PAYLOAD_OUT(response));

	if (err)
		return err;
	context->memfree = variant == ARBEL;
	context->record_pages = response.uarc_size / RECORD_PAGE_SIZE;
	context->low_records.dense = true;
	context->high_records.dense = true;
	err = number_table_init(&context->common.qps, response.qp_tab_size)
		      ?: context_map_registers(ibv, 0, &context->uar);
	if (err)
		return err;
	context->pd = provider_alloc_pd(ibv);
	return context->pd ? 0 : -errno;
}

static void free_context(struct ibv_context *ibv)
{
	struct mthca_context *context = to_mthca_context(ibv);

	context_unmap_registers(&context->uar);
	context_stop(&context->common);
	/* The kernel's half of the PD has gone with its context. */
	free(to_pd(context->pd));
	record_pool_free(&context->low_records);
	record_pool_free(&context->high_records);
	free(context);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			     int access)
{
	const struct mthca_reg_mr request = { 0 };

	return region_register(pd, address, length, iova, access, PAYLOAD_IN(request));
}

struct ibv_mr *mthca_register_ring(struct ibv_pd *pd, const struct ring *ring, enum ring_kind kind)
{
	/* A CQE must not overtake the data that it announces. */
	const struct mthca_reg_mr request = { .mr_attrs = kind == RING_CQ ? MTHCA_MR_DMASYNC : 0 };

	return region_register(pd, ring->base, ring->size, 0,
			       kind == RING_CQ ? IBV_ACCESS_LOCAL_WRITE : 0, PAYLOAD_IN(request));
}

int mthca_alloc_record(struct mthca_context *context, enum mthca_record_type type,
		       struct record *record, __u64 *page, __u32 *index)
{
	bool low = type == MTHCA_RECORD_CQ_ARM || type == MTHCA_RECORD_SEND;
	struct record_pool *pool = low ? &context->low_records : &context->high_records;
	const struct record_pool *other = low ? &context->high_records : &context->low_records;
	uint32_t page_number;

	if (!context->memfree)
		return 0;
	if (record_alloc(pool, context->record_pages - other->page_count, record))
		return refuse(&context->common.library.ibv, ENOMEM, SOFTHCA_RULE_LIMIT,
			      "the context has no room for more than %u doorbell records, two to a "
			      "QP or CQ; destroy some, or open the device again",
			      context->record_pages * RECORDS_PER_PAGE);

	page_number = record->index / RECORDS_PER_PAGE;
	if (!low)
		page_number = context->record_pages - 1 - page_number;
	*page = (uintptr_t)record->words & ~(uintptr_t)(RECORD_PAGE_SIZE - 1);
	*index = page_number * RECORDS_PER_PAGE + record->index % RECORDS_PER_PAGE;
	return 0;
}

void mthca_tag_record(struct record *record, enum mthca_record_type type, uint32_t number)
{
	if (record->words)
		dma_publish32(&record->words[1], htobe32(number << MTHCA_NUMBER_SHIFT |
							 type << MTHCA_RECORD_TYPE_SHIFT));
}

static const struct provider_ops ops = {
	.alloc_pd = provider_alloc_pd,
	.attach_mcast = provider_attach_mcast,
	.cq_event = mlx_cq_event,
	.create_ah = mthca_create_ah,
	.create_cq = mthca_create_cq,
	.create_qp = mthca_create_qp,
	.create_srq = mthca_create_srq,
	.dealloc_pd = provider_dealloc_pd,
	.dereg_mr = provider_dereg_mr,
	.destroy_ah = mthca_destroy_ah,
	.destroy_cq = mthca_destroy_cq,
	.destroy_qp = mthca_destroy_qp,
	.destroy_srq = mthca_destroy_srq,
	.detach_mcast = provider_detach_mcast,
	.free_context = free_context,
	.modify_qp = mthca_modify_qp,
	.modify_srq = provider_modify_srq,
	.poll_cq = mthca_poll_cq,
	.post_recv = mthca_post_recv,
	.post_send = mthca_post_send,
	.post_srq_recv = mthca_post_srq_recv,
	.query_device_ex = provider_query_device,
	.query_port = provider_query_port,
	.query_qp = provider_query_qp,
	.query_srq = provider_query_srq,
	.reg_mr = reg_mr,
	.req_notify_cq = mthca_arm_cq,
	.resize_cq = mthca_resize_cq,
};

static const struct provider_match matches[] = {
	{ .modalias = SOFTHCA_MODALIAS_MTHCA_ARBEL, .variant = ARBEL },
	{ .modalias = SOFTHCA_MODALIAS_MTHCA_TAVOR, .variant = TAVOR },
	{ .modalias = "pci:v000015B3d00005A44sv*", .real = true, .variant = TAVOR },
	{ .modalias = "pci:v000015B3d00006278sv*", .real = true, .variant = TAVOR },
	{ .modalias = "pci:v000015B3d00006282sv*", .real = true, .variant = ARBEL },
	{ .modalias = "pci:v000015B3d00006274sv*", .real = true, .variant = ARBEL },
	{ .modalias = "pci:v000015B3d00005E8Csv*", .real = true, .variant = ARBEL },
	{ 0 },
};

static const struct provider provider = {
	.name = "softhca_mthca",
	.kernel_abi = MTHCA_UVERBS_ABI_VERSION,
	.driver_id = RDMA_DRIVER_MTHCA,
	.matches = matches,
	.ops = &ops,
	.context_size = sizeof(struct mthca_context),
	.open = open_context,
};

__attribute__((constructor)) static void register_provider(void)
{
	library_register(&provider);
}
