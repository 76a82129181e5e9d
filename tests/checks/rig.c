// SPDX-License-Identifier: MIT
/*
 * checks-programs                      lists the programs: name, rule and needs
 * checks-programs NAME wrong|right     runs one, under `softhca run`
 */
#include "tests/checks/rig.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PATIENCE_SECONDS = 60
};

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_comp_channel *channel;
struct ibv_cq *send_cq, *receive_cq;
struct ibv_qp *sender, *receiver;
struct ibv_mr *mr;
uint8_t *buffer;

void unexpected(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s (errno %d)\n", file, line, condition, errno);
	_exit(1);
}

static atomic_bool has_lost;

void lost_if(bool condition)
{
	if (condition)
		has_lost = true;
}

bool is_strict(void)
{
	return !strcmp(getenv("SOFTHCA_CHECK") ?: "", "strict");
}

__attribute__((no_sanitize("address"), noinline)) void poke(uint8_t *byte, uint8_t value)
{
	*byte = value;
}

struct ibv_qp *rig_qp(enum ibv_qp_type type, struct ibv_cq *sends, struct ibv_cq *receives)
{
	struct ibv_qp_init_attr init = { .send_cq = sends,
					 .recv_cq = receives,
					 .cap = { DEPTH, DEPTH, 1, 1, MESSAGE },
					 .qp_type = type };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = FULL_ACCESS };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	REQUIRE(qp);
	REQUIRE(!ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	return qp;
}

struct ibv_qp *datagram_qp(void)
{
	struct ibv_qp_init_attr init = { .send_cq = send_cq,
					 .recv_cq = receive_cq,
					 .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	REQUIRE(qp);
	return qp;
}

int set_qkey(struct ibv_qp *qp, uint32_t qkey)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = qkey };

	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
}

void rig_open(enum ibv_qp_type type)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	REQUIRE(devices && devices[0] && (context = ibv_open_device(devices[0])));
	ibv_free_device_list(devices);
	REQUIRE((pd = ibv_alloc_pd(context)) && (channel = ibv_create_comp_channel(context)));
	REQUIRE((send_cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0)));
	REQUIRE((receive_cq = ibv_create_cq(context, 4 * DEPTH, NULL, channel, 0)));
	REQUIRE((buffer = calloc(1, BUFFER_SIZE)));
	REQUIRE((mr = ibv_reg_mr(pd, buffer, BUFFER_SIZE, FULL_ACCESS)));
	sender = rig_qp(type, send_cq, send_cq);
	receiver = rig_qp(type, send_cq, receive_cq);
}

struct ibv_qp_attr path_to(uint32_t qp_number)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .ah_attr = { .port_num = 1 },
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp_number,
				    .max_dest_rd_atomic = 1,
				    .max_rd_atomic = 1,
				    .min_rnr_timer = 1,
				    .timeout = 8,
				    .retry_cnt = 1,
				    .rnr_retry = 7 };
	struct ibv_port_attr port;

	REQUIRE(!ibv_query_port(context, 1, &port));
	attr.ah_attr.dlid = port.lid;
	if (port.flags & IBV_QPF_GRH_REQUIRED) {
		attr.ah_attr.is_global = true;
		attr.ah_attr.grh.hop_limit = 1;
		REQUIRE(!ibv_query_gid(context, 1, 0, &attr.ah_attr.grh.dgid));
	}
	return attr;
}

void connect_with(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	const int reliable_only = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
				  IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				  IBV_QP_MAX_QP_RD_ATOMIC;
	const int allowed = qp->qp_type == IBV_QPT_RC ? ~0 : ~reliable_only;

	REQUIRE(!ibv_modify_qp(qp, &attr, RTR_MASK & allowed));
	attr.qp_state = IBV_QPS_RTS;
	REQUIRE(!ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | (reliable_only & ~RTR_MASK & allowed)));
}

void connect_both(void)
{
	connect_with(sender, path_to(receiver->qp_num));
	connect_with(receiver, path_to(sender->qp_num));
}

void rig_start(void)
{
	rig_open(IBV_QPT_RC);
	connect_both();
}

void rig_close(void)
{
	REQUIRE(!sender || !ibv_destroy_qp(sender));
	REQUIRE(!receiver || !ibv_destroy_qp(receiver));
	REQUIRE(!mr || !ibv_dereg_mr(mr));
	REQUIRE(!send_cq || !ibv_destroy_cq(send_cq));
	REQUIRE(!receive_cq || !ibv_destroy_cq(receive_cq));
	REQUIRE(!channel || !ibv_destroy_comp_channel(channel));
	REQUIRE(!pd || !ibv_dealloc_pd(pd));
	REQUIRE(!context || !ibv_close_device(context));
	free(buffer);
}

