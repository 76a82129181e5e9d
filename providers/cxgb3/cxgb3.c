// SPDX-License-Identifier: MIT
// The T3 provider's registration, its context, and its mappings of the command file.
#include "providers/cxgb3/cxgb3.h"

#include <sys/mman.h>
#include <unistd.h>

#include "kernel-abi/modalias.h"
#include "providers/common/region.h"

void *cxgb3_map_ring(struct ibv_context *context, uint64_t key, size_t size)
{
	void *ring = mmap(NULL, align_up(size, getpagesize()), PROT_READ | PROT_WRITE, MAP_SHARED,
			  context->cmd_fd, key);

	return ring == MAP_FAILED ? NULL : ring;
}

void cxgb3_put_doorbell(struct cxgb3_doorbell *doorbell)
{
	if (doorbell && !--doorbell->users) {
		context_unmap_registers(&doorbell->page);
		free(doorbell);
	}
}

int cxgb3_get_doorbell(struct cxgb3_context *context, struct cxgb3_qp *qp, uint64_t key)
{
	struct cxgb3_doorbell *doorbell = context->latest_doorbell;

	qp->doorbell_offset = key % getpagesize();
	key -= qp->doorbell_offset;
	if (!doorbell || doorbell->key != key) {
		int err;

		doorbell = calloc(1, sizeof(*doorbell));
		if (!doorbell)
			return -ENOMEM;
		err = context_map_registers(&context->common.library.ibv, key, &doorbell->page);
		if (err) {
			free(doorbell);
			return err;
		}
		doorbell->key = key;
		doorbell->users = 1;
		cxgb3_put_doorbell(context->latest_doorbell);
		context->latest_doorbell = doorbell;
	}
	doorbell->users++;
	qp->doorbell = doorbell;
	return 0;
}

static int open_context(struct ibv_context *ibv, int variant)
{
	struct provider_context *context = to_context(ibv);

	(void)variant;
	return context_start(context, NO_PAYLOAD) ?: number_table_init(&context->qps, CXGB3_QP_IDS);
}

static void free_context(struct ibv_context *ibv)
{
	struct cxgb3_context *context = to_cxgb3_context(ibv);

	cxgb3_put_doorbell(context->latest_doorbell);
	context_stop(&context->common);
	record_pool_free(&context->read_counters);
	free(context);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			     int access)
{
	uint32_t page_list_position; /* the kernel insists on answering; user QPs do not need it */

	return region_register(pd, address, length, iova, access, PAYLOAD_OUT(page_list_position));
}

/* The library would refuse the next two as well, but without saying why. */
static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	(void)attr;
	return fail_with(refuse(pd->context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
				"the adapter has no SRQs; give each QP its own receive queue"));
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	(void)attr;
	return fail_with(refuse(pd->context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
				"iWARP has no datagrams and no address handles; use RC"));
}

static const struct provider_ops ops = {
	.alloc_pd = provider_alloc_pd,
	.create_ah = create_ah,
	.create_cq = cxgb3_create_cq,
	.create_qp = cxgb3_create_qp,
	.create_srq = create_srq,
	.dealloc_pd = provider_dealloc_pd,
	.dereg_mr = provider_dereg_mr,
	.destroy_cq = cxgb3_destroy_cq,
	.destroy_qp = cxgb3_destroy_qp,
	.free_context = free_context,
	.modify_qp = cxgb3_modify_qp,
	.poll_cq = cxgb3_poll_cq,
	.post_recv = cxgb3_post_recv,
	.post_send = cxgb3_post_send,
	.query_device_ex = provider_query_device,
	.query_port = provider_query_port,
	.query_qp = cxgb3_query_qp,
	.reg_mr = reg_mr,
	.req_notify_cq = cxgb3_arm_cq,
};

/* The T3A parts post and poll through the kernel, and are left out. */
static const struct provider_match matches[] = {
	{ .modalias = SOFTHCA_MODALIAS_CXGB3 },
	{ .modalias = "pci:v00001425d00000020sv*", .real = true },
	{ .modalias = "pci:v00001425d0000003[01256]sv*", .real = true },
	{ 0 },
};

static const struct provider provider = {
	.name = "softhca_cxgb3",
	.kernel_abi = CXGB3_ABI_VERSION,
	.driver_id = CXGB3_DRIVER_ID,
	.matches = matches,
	.ops = &ops,
	.context_size = sizeof(struct cxgb3_context),
	.open = open_context,
};

__attribute__((constructor)) static void register_provider(void)
{
	library_register(&provider);
}
