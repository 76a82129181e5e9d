// SPDX-License-Identifier: MIT
// Keeps account of a side's requests.
#include "fuzz/ledger.h"

static uint32_t next_id(struct ledger *ledger)
{
	CHECK(ledger->count < LEDGER_MAX_REQUESTS);
	return ledger->count++;
}

void ledger_post_send(struct ledger *ledger, struct input *in)
{
	struct request request;
	struct ibv_send_wr *bad;

	take_request(in, ledger->side, &request);
	request.wr.wr_id = next_id(ledger);
	ledger->outstanding[request.wr.wr_id] = !ibv_post_send(ledger->side->qp, &request.wr, &bad);
}

void ledger_post_receive(struct ledger *ledger, struct input *in)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .wr_id = next_id(ledger), .sg_list = sges };

	wr.num_sge = take_sges(in, ledger->side, sges, MAX_SGES);
	ledger->outstanding[wr.wr_id] = !side_post_receive(ledger->side, &wr);
}

void ledger_complete(struct ledger *ledger, uint64_t id, uint32_t qpn, enum ibv_wc_status status)
{
	CHECK(qpn == ledger->side->qp->qp_num || ledger->side->responder != ledger->side->qp);
	CHECK(status <= IBV_WC_GENERAL_ERR);
	CHECK(id < ledger->count && ledger->outstanding[id]);
	ledger->outstanding[id] = false;
}

void ledger_poll(struct ledger *ledger, unsigned int cq, struct input *in)
{
	struct ibv_wc wcs[8];
	const int most = COUNT_OF(wcs) - take_below(in, COUNT_OF(wcs) + 1);
	const int count = ibv_poll_cq(ledger->side->cqs[cq], most, wcs);

	CHECK(count <= most);
	for (int i = 0; i < count; i++)
		ledger_complete(ledger, wcs[i].wr_id, wcs[i].qp_num, wcs[i].status);
}
