// SPDX-License-Identifier: MIT
// InfiniHost address handles. Arbel takes the vector inside each WQE; Tavor fetches it from a page
// that is registered in the handle's PD.
#include "providers/common/lifetime.h"
#include "providers/mthca/mthca.h"

enum {
	VECTORS_PER_PAGE = RECORD_PAGE_SIZE / sizeof(struct mlx_address_vector)
};

/* Under objects_lock. */
struct av_page {
	LIST_ENTRY(av_page) link;
	struct ring memory;
	struct ibv_mr *mr;
	uint32_t used;
	bool taken[VECTORS_PER_PAGE];
};

static struct av_page *add_page(struct mthca_context *context, struct ibv_pd *pd)
{
	const struct mthca_reg_mr request = { 0 };
	struct av_page *page = calloc(1, sizeof(*page));
	int err = page ? ring_alloc(&page->memory, RECORD_PAGE_SIZE, NULL, RING_OTHER) : -ENOMEM;

	if (!err) {
		page->mr = region_register(pd, page->memory.base, page->memory.size,
					   (uintptr_t)page->memory.base, 0, PAYLOAD_IN(request));
		if (page->mr) {
			LIST_INSERT_HEAD(&context->av_pages, page, link);
			return page;
		}
		err = -errno;
		ring_free(&page->memory);
	}
	free(page);
	return fail_with(err);
}

/* Moves the handle's vector to a page, and leaves a pointer to it in its place. */
static int store_vector(struct mthca_context *context, struct ibv_pd *pd, struct mthca_ah *ah)
{
	struct mlx_address_vector *vector;
	struct av_page *page;

	LIST_FOREACH(page, &context->av_pages, link)
		if (page->mr->pd == pd && page->used < VECTORS_PER_PAGE)
			break;
	if (!page)
		page = add_page(context, pd);
	if (!page)
		return -errno;

	while (page->taken[ah->index])
		ah->index++;
	page->taken[ah->index] = true;
	page->used++;
	ah->page = page;
	vector = (struct mlx_address_vector *)page->memory.base + ah->index;
	*vector = ah->segment.av;
	memset(&ah->segment, 0, sizeof(ah->segment));
	ah->segment.av_pointer.lkey = htobe32(page->mr->lkey);
	ah->segment.av_pointer.address = htobe64((uintptr_t)vector);
	return 0;
}

/* The adapter has a few ways to slow down, each coded in its own way in the two models. */
static uint8_t encode_rate(bool memfree, const struct ibv_port_attr *port, uint8_t rate)
{
	/* Both in units of 2.5 Gb/s. No InfiniHost port is faster than 20 Gb/s. */
	uint32_t full = (port->active_width == 1 ? 1 : 4) * port->active_speed;
	uint32_t wanted = rate == IBV_RATE_2_5_GBPS  ? 1
			  : rate == IBV_RATE_5_GBPS  ? 2
			  : rate == IBV_RATE_10_GBPS ? 4
						     : full;

	if (wanted >= full)
		return 0;
	if (!memfree)
		return wanted == 1 ? 1 : wanted == 4 ? 2 : 3;	    /* 1X, 4X, 1X DDR */
	return full == 2 * wanted ? 3 : full == 4 * wanted ? 1 : 2; /* half, quarter, eighth */
}

struct ibv_ah *mthca_create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	struct mthca_context *context = to_mthca_context(pd->context);
	struct mlx_address_vector av;
	int err = mlx_write_address_vector(&av, pd, attr);
	struct mthca_ah *ah;

	if (err)
		return fail_with(err);
	av.rate = MTHCA_AV_MESSAGE_2K |
		  encode_rate(context->memfree, &context->common.ports[attr->port_num - 1],
			      attr->static_rate);
	if (attr->is_global)
		av.gid_index += (attr->port_num - 1) * MTHCA_GIDS_PER_PORT;
	else
		av.dgid[15] = 2; /* the adapter wants this even without a GRH */

	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;
	ah->segment.av = av;
	if (!context->memfree) {
		pthread_mutex_lock(&context->common.objects_lock);
		err = store_vector(context, pd, ah);
		pthread_mutex_unlock(&context->common.objects_lock);
	}
	if (err) {
		free(ah);
		return fail_with(err);
	}
	return &ah->ibv;
}

int mthca_destroy_ah(struct ibv_ah *ibv)
{
	pthread_mutex_t *objects_lock = &to_context(ibv->context)->objects_lock;
	struct mthca_ah *ah = container_of(ibv, struct mthca_ah, ibv);
	struct av_page *page = ah->page;

	if (page) {
		pthread_mutex_lock(objects_lock);
		page->taken[ah->index] = false;
		if (!--page->used && !provider_dereg_mr(page->mr)) {
			LIST_REMOVE(page, link);
			ring_free(&page->memory);
			free(page);
		}
		pthread_mutex_unlock(objects_lock);
	}
	object_free(ah);
	return 0;
}
