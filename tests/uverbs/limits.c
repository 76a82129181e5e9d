// SPDX-License-Identifier: MIT
/* A process gets as many objects of each kind as the adapter advertises, and no more. */
#include "tests/support/harness.h"

struct kind {
	void *(*make)(struct end *e, struct ibv_cq *cq);
	int (*destroy)(void *object);
	size_t limit; /* its offset among the device's attributes */
	int taken;    /* already, by the test */
};

static void *make_pd(struct end *e, struct ibv_cq *cq)
{
	(void)cq;
	return ibv_alloc_pd(e->context);
}

static void *make_mr(struct end *e, struct ibv_cq *cq)
{
	(void)cq;
	return ibv_reg_mr(e->pd, e->buffer, 1, 0);
}

static void *make_mw(struct end *e, struct ibv_cq *cq)
{
	(void)cq;
	return ibv_alloc_mw(e->pd, IBV_MW_TYPE_1);
}

static void *make_cq(struct end *e, struct ibv_cq *cq)
{
	(void)cq;
	return ibv_create_cq(e->context, 1, NULL, NULL, 0);
}

static void *make_srq(struct end *e, struct ibv_cq *cq)
{
	(void)cq;
	return ibv_create_srq(e->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
}

static void *make_qp(struct end *e, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }
	};

	return ibv_create_qp(e->pd, &attr);
}

static int destroy_pd(void *pd)
{
	return ibv_dealloc_pd(pd);
}

static int destroy_mr(void *mr)
{
	return ibv_dereg_mr(mr);
}

static int destroy_mw(void *mw)
{
	return ibv_dealloc_mw(mw);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

enum {
	PDS,
	REGIONS,
	WINDOWS,
	CQS,
	SRQS,
	QPS
};

static const struct kind kinds[] = {
	[PDS] = { make_pd, destroy_pd, offsetof(struct ibv_device_attr, max_pd), 1 },
	[REGIONS] = { make_mr, destroy_mr, offsetof(struct ibv_device_attr, max_mr), 1 },
	[WINDOWS] = { make_mw, destroy_mw, offsetof(struct ibv_device_attr, max_mw), 0 },
	[CQS] = { make_cq, destroy_cq, offsetof(struct ibv_device_attr, max_cq), 1 },
	[SRQS] = { make_srq, destroy_srq, offsetof(struct ibv_device_attr, max_srq), 0 },
	[QPS] = { make_qp, destroy_qp, offsetof(struct ibv_device_attr, max_qp), 0 },
};

static void exactly_the_limit(struct end *e)
{
	const struct kind *kind = &kinds[e->scenario->arg];
	struct ibv_cq *cq = end_cq(e, 1, NULL);
	void **objects;
	int count;

	memcpy(&count, (const uint8_t *)&e->device + kind->limit, sizeof(count));
	count -= kind->taken;
	objects = MUST(calloc(count, sizeof(*objects)));
	for (int i = 0; i < count; i++) {
		objects[i] = kind->make(e, cq);
		if (!objects[i])
			harness_fail("made only %d of %d: %s", i, count, strerror(errno));
	}
	REFUSED(kind->make(e, cq), ENOMEM);
	expect_finding("limit", "has room for");
	OK(kind->destroy(objects[0]));
	objects[0] = MUST(kind->make(e, cq));
	while (count)
		OK(kind->destroy(objects[--count]));
	free(objects);
}

static const struct scenario scenarios[] = {
	SOLO(exactly_the_limit, .arg = PDS),
	SOLO(exactly_the_limit, .arg = REGIONS),
	SOLO(exactly_the_limit, .arg = WINDOWS, .needs = TRAIT_WINDOWS),
	SOLO(exactly_the_limit, .arg = CQS),
	SOLO(exactly_the_limit, .arg = SRQS, .needs = TRAIT_SRQ),
	SOLO(exactly_the_limit, .arg = QPS),
};

HARNESS_MAIN(scenarios)
