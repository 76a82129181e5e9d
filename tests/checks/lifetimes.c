// SPDX-License-Identifier: MIT
/* Objects that are used after their end, and pages that a child does not get. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/checks/rig.h"

static void post_after_destroy(bool wrong)
{
	rig_start();
	REQUIRE(!wrong || !ibv_destroy_qp(sender));
	REQUIRE(POST(.rkey = mr->rkey, .to = buffer + INBOX) == (wrong ? EINVAL : 0));
	if (wrong)
		sender = NULL;
	else
		REQUIRE(outcome() == IBV_WC_SUCCESS);
}

static void poll_after_destroy(bool wrong)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;

	rig_start();
	REQUIRE((cq = ibv_create_cq(context, 3, NULL, NULL, 0)));
	REQUIRE(!wrong || !ibv_destroy_cq(cq));
	REQUIRE(ibv_poll_cq(cq, 1, &wc) == (wrong ? -EINVAL : 0));
	REQUIRE(wrong || !ibv_destroy_cq(cq));
}

/* The second region would otherwise get the first one's memory and handle, and be deregistered. */
static void destroyed_twice(bool wrong)
{
	struct ibv_mr *first, *second;

	rig_start();
	REQUIRE((first = ibv_reg_mr(pd, buffer, MESSAGE, 0)) && !ibv_dereg_mr(first));
	REQUIRE((second = ibv_reg_mr(pd, buffer, MESSAGE, 0)));
	REQUIRE(!wrong || ibv_dereg_mr(first) == EINVAL);
	REQUIRE(!ibv_dereg_mr(second));
}

static struct ibv_ah *own_address(struct ibv_pd *domain)
{
	struct ibv_qp_attr attr = path_to(0);

	return ibv_create_ah(domain, &attr.ah_attr);
}

static void destroyed_address(bool wrong)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_recv_wr *bad_receive;
	struct ibv_sge sge;
	struct ibv_qp *qp;

	rig_start();
	qp = datagram_qp();
	REQUIRE(!set_qkey(qp, 1));
	REQUIRE(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE));
	REQUIRE(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
			       IBV_QP_STATE | IBV_QP_SQ_PSN));
	sge = (struct ibv_sge){ (uintptr_t)buffer, BUFFER_SIZE, mr->lkey };
	REQUIRE(!ibv_post_recv(qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
			       &bad_receive));
	wr.wr.ud.remote_qpn = qp->qp_num;
	wr.wr.ud.remote_qkey = 1;
	REQUIRE((wr.wr.ud.ah = own_address(pd)));
	REQUIRE(!wrong || !ibv_destroy_ah(wr.wr.ud.ah));
	if (ibv_post_send(qp, &wr, &bad))
		lost_if(true);
	else
		REQUIRE(outcome() == IBV_WC_SUCCESS && !next_completion(receive_cq).status);
	REQUIRE(wrong || !ibv_destroy_ah(wr.wr.ud.ah));
	REQUIRE(!ibv_destroy_qp(qp));
}

static void use_destroyed_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);
	struct ibv_recv_wr receive = { 0 }, *bad;
	const union ibv_gid group = { { 0xff } };

	REQUIRE(ibv_post_recv(qp, &receive, &bad) == EINVAL && bad == &receive);
	REQUIRE(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == EINVAL);
	REQUIRE(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }) == EINVAL);
	REQUIRE(ibv_attach_mcast(qp, &group, 0xc001) == EINVAL);
	REQUIRE(ibv_detach_mcast(qp, &group, 0xc001) == EINVAL);
	ibv_wr_start(extended);
	ibv_wr_send(extended);
	ibv_wr_set_sge(extended, mr->lkey, (uintptr_t)buffer, MESSAGE);
	REQUIRE(ibv_wr_complete(extended) == EINVAL);
	REQUIRE(ibv_destroy_qp(qp) == EINVAL);
}

