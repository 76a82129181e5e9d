// SPDX-License-Identifier: MIT
/* The errno that Linux gives for a handle, a type, a range or an index that makes no sense. */
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

enum {
	UNKNOWN = 5000
};

/* The error of a call that is made while the object has another handle. */
#define WITH_HANDLE(object, wrong, call)                  \
	({                                                \
		const uint32_t right_ = (object)->handle; \
		int error_;                               \
                                                          \
		(object)->handle = (wrong);               \
		error_ = (call);                          \
		(object)->handle = right_;                \
		error_;                                   \
	})

static int try_region(struct end *e)
{
	return ibv_reg_mr(e->pd, e->buffer, 100, 0) ? 0 : errno;
}

static int try_qp(struct end *e, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }
	};

	return ibv_create_qp(e->pd, &attr) ? 0 : errno;
}

static void check_handle(struct end *e, uint32_t wrong, int error)
{
	struct ibv_cq *cq = end_cq(e, 4, NULL);
	struct ibv_pd *pd = end_pd(e);
	struct ibv_qp *qp = LINK_CREATE(e)->qp;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	assert_int_equal(WITH_HANDLE(e->pd, wrong, try_region(e)), error);
	assert_int_equal(WITH_HANDLE(e->pd, wrong, try_qp(e, cq)), error);
	assert_int_equal(WITH_HANDLE(cq, wrong, try_qp(e, cq)), error);
	assert_int_equal(WITH_HANDLE(qp, wrong, ibv_modify_qp(qp, &attr, IBV_QP_STATE)), error);
	assert_int_equal(WITH_HANDLE(qp, wrong, ibv_destroy_qp(qp)), error);
	assert_int_equal(WITH_HANDLE(cq, wrong, ibv_destroy_cq(cq)), error);
	assert_int_equal(WITH_HANDLE(pd, wrong, ibv_dealloc_pd(pd)), error);
	if (has(e, TRAIT_SRQ)) {
		struct ibv_srq *srq = end_srq(e, 4, 1);
		struct ibv_srq_attr limit = { 0 };

		assert_int_equal(WITH_HANDLE(srq, wrong, ibv_query_srq(srq, &limit)), error);
		assert_int_equal(WITH_HANDLE(srq, wrong, ibv_destroy_srq(srq)), error);
	}
	expect_finding("bad-command", "does not have");
}

static void an_unknown_handle(struct end *e)
{
	check_handle(e, UNKNOWN, ENOENT);
	assert_int_equal(WITH_HANDLE(e->mr, UNKNOWN, ibv_dereg_mr(e->mr)), ENOENT);
}

static void a_handle_of_another_kind(struct end *e)
{
	check_handle(e, e->mr->handle, EINVAL);
	assert_int_equal(WITH_HANDLE(e->mr, e->pd->handle, ibv_dereg_mr(e->mr)), EINVAL);
}

/* Past the provider, which has checks of its own. */
static void a_qp_type_that_does_not_exist(struct end *e)
{
	struct ib_uverbs_create_qp_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_create_qp command;
	} request = { { IB_USER_VERBS_CMD_CREATE_QP, sizeof(request) / 4, sizeof(response) / 4 },
		      { .response = (uintptr_t)&response, .qp_type = 77 } };

	assert_int_equal(write(e->context->cmd_fd, &request, sizeof(request)), -1);
	assert_int_equal(errno, EINVAL);
	expect_finding("bad-command", "which is no type");
}

/* Linux pins the page that it lies in, and refuses only if there is none. */
static void an_empty_region(struct end *e)
{
	const size_t page = getpagesize();
	uint8_t *memory = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	end_mr(e, e->pd, e->buffer + 3, 0, IBV_ACCESS_LOCAL_WRITE);
	REFUSED(ibv_reg_mr(e->pd, e->buffer, 0, 0), EINVAL);
	REFUSED(ibv_reg_mr(e->pd, NULL, 0, 0), EINVAL);
	REFUSED(ibv_reg_mr(e->pd, memory + 3, 0, 0), EFAULT);
	OK(munmap(memory, page));
	expect_finding("protection", "is not empty");
}

static void gid_queries(struct end *e)
{
	struct ibv_gid_entry entry, table[64];
	const ssize_t count = ibv_query_gid_table(e->context, table, COUNT_OF(table), 0);

	assert_true(count >= e->device.phys_port_cnt);
	for (ssize_t i = 0; i < count; i++) {
		OK(ibv_query_gid_ex(e->context, table[i].port_num, table[i].gid_index, &entry, 0));
		assert_memory_equal(&entry, &table[i], sizeof(entry));
		assert_int_equal(!entry.ndev_ifindex, has(e, TRAIT_LIDS));
	}
	assert_int_equal(ibv_query_gid_table(e->context, table, count, 0), count);
	assert_int_equal(ibv_query_gid_table(e->context, table, count - 1, 0), -EINVAL);
	assert_int_equal(ibv_query_gid_ex(e->context, 0, 0, &entry, 0), EINVAL);
	assert_int_equal(ibv_query_gid_ex(e->context, 1, e->port.gid_tbl_len, &entry, 0), EINVAL);
	if (e->port.gid_tbl_len > 1)
		assert_int_equal(
			ibv_query_gid_ex(e->context, 1, e->port.gid_tbl_len - 1, &entry, 0),
			ENODATA);
	assert_int_equal(ibv_query_gid_ex(e->context, 1, 0, &entry, 1), EINVAL);
	expect_finding("bad-command", "unknown flags");
}

static const struct scenario scenarios[] = {
	SOLO(an_unknown_handle),
	SOLO(a_handle_of_another_kind),
	SOLO(a_qp_type_that_does_not_exist),
	SOLO(an_empty_region),
	SOLO(gid_queries),
};

HARNESS_MAIN(scenarios)
