// SPDX-License-Identifier: MIT
/* RDMA netlink through a bare socket, and through libibverbs. Runs on mthca and mlx4. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <poll.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND(name) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##name)
#define ATTRIBUTE(name) RDMA_NLDEV_ATTR_##name

enum {
	MLX4 = 1,
	SEQUENCE = 77,
	MANY_QPS = 600
};

struct request {
	struct nlmsghdr header;
	struct {
		struct nlattr head;
		uint32_t value;
	} device, other;
};

static bool is_stock;
static int fd;
static union {
	struct nlmsghdr header;
	uint8_t bytes[4096];
} answer;

static int open_socket(void **state)
{
	(void)state;
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_RDMA);
	return fd < 0;
}

/* No test may leave an answer that it did not expect. */
static int close_socket(void **state)
{
	(void)state;
	return recv(fd, NULL, 0, 0) != -1 || errno != EAGAIN || close(fd);
}

static struct request request_of(uint16_t type, uint16_t flags, uint32_t device)
{
	return (struct request){
		.header = { sizeof(struct request), type, NLM_F_REQUEST | flags, SEQUENCE, 0 },
		.device = { { sizeof(struct nlattr) + sizeof(uint32_t), ATTRIBUTE(DEV_INDEX) },
			    device },
		.other.head.nla_len = sizeof(struct nlattr) + sizeof(uint32_t),
	};
}

static void ask_about(uint16_t type, uint16_t flags, uint32_t device, uint16_t other,
		      uint32_t value)
{
	struct request request = request_of(type, flags, device);

	request.other.head.nla_type = other;
	request.other.value = value;
	assert_int_equal(send(fd, &request, sizeof(request), 0), sizeof(request));
}

static uint16_t next_answer(void)
{
	struct sockaddr_nl sender = { .nl_pid = 1 }, own = { 0 };
	socklen_t length = sizeof(sender);
	const ssize_t size = recvfrom(fd, &answer, sizeof(answer), MSG_TRUNC,
				      (struct sockaddr *)&sender, &length);

	assert_in_range(size, sizeof(answer.header), sizeof(answer));
	assert_int_equal(getsockname(fd, (struct sockaddr *)&own, &length), 0);
	assert_int_equal(sender.nl_pid, 0);
	assert_int_equal(answer.header.nlmsg_len, size);
	assert_int_equal(answer.header.nlmsg_pid, own.nl_pid);
	assert_int_equal(answer.header.nlmsg_seq, SEQUENCE);
	return answer.header.nlmsg_type;
}

static void expect_ending(uint16_t type, int error)
{
	assert_int_equal(next_answer(), type);
	assert_int_equal(*(int *)NLMSG_DATA(&answer.header), -error);
}

struct span {
	const uint8_t *start, *end;
};

static struct span whole_answer(void)
{
	return (struct span){ NLMSG_DATA(&answer.header), answer.bytes + answer.header.nlmsg_len };
}

/* The contents of the next attribute of that type, or an empty span. It moves past that. */
static struct span take(struct span *span, uint16_t type)
{
	while (span->start < span->end) {
		const struct nlattr *head = (const struct nlattr *)span->start;

		span->start += NLA_ALIGN(head->nla_len);
		if (head->nla_type == type)
			return (struct span){ (const uint8_t *)(head + 1),
					      (const uint8_t *)head + head->nla_len };
	}
	return (struct span){ 0 };
}

static struct span find(struct span span, uint16_t type)
{
	return take(&span, type);
}

static uint64_t number_in(struct span span, uint16_t type)
{
	const struct span value = find(span, type);
	uint32_t small;
	uint64_t large;

	if (!value.start)
		return UINT64_MAX;
	if (value.end - value.start == sizeof(large))
		return *(uint64_t *)memcpy(&large, value.start, sizeof(large));
	return value.end - value.start == 1
		       ? *value.start
		       : *(uint32_t *)memcpy(&small, value.start, sizeof(small));
}

