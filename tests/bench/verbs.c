// SPDX-License-Identifier: MIT
/*
 * What perftest cannot measure. It runs under `softhca run`, and prints one JSON object.
 *
 *	bench-verbs pages	8-byte sends between two pinned processes, from whole pages
 *	bench-verbs malloc	the same from a small buffer that malloc() gave
 *	bench-verbs crowd N	the same alone, and again beside N idle QPs and 10 N regions
 *	bench-verbs open	the cost of opening the device, of idling, and of a huge region
 *	bench-verbs touched	the cost of a region of 1 GiB of touched memory, and of fork() with
 *it
 */
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/bench/bench.h"

enum {
	DEPTH = 64,
	PAGE = 4096,
	BATCHES = 101,
	BATCH = 500,
	REGIONS_PER_QP = 10
};

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *send_cq, *recv_cq;
static int peer;
static bool is_child;

static void open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	MUST(list && list[0] && (context = ibv_open_device(list[0])));
	ibv_free_device_list(list);
	MUST(pd = ibv_alloc_pd(context));
}

static uint64_t exchange(uint64_t value)
{
	MUST(write(peer, &value, sizeof(value)) == sizeof(value));
	MUST(read(peer, &value, sizeof(value)) == sizeof(value));
	return value;
}

static struct ibv_qp *connected_qp(void)
{
	struct ibv_qp_init_attr init = { .send_cq = send_cq,
					 .recv_cq = recv_cq,
					 .cap = { DEPTH, DEPTH, 1, 1, 8 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .path_mtu = IBV_MTU_1024,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .min_rnr_timer = 12,
				    .ah_attr.port_num = 1 };

	MUST(qp && !ibv_query_port(context, 1, &port));
	attr.dest_qp_num = exchange(qp->qp_num);
	attr.ah_attr.dlid = port.lid;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
	return qp;
}

static void await(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		continue;
	MUST(wc.status == IBV_WC_SUCCESS);
}

/* The median over batches of the microseconds that one send takes, on a new QP and region. */
static double latency(char *buffer, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, length, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *qp = connected_qp();
	struct ibv_sge out = { (uintptr_t)buffer, 8, 0 }, in = { (uintptr_t)buffer + 128, 8, 0 };
	struct ibv_recv_wr receive = { .sg_list = &in, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr *bad_send, send = { .sg_list = &out,
					       .num_sge = 1,
					       .opcode = IBV_WR_SEND,
					       .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE };
	double times[BATCHES];

	MUST(mr);
	in.lkey = mr->lkey;
	for (int i = 0; i < DEPTH; i++)
		MUST(!ibv_post_recv(qp, &receive, &bad_receive));
	exchange(0);
	for (int batch = 0; batch < BATCHES; batch++) {
		const double start = seconds();

		for (int i = 0; i < BATCH; i++) {
			if (is_child)
				await(recv_cq);
			MUST(!ibv_post_send(qp, &send, &bad_send));
			await(send_cq);
			if (!is_child)
				await(recv_cq);
			MUST(!ibv_post_recv(qp, &receive, &bad_receive));
		}
		times[batch] = (seconds() - start) / BATCH / 2 * 1e6;
	}
	return median(times, BATCHES);
}

static double resident_mib(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	long pages;

	MUST(file && fscanf(file, "%*s %ld", &pages) == 1);
	fclose(file);
	return (double)pages * getpagesize() / (1 << 20);
}

/* Each region has a page to itself, which is the costly case. */
static void crowd(long qps)
{
	char *pages = map_memory(qps * REGIONS_PER_QP * PAGE, MAP_PRIVATE);
	const double alone = latency(map_memory(PAGE, MAP_PRIVATE), PAGE), before = resident_mib();
	double set_up = seconds(), crowded, memory;

	for (long i = 0; i < qps; i++)
		connected_qp();
	for (long i = 0; i < qps * REGIONS_PER_QP; i++)
		MUST(ibv_reg_mr(pd, pages + i * PAGE, PAGE, IBV_ACCESS_LOCAL_WRITE));
	set_up = seconds() - set_up;
	memory = resident_mib() - before;
	crowded = latency(map_memory(PAGE, MAP_PRIVATE), PAGE);
	if (!is_child)
		printf("{\"alone\": %g, \"crowded\": %g, \"seconds\": %g, \"mib\": %g}\n", alone,
		       crowded, set_up, memory);
}

static void opening(void)
{
	const size_t huge = (size_t)8 << 30;
	double start = seconds(), idle, memory;

	open_device();
	printf("{\"open_ms\": %g, \"open_mib\": %g, ", (seconds() - start) * 1e3, resident_mib());
	idle = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
	sleep(1);
	printf("\"idle_us\": %g, ", (clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - idle) * 1e6);
	memory = resident_mib();
	start = seconds();
	MUST(ibv_reg_mr(pd, map_memory(huge, MAP_PRIVATE), huge, IBV_ACCESS_LOCAL_WRITE));
	printf("\"huge_ms\": %g, \"huge_mib\": %g}\n", (seconds() - start) * 1e3,
	       resident_mib() - memory);
}

static void touched(void)
{
	char *memory = touched_memory(GIB);
	double start, registering, forking;
	struct ibv_mr *mr;

	pin_to(1);
	open_device();
	start = seconds();
	MUST(mr = ibv_reg_mr(pd, memory, GIB, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	registering = seconds() - start;
	forking = fork_milliseconds();
	start = seconds();
	MUST(!ibv_dereg_mr(mr));
	printf("{\"region_ms\": %g, \"fork_ms\": %g}\n", (registering + seconds() - start) * 1e3,
	       forking);
}

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "";
	int sockets[2], status;
	double result;

	if (!strcmp(what, "open")) {
		opening();
		return 0;
	}
	if (!strcmp(what, "touched")) {
		touched();
		return 0;
	}
	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	is_child = !fork();
	peer = sockets[is_child];
	close(sockets[!is_child]);
	pin_to(is_child);
	open_device();
	MUST(send_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0));
	MUST(recv_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0));
	if (!strcmp(what, "crowd") && argc == 3) {
		crowd(strtol(argv[2], NULL, 10));
	} else {
		result = strcmp(what, "malloc") ? latency(map_memory(PAGE, MAP_PRIVATE), PAGE)
						: latency(malloc(200), 200);
		if (!is_child)
			printf("{\"latency\": %g}\n", result);
	}
	exchange(0);
	return is_child ? 0 : wait(&status) < 0 || status;
}
