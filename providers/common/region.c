// SPDX-License-Identifier: MIT
// Registers memory and allocates windows.
#include "providers/common/region.h"

#include "providers/common/lifetime.h"
#include "providers/common/memcheck.h"

static struct provider_mr *to_mr(struct ibv_mr *ibv)
{
	return container_of(ibv, struct provider_mr, library.ibv);
}

struct ibv_mr *region_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access, struct payload driver)
{
	struct ib_uverbs_reg_mr request = {
		.start = (uintptr_t)address,
		.length = length,
		.hca_va = iova,
		.pd_handle = pd->handle,
		.access_flags = access,
	};
	struct ib_uverbs_reg_mr_resp response;
	struct provider_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;
	err = command_run(pd->context, IB_USER_VERBS_CMD_REG_MR, PAYLOAD(request, response),
			  driver);
	if (err) {
		free(mr);
		return fail_with(err);
	}

	mr->library.access = access;
	mr->library.ibv = (struct ibv_mr){
		.context = pd->context,
		.pd = pd,
		.addr = address,
		.length = length,
		.handle = response.mr_handle,
		.lkey = response.lkey,
		.rkey = response.rkey,
	};
	memcheck_add_region(pd->context, mr, address, access & IBV_ACCESS_ZERO_BASED ? 0 : iova);
	return &mr->library.ibv;
}

struct ibv_mr *provider_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access)
{
	return region_register(pd, address, length, iova, access, NO_PAYLOAD);
}

int provider_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		      int access)
{
	struct ib_uverbs_rereg_mr request = {
		.mr_handle = mr->handle,
		.flags = flags,
		.start = (uintptr_t)address,
		.length = length,
		.hca_va = (uintptr_t)address,
		.pd_handle = flags & IBV_REREG_MR_CHANGE_PD ? pd->handle : 0,
		.access_flags = access,
	};
	struct ib_uverbs_rereg_mr_resp response;
	int err = command_run(mr->context, IB_USER_VERBS_CMD_REREG_MR, PAYLOAD(request, response),
			      NO_PAYLOAD);

	if (err)
		return -err;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		memcheck_remove_region(mr->context, to_mr(mr));
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		to_mr(mr)->library.access = access;
	mr->lkey = response.lkey;
	mr->rkey = response.rkey;
	return 0;
}

int provider_dereg_mr(struct ibv_mr *mr)
{
	struct ib_uverbs_dereg_mr request = { .mr_handle = mr->handle };
	int err = command_run(mr->context, IB_USER_VERBS_CMD_DEREG_MR, PAYLOAD_IN(request),
			      NO_PAYLOAD);

	if (err)
		return -err;
	memcheck_remove_region(mr->context, to_mr(mr));
	object_free(to_mr(mr));
	return 0;
}

struct ibv_mw *provider_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw request = { .pd_handle = pd->handle, .mw_type = type };
	struct ib_uverbs_alloc_mw_resp response;
	struct ibv_mw *mw = malloc(sizeof(*mw));
	int err;

	if (!mw)
		return NULL;
	err = command_run(pd->context, IB_USER_VERBS_CMD_ALLOC_MW, PAYLOAD(request, response),
			  NO_PAYLOAD);
	if (err) {
		free(mw);
		return fail_with(err);
	}
	*mw = (struct ibv_mw){
		.context = pd->context,
		.pd = pd,
		.rkey = response.rkey,
		.handle = response.mw_handle,
		.type = type,
	};
	return mw;
}

int provider_dealloc_mw(struct ibv_mw *mw)
{
	struct ib_uverbs_dealloc_mw request = { .mw_handle = mw->handle };
	int err = command_run(mw->context, IB_USER_VERBS_CMD_DEALLOC_MW, PAYLOAD_IN(request),
			      NO_PAYLOAD);

	if (!err)
		object_free(mw);
	return -err;
}
