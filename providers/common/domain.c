// SPDX-License-Identifier: MIT
// Allocates and frees domains. Parent and thread domains exist in the provider alone.
#include "providers/common/domain.h"

#include "providers/common/lifetime.h"
#include "providers/common/report.h"

struct ibv_pd *provider_alloc_pd(struct ibv_context *context)
{
	struct ib_uverbs_alloc_pd request = { 0 };
	struct ib_uverbs_alloc_pd_resp response;
	uint32_t number_and_padding[2]; /* every adapter here answers with the number first */
	struct provider_pd *pd = calloc(1, sizeof(*pd));
	int err;

	if (!pd)
		return NULL;
	err = command_run(context, IB_USER_VERBS_CMD_ALLOC_PD, PAYLOAD(request, response),
			  PAYLOAD_OUT(number_and_padding));
	if (err) {
		free(pd);
		return fail_with(err);
	}
	pd->ibv = (struct ibv_pd){ .context = context, .handle = response.pd_handle };
	pd->number = number_and_padding[0];
	return &pd->ibv;
}

static struct provider_td *to_td(struct ibv_td *ibv)
{
	return (struct provider_td *)ibv;
}

struct ibv_pd *provider_alloc_parent_domain(struct ibv_context *context,
					    struct ibv_parent_domain_init_attr *attr)
{
	uint32_t unknown = attr->comp_mask & ~(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
					       IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT);
	bool has_allocators = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct provider_pd *pd;

	if (unknown)
		return fail_with(refuse_feature(context, "parent domain comp_mask", unknown));
	if (!attr->pd || (has_allocators && (!attr->alloc || !attr->free)))
		return fail_with(refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
					"a parent domain lacks its %s; set it",
					attr->pd ? "alloc or free function" : "pd"));
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;

	pd->ibv = *attr->pd;
	pd->base = to_pd(attr->pd);
	pd->number = pd->base->number;
	pd->base->users++;
	pd->parent.td = attr->td;
	if (attr->td)
		to_td(attr->td)->users++;
	if (has_allocators) {
		pd->parent.alloc = attr->alloc;
		pd->parent.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->parent.pd_context = attr->pd_context;
	return &pd->ibv;
}

int provider_dealloc_pd(struct ibv_pd *ibv)
{
	struct ib_uverbs_dealloc_pd request = { .pd_handle = ibv->handle };
	struct provider_pd *pd = to_pd(ibv);
	unsigned int users = pd->users;

	if (users)
		return -refuse(ibv->context, EBUSY, SOFTHCA_RULE_IN_USE,
			       "PD %u is still used by %u %s; destroy them first", pd->number,
			       users, pd->base ? "queues" : "parent domains");
	if (pd->base) {
		pd->base->users--;
		if (pd->parent.td)
			to_td(pd->parent.td)->users--;
	} else {
		int err = command_run(ibv->context, IB_USER_VERBS_CMD_DEALLOC_PD,
				      PAYLOAD_IN(request), NO_PAYLOAD);

		if (err)
			return -err;
	}
	object_free(pd);
	return 0;
}

struct ibv_td *provider_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct provider_td *td;

	if (attr->comp_mask)
		return fail_with(
			refuse_feature(context, "thread domain comp_mask", attr->comp_mask));
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int provider_dealloc_td(struct ibv_td *ibv)
{
	unsigned int users = to_td(ibv)->users;

	if (users)
		return -refuse(
			ibv->context, EBUSY, SOFTHCA_RULE_IN_USE,
			"a thread domain is still used by %u parent domains; free them first",
			users);
	free(to_td(ibv));
	return 0;
}

struct ibv_xrcd *provider_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	const uint32_t required = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
	struct ib_uverbs_open_xrcd request = { .fd = attr->fd, .oflags = attr->oflags };
	struct ib_uverbs_open_xrcd_resp response;
	struct provider_xrcd *xrcd;
	int err;

	err = check_comp_mask(context, "an XRC domain", attr->comp_mask, required, 0);
	if (err)
		return fail_with(err);
	xrcd = malloc(sizeof(*xrcd));
	if (!xrcd)
		return NULL;
	err = command_run(context, IB_USER_VERBS_CMD_OPEN_XRCD, PAYLOAD(request, response),
			  NO_PAYLOAD);
	if (err) {
		free(xrcd);
		return fail_with(err);
	}
	*xrcd = (struct provider_xrcd){ .ibv.context = context, .handle = response.xrcd_handle };
	return &xrcd->ibv;
}

int provider_close_xrcd(struct ibv_xrcd *xrcd)
{
	struct ib_uverbs_close_xrcd request = { .xrcd_handle = xrcd_handle(xrcd) };
	int err = command_run(xrcd->context, IB_USER_VERBS_CMD_CLOSE_XRCD, PAYLOAD_IN(request),
			      NO_PAYLOAD);

	if (!err)
		free(xrcd);
	return -err;
}
