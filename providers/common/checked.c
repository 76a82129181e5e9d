// SPDX-License-Identifier: MIT
// Stands in for the provider's poll where there is a simulator.
#include "providers/common/checked.h"

#include <dlfcn.h>
#include <pthread.h>

#include "kernel-abi/kick.h"

#define SPOILT 0xa5a5a5a5U

softhca_idle_function checked_idle;
const struct softhca_loan_ops *checked_loans;
bool checked_strictly;
static bool checking;

/* Each plugin has its own copy of this file, and one poll for all its contexts. */
static int (*plain_poll)(struct ibv_cq *cq, int count, struct ibv_wc *wc);

void checked_spoil(struct ibv_wc *wc)
{
	if (!checking)
		return;
	/* ibv_poll_cq(3) promises only these four. The opcode is the one that misleads most. */
	*wc = (struct ibv_wc){ .wr_id = wc->wr_id,
			       .status = wc->status,
			       .qp_num = wc->qp_num,
			       .vendor_err = wc->vendor_err,
			       .opcode = wc->opcode & IBV_WC_RECV ? IBV_WC_SEND : IBV_WC_RECV,
			       .byte_len = SPOILT,
			       .imm_data = SPOILT,
			       .src_qp = SPOILT,
			       .wc_flags = SPOILT,
			       .pkey_index = (uint16_t)SPOILT,
			       .slid = (uint16_t)SPOILT,
			       .sl = (uint8_t)SPOILT,
			       .dlid_path_bits = (uint8_t)SPOILT };
}

static int idling_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const int polled = plain_poll(cq, count, wc);

	return !polled && checked_idle(cq) ? plain_poll(cq, count, wc) : polled;
}

static int checked_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const int polled = idling_poll(cq, count, wc);

	for (int i = 0; i < polled; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			checked_spoil(&wc[i]);
	return polled;
}

void checked_open(struct ibv_context *context)
{
	/* Makes the first context set the variables above, which pollers then read without it. */
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	__typeof__(softhca_idle_hook) *find = dlsym(RTLD_DEFAULT, "softhca_idle_hook");
	__typeof__(softhca_loan_hook) *find_loans = dlsym(RTLD_DEFAULT, "softhca_loan_hook");
	bool is_checking = false;
	const softhca_idle_function idle = find ? find(&is_checking) : NULL;

	if (!idle)
		return;
	pthread_mutex_lock(&mutex);
	if (!plain_poll) {
		plain_poll = context->ops.poll_cq;
		checked_idle = idle;
		checking = is_checking;
		checked_loans = find_loans ? find_loans(&checked_strictly) : NULL;
	}
	pthread_mutex_unlock(&mutex);
	context->ops.poll_cq = is_checking ? checked_poll : idling_poll;
}