static void assert_counts(uint32_t device, const uint64_t expected[7])
{
	struct span table;

	ask_about(COMMAND(RES_GET), 0, device, 0, 0);
	assert_int_equal(next_answer(), COMMAND(RES_GET));
	table = find(whole_answer(), ATTRIBUTE(RES_SUMMARY));
	for (int i = 0; i < 7; i++)
		assert_int_equal(number_in(take(&table, ATTRIBUTE(RES_SUMMARY_ENTRY)),
					   ATTRIBUTE(RES_SUMMARY_ENTRY_CURR)),
				 expected[i]);
}
/* In Linux's order: pd, cq, qp, cm_id, mr, ctx and srq. */
#define ASSERT_COUNTS(device, ...) assert_counts(device, (const uint64_t[7]){ __VA_ARGS__ })

static struct ibv_context *open_mlx4(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[MLX4]);

	ibv_free_device_list(devices);
	assert_non_null(context);
	return context;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
									  .recv_cq = cq,
									  .cap = { 1, 1, 1, 1, 0 },
									  .qp_type = IBV_QPT_RC });

	assert_non_null(qp);
	return qp;
}

static void libibverbs_has_its_answers(void **state)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);

	(void)state;
	assert_int_equal(count, 2);
	assert_string_equal(devices[0]->name, "mthca0");
	for (int i = 0; i < count; i++) {
		struct ibv_context *context = ibv_open_device(devices[i]);
		struct ibv_device_attr attr;

		assert_int_equal(ibv_get_device_index(devices[i]), i);
		assert_int_equal(ibv_query_device(context, &attr), 0);
		assert_int_equal(ibv_get_device_guid(devices[i]), attr.node_guid);
		ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

/* With the id, the distribution's provider would take an adapter that is meant for ours. */
static void only_a_stock_adapter_names_its_driver(void **state)
{
	const struct request request = request_of(COMMAND(GET_CHARDEV), 0, MLX4);
	struct nlmsghdr header = request.header;
	const struct nlattr type = { sizeof(type) + sizeof("uverbs"), ATTRIBUTE(CHARDEV_TYPE) };
	struct iovec parts[] = { { &header, sizeof(header) },
				 { (void *)&request.device, sizeof(request.device) },
				 { (void *)&type, sizeof(type) },
				 { "uverbs", sizeof("uverbs") } };

	(void)state;
	header.nlmsg_len = sizeof(header) + sizeof(request.device) + type.nla_len;
	assert_int_equal(sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 4 }, 0),
			 header.nlmsg_len);
	assert_int_equal(next_answer(), COMMAND(GET_CHARDEV));
	assert_string_equal(find(whole_answer(), ATTRIBUTE(CHARDEV_NAME)).start, "uverbs1");
	assert_int_equal(number_in(whole_answer(), ATTRIBUTE(UVERBS_DRIVER_ID)),
			 is_stock ? RDMA_DRIVER_MLX4 : UINT64_MAX);
}

static void it_behaves_as_a_socket(void **state)
{
	const struct request both[] = { request_of(COMMAND(SYS_GET), NLM_F_ACK, 0),
					request_of(COMMAND(GET), NLM_F_ACK | NLM_F_DUMP, 0) };
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	struct pollfd readable = { .fd = dup(fd), .events = POLLIN };

	(void)state;
	assert_int_equal(connect(fd, (const struct sockaddr *)&kernel, sizeof(kernel)), 0);
	assert_int_equal(poll(&readable, 1, 0), 0);
	assert_int_equal(write(readable.fd, both, sizeof(both)), sizeof(both));
	assert_int_equal(poll(&readable, 1, 0), 1);
	close(readable.fd);
	assert_true(recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC) > NLMSG_HDRLEN);
	assert_int_equal(next_answer(), COMMAND(SYS_GET));
	expect_ending(NLMSG_ERROR, 0);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(next_answer(), COMMAND(GET));
		assert_int_equal(answer.header.nlmsg_flags, NLM_F_MULTI);
		assert_int_equal(number_in(whole_answer(), ATTRIBUTE(DEV_INDEX)), i);
	}
	expect_ending(NLMSG_DONE, 0);
}