int post_request(struct request request)
{
	const struct ibv_mr *from = request.from ?: mr;
	struct ibv_sge sge = { (uintptr_t)from->addr + request.offset, request.length ?: MESSAGE,
			       from->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = 1,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = request.rkey ? request.opcode : IBV_WR_SEND,
		.send_flags = (request.unsignalled ? 0 : IBV_SEND_SIGNALED) |
			      (request.is_inline ? IBV_SEND_INLINE : 0) |
			      (request.fence ? IBV_SEND_FENCE : 0),
		.wr.rdma = { (uintptr_t)request.to, request.rkey },
	};

	if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){ .remote_addr = (uintptr_t)request.to,
							   .rkey = request.rkey };
	return ibv_post_send(sender, &wr, &bad);
}

int post_receive(uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)buffer + INBOX, length, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = 2, .sg_list = &sge, .num_sge = 1 };

	return ibv_post_recv(receiver, &wr, &bad);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc)))
		usleep(100);
	REQUIRE(polled == 1);
	return wc;
}

struct ibv_wc spin_for_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	for (unsigned int tries = 1; !(polled = ibv_poll_cq(cq, 1, &wc)); tries++) {
		if (tries % 1000 == 0)
			sched_yield();
	}
	REQUIRE(polled == 1);
	return wc;
}

enum ibv_wc_status outcome(void)
{
	return next_completion(send_cq).status;
}

bool has_finding(const char *rule)
{
	const char *path = getenv("SOFTHCA_REPORT");
	FILE *report = path ? fopen(path, "re") : NULL;
	char text[8192];

	REQUIRE(report);
	text[fread(text, 1, sizeof(text) - 1, report)] = '\0';
	fclose(report);
	return strstr(text, rule);
}

void await_finding(const char *rule)
{
	while (!has_finding(rule))
		usleep(1000);
}

struct child child_start(void (*run)(int socket, bool wrong), bool wrong)
{
	int ends[2], pid;

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pid = fork();
	REQUIRE(pid >= 0);
	close(ends[!pid]);
	if (pid)
		return (struct child){ pid, ends[1] };
	alarm(PATIENCE_SECONDS);
	REQUIRE(!setenv("SOFTHCA_HOST", "2", true));
	run(ends[0], wrong);
	rig_close();
	exit(0);
}

void child_finish(struct child child)
{
	int status;

	close(child.socket);
	REQUIRE(waitpid(child.pid, &status, 0) == child.pid && !status);
}

uint64_t swap_numbers(int socket, uint64_t number)
{
	REQUIRE(write(socket, &number, sizeof(number)) == sizeof(number));
	REQUIRE(read(socket, &number, sizeof(number)) == sizeof(number));
	return number;
}

void connect_across(struct ibv_qp *qp, int socket)
{
	struct ibv_qp_attr attr = path_to(swap_numbers(socket, qp->qp_num));

	attr.ah_attr.dlid = swap_numbers(socket, attr.ah_attr.dlid);
	for (size_t i = 0; i < sizeof(attr.ah_attr.grh.dgid.raw); i++)
		attr.ah_attr.grh.dgid.raw[i] = swap_numbers(socket, attr.ah_attr.grh.dgid.raw[i]);
	connect_with(qp, attr);
}

int main(int argc, char **argv)
{
	const struct program *const groups[] = { peer_programs,
						 request_programs,
						 memory_programs,
						 event_programs,
						 connection_programs,
						 race_programs,
						 luck_programs,
						 loan_programs,
						 lifetime_programs,
						 parameter_programs,
						 privilege_programs,
						 query_programs,
						 NULL };

	alarm(PATIENCE_SECONDS);
	for (const struct program *const *group = groups; *group; group++) {
		for (const struct program *program = *group; program->name; program++) {
			if (argc == 1)
				printf("%s %s %s\n", program->name, program->rule ?: "-",
				       program->needs ?: "");
			if (argc != 3 || strcmp(argv[1], program->name) != 0)
				continue;
			/* Findings then name the program, and the manual's are found by that. */
			if (!getenv("CHECKS_KEEP_NAME"))
				program_invocation_short_name = argv[1];
			program->run(!strcmp(argv[2], "wrong"));
			rig_close();
			return has_lost ? LOST : 0;
		}
	}
	return argc != 1;
}
