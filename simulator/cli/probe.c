// SPDX-License-Identifier: MIT
/*
 * The verbs program that `softhca doctor` runs. It is separate so that the command itself starts
 * without libibverbs. It prints one line, and what it makes lasts until it exits.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	PATIENCE_MS = 10000
};

static void require(bool condition, const char *action)
{
	if (condition)
		return;
	printf("cannot %s: %s\n", action, strerror(errno));
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

/* The file is libibverbs.so.1.SYMBOLS.RELEASE.PATCH. */
static void print_release(void)
{
	char path[PATH_MAX];
	Dl_info library;
	const char *version;

	require(dladdr(dlsym(RTLD_DEFAULT, "ibv_get_device_list"), &library) &&
			realpath(library.dli_fname, path),
		"find libibverbs");
	version = strstr(basename(path), ".so.1.");
	version = version ? strchr(version + strlen(".so.1."), '.') : NULL;
	printf("rdma-core %s, %s\n", version ? version + 1 : "of unknown release", path);
}

static void move_qp(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1 };

	errno = ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
	require(!errno, "change a QP's state");
}

/* Arming a CQ is a doorbell, so the event of a flushed receive shows that doorbells arrive. */
static void flush_a_receive(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct ibv_cq *cq = channel ? ibv_create_cq(context, 2, NULL, channel, 0) : NULL;
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ibv_qp *qp = pd && cq ? ibv_create_qp(pd, &attr) : NULL;
	struct ibv_recv_wr receive = { 0 }, *refused;

	require(qp, "create a QP");
	move_qp(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	errno = ibv_post_recv(qp, &receive, &refused) ?: ibv_req_notify_cq(cq, 0);
	require(!errno, "post a receive");
	move_qp(qp, IBV_QPS_ERR, 0);
	errno = ETIMEDOUT;
	require(poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, PATIENCE_MS) == 1,
		"get a completion event");
	ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
	ibv_destroy_comp_channel(channel);
	ibv_dealloc_pd(pd);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices;
	struct ibv_context *context;

	if (argc > 1 && !strcmp(argv[1], "release")) {
		print_release();
		return EXIT_SUCCESS;
	}
	devices = ibv_get_device_list(NULL);
	errno = devices ? ENODEV : errno;
	require(devices && devices[0], "find a provider for the adapter");
	context = ibv_open_device(devices[0]);
	require(context, "open the adapter");
	flush_a_receive(context);
	printf("%s completes a request\n", ibv_get_device_name(devices[0]));
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return EXIT_SUCCESS;
}