static void mistakes_get_linuxs_errors(void **state)
{
	static const struct {
		uint16_t type, flags;
		uint32_t device;
		uint16_t other;
		uint32_t value;
		uint16_t ending;
		int error;
	} cases[] = {
		{ COMMAND(GET), 0, 2, 0, 0, NLMSG_ERROR, EINVAL },
		{ COMMAND(PORT_GET), 0, 0, 0, 0, NLMSG_ERROR, EINVAL },
		{ COMMAND(PORT_GET), 0, 0, ATTRIBUTE(PORT_INDEX), 3, NLMSG_ERROR, EINVAL },
		{ COMMAND(PORT_GET), NLM_F_DUMP, 2, 0, 0, NLMSG_DONE, EINVAL },
		{ COMMAND(SYS_GET), NLM_F_DUMP, 0, 0, 0, NLMSG_ERROR, EINVAL },
		{ COMMAND(RES_QP_GET), 0, 0, ATTRIBUTE(RES_LQPN), 9, NLMSG_ERROR, ENOENT },
		{ COMMAND(GET_CHARDEV), 0, 0, ATTRIBUTE(CHARDEV_TYPE), 0, NLMSG_ERROR, ENOENT },
		{ COMMAND(DELLINK), 0, 0, 0, 0, NLMSG_ERROR, EPERM },
		{ COMMAND(UNSPEC) + 999, 0, 0, 0, 0, NLMSG_ERROR, EINVAL },
		{ RDMA_NL_GET_TYPE(RDMA_NL_IWCM, 1), 0, 0, 0, 0, NLMSG_ERROR, EINVAL },
	};
	const struct request cut_short = request_of(COMMAND(GET), NLM_F_ACK, 0);

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		ask_about(cases[i].type, cases[i].flags, cases[i].device, cases[i].other,
			  cases[i].value);
		expect_ending(cases[i].ending, cases[i].error);
	}
	assert_int_equal(send(fd, &cut_short, sizeof(cut_short) - 1, 0), sizeof(cut_short) - 1);
}

static struct span only_entry(uint16_t command, uint16_t table, uint16_t entry)
{
	static uint8_t kept[sizeof(answer)];
	struct span found;