static void use_destroyed_cq(struct ibv_cq_ex *extended)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(extended);
	struct ibv_qp_init_attr init = { .send_cq = send_cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };

	REQUIRE(ibv_start_poll(extended, &(struct ibv_poll_cq_attr){ 0 }) == EINVAL);
	REQUIRE(ibv_req_notify_cq(cq, 0) == EINVAL && ibv_resize_cq(cq, 100) == EINVAL);
	REQUIRE(!ibv_create_qp(pd, &init) && errno == EINVAL);
	REQUIRE(ibv_destroy_cq(cq) == EINVAL);
}

static void use_destroyed_srq(struct ibv_srq *srq)
{
	struct ibv_recv_wr *bad;
	struct ibv_srq_attr attr = { 0 };

	REQUIRE(ibv_post_srq_recv(srq, &(struct ibv_recv_wr){ 0 }, &bad) == EINVAL);
	REQUIRE(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT) == EINVAL);
	REQUIRE(ibv_query_srq(srq, &attr) == EINVAL && ibv_destroy_srq(srq) == EINVAL);
}

static void use_destroyed_pd(struct ibv_pd *domain)
{
	REQUIRE(!ibv_reg_mr(domain, buffer, MESSAGE, 0) && errno == EINVAL);
	REQUIRE(!ibv_alloc_mw(domain, IBV_MW_TYPE_1) && !own_address(domain));
	REQUIRE(!ibv_create_srq(domain, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }));
	REQUIRE(ibv_dealloc_pd(domain) == EINVAL);
}

static void every_kind_destroyed(bool wrong)
{
	struct ibv_cq_ex *cq;
	struct ibv_srq *srq;
	struct ibv_pd *domain;
	struct ibv_qp *qp;
	struct ibv_mw *mw;
	struct ibv_ah *ah;

	rig_start();
	domain = ibv_alloc_pd(context);
	cq = ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 });
	srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	qp = ibv_create_qp_ex(
		context, &(struct ibv_qp_init_attr_ex){
				 .send_cq = send_cq,
				 .recv_cq = send_cq,
				 .cap = { 1, 1, 1, 1, 0 },
				 .qp_type = IBV_QPT_UD,
				 .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
				 .pd = pd,
				 .send_ops_flags = IBV_QP_EX_WITH_SEND });
	mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	ah = own_address(pd);
	REQUIRE(domain && cq && srq && qp && mw && ah);
	REQUIRE(!ibv_destroy_qp(qp) && !ibv_destroy_srq(srq) && !ibv_dealloc_pd(domain));
	REQUIRE(!ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) && !ibv_dealloc_mw(mw) && !ibv_destroy_ah(ah));
	if (!wrong)
		return;
	use_destroyed_qp(qp);
	use_destroyed_cq(cq);
	use_destroyed_srq(srq);
	use_destroyed_pd(domain);
	REQUIRE(ibv_dealloc_mw(mw) == EINVAL && ibv_destroy_ah(ah) == EINVAL);
}

/* The twin covers the page with two regions, and the child reads the next. */
static void shared_page(bool wrong)
{
	const size_t page = getpagesize();
	uint8_t *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *head, *rest = NULL;
	int child;

	REQUIRE(pages != MAP_FAILED && !ibv_fork_init());
	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_dereg_mr(mr));
	mr = NULL;
	REQUIRE((rest = ibv_reg_mr(pd, pages + MESSAGE, page - MESSAGE, 0)));
	head = wrong ? NULL : ibv_reg_mr(pd, pages, 2 * (size_t)MESSAGE, 0);
	child = fork();
	if (!child)
		_exit(pages[page]);
	REQUIRE(waitpid(child, NULL, 0) == child);
	REQUIRE(!ibv_dereg_mr(rest) && (wrong || !ibv_dereg_mr(head)));
}

const struct program lifetime_programs[] = {
	{ "use-after-destroy", "post-after-destroy", post_after_destroy, "risk own" },
	{ "use-after-destroy", "poll-after-destroy", poll_after_destroy, "risk own unlisted" },
	{ "use-after-destroy", "destroyed-twice", destroyed_twice, "risk own" },
	{ "use-after-destroy", "destroyed-address", destroyed_address, "risk race mlx4" },
	{ "use-after-destroy", "every-kind-destroyed", every_kind_destroyed, "risk mlx4 unlisted" },
	{ "hidden-from-child", "shared-page", shared_page, "risk" },
	{ 0 },
};