	ask_about(command, NLM_F_DUMP, MLX4, 0, 0);
	assert_int_equal(next_answer(), command);
	found = find(find(whole_answer(), table), entry);
	assert_ptr_equal(found.end, whole_answer().end);
	found.end = mempcpy(kept, found.start, found.end - found.start);
	found.start = kept;
	expect_ending(NLMSG_DONE, 0);
	assert_int_equal(number_in(found, ATTRIBUTE(RES_PID)), getpid());
	return found;
}
#define ONLY(kind) \
	only_entry(COMMAND(RES_##kind##_GET), ATTRIBUTE(RES_##kind), ATTRIBUTE(RES_##kind##_ENTRY))

static void resources_follow_the_objects(void **state)
{
	struct ibv_context *context = open_mlx4();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 10, NULL, NULL, 0);
	struct ibv_mr *mr = ibv_reg_mr(pd, &is_stock, sizeof(is_stock), 0);
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
	struct ibv_qp *qp = create_qp(pd, cq);
	const uint64_t pdn = number_in(ONLY(PD), ATTRIBUTE(RES_PDN));
	const uint64_t ctxn = number_in(ONLY(CTX), ATTRIBUTE(RES_CTXN));
	int status;

	(void)state;
	ASSERT_COUNTS(MLX4, 1, 1, 1, 0, 1, 1, 1);
	ASSERT_COUNTS(0, 0);
	assert_int_equal(number_in(ONLY(PD), ATTRIBUTE(RES_USECNT)), 3);
	assert_int_equal(number_in(ONLY(PD), ATTRIBUTE(RES_CTXN)), ctxn);
	assert_int_equal(number_in(ONLY(CQ), ATTRIBUTE(RES_USECNT)), 2);
	assert_int_equal(number_in(ONLY(CQ), ATTRIBUTE(RES_CQE)), cq->cqe);
	assert_int_equal(number_in(ONLY(MR), ATTRIBUTE(RES_RKEY)), mr->rkey);
	assert_int_equal(number_in(ONLY(MR), ATTRIBUTE(RES_MRLEN)), mr->length);
	assert_int_equal(number_in(ONLY(MR), ATTRIBUTE(RES_PDN)), pdn);
	assert_int_equal(number_in(ONLY(SRQ), ATTRIBUTE(RES_PDN)), pdn);
	assert_int_equal(number_in(ONLY(QP), ATTRIBUTE(RES_PDN)), pdn);
	assert_int_equal(number_in(ONLY(QP), ATTRIBUTE(RES_STATE)), IBV_QPS_RESET);

	/* What a child does with its inheritance, and what it leaves, does not show. */
	if (!fork())
		_exit(!ibv_alloc_pd(context) || close(context->cmd_fd));
	assert_true(wait(&status) > 0 && !status);
	ASSERT_COUNTS(MLX4, 1, 1, 1, 0, 1, 1, 1);

	assert_int_equal(ibv_destroy_qp(qp) | ibv_destroy_srq(srq) | ibv_dereg_mr(mr), 0);
	assert_int_equal(number_in(ONLY(PD), ATTRIBUTE(RES_USECNT)), 0);
	assert_int_equal(ibv_destroy_cq(cq) | ibv_dealloc_pd(pd), 0);
	ASSERT_COUNTS(MLX4, 0, 0, 0, 0, 0, 1, 0);
	ibv_close_device(context);
	ASSERT_COUNTS(MLX4, 0);
}

static void a_dump_may_be_larger_than_the_socket(void **state)
{
	struct ibv_context *context = open_mlx4();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 10, NULL, NULL, 0);
	const struct request another = request_of(COMMAND(SYS_GET), 0, 0);
	struct ibv_qp *qps[MANY_QPS];
	uint64_t sum = 0, count = 0;

	(void)state;
	for (int i = 0; i < MANY_QPS; i++) {
		qps[i] = create_qp(pd, cq);
		sum += qps[i]->qp_num;
	}
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 4096 }, sizeof(int)), 0);
	ask_about(COMMAND(RES_QP_GET), NLM_F_DUMP, MLX4, 0, 0);
	assert_int_equal(send(fd, &another, sizeof(another), 0), -1);
	assert_int_equal(errno, ENOBUFS);
	while (next_answer() != NLMSG_DONE) {
		struct span table = find(whole_answer(), ATTRIBUTE(RES_QP)), entry;

		for (; (entry = take(&table, ATTRIBUTE(RES_QP_ENTRY))).start; count++)
			sum -= number_in(entry, ATTRIBUTE(RES_LQPN));
	}
	assert_int_equal(count, MANY_QPS);
	assert_int_equal(sum, 0);

	ask_about(COMMAND(RES_QP_GET), 0, MLX4, ATTRIBUTE(RES_LQPN), qps[7]->qp_num);
	assert_int_equal(next_answer(), COMMAND(RES_QP_GET));
	assert_int_equal(number_in(whole_answer(), ATTRIBUTE(RES_LQPN)), qps[7]->qp_num);
	for (int i = 0; i < MANY_QPS; i++)
		assert_int_equal(ibv_destroy_qp(qps[i]), 0);
	assert_int_equal(ibv_destroy_cq(cq) | ibv_dealloc_pd(pd), 0);
	ibv_close_device(context);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, open_socket, close_socket)

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		TEST(libibverbs_has_its_answers),   TEST(only_a_stock_adapter_names_its_driver),
		TEST(it_behaves_as_a_socket),	    TEST(mistakes_get_linuxs_errors),
		TEST(resources_follow_the_objects), TEST(a_dump_may_be_larger_than_the_socket),
	};

	is_stock = argc > 1 && !strcmp(argv[1], "stock");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
