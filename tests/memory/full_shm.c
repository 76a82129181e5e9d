// SPDX-License-Identifier: MIT
/*
 * Once /dev/shm is full, what exists goes on working and what must grow gives ENOMEM. Even reading
 * a hole of a file there would raise SIGBUS. Runs under small_shm.sh.
 */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/harness.h"

/* The file has no name, so its space comes back when the end exits. */
static void fill_shm(struct end *e)
{
	static const char page[4096];

	end_sync(e);
	if (e->active) {
		const int fd = open("/dev/shm", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

		assert_non_null(getenv("SMALL_SHM"));
		while (write(fd, page, sizeof(page)) > 0)
			;
		assert_int_equal(errno, ENOSPC);
	}
	end_sync(e);
}

static void verbs_need_no_room(struct end *e)
{
	fill_shm(e);
	end_mr(e, e->pd, end_memory(e, 8 << 20), 8 << 20, ACCESS_ALL);
	for (int i = 0; i < 100; i++)
		link_prove(LINK_OPEN(e));
	if (e->active)
		OK(system(SOFTHCA_COMMAND " status >/dev/null"));
	end_sync(e);
}

static void absent_hosts_need_no_room(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	fill_shm(e);
	allow_finding("dropped");
	for (uint32_t lid = 100; lid < 0xc000; lid += 499) {
		struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, lid, NULL, 0);
		struct ibv_ah_attr path = link_path(link);

		path.dlid = lid;
		wr.wr.ud.ah = end_ah(e, path);
		post_request(link, &wr);
		expect_sent(link, lid, IBV_WR_SEND);
	}
}

static void multicast_groups_run_out(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	union ibv_gid group = { .raw = { 0xff } };
	int error;

	fill_shm(e);
	while (!(error = ibv_attach_mcast(link->qp, &group, 0xc001)))
		group.raw[15]++;
	assert_int_equal(error, ENOMEM);
	expect_finding("setup", "/dev/shm");
	while (group.raw[15]--)
		OK(ibv_detach_mcast(link->qp, &group, 0xc001));
}

/* With `arg`, the CM is in use before the room runs out. */
static void listeners_run_out(struct end *e)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_event_channel *channel = e->scenario->arg ? rdma_create_event_channel() : NULL;
	struct rdma_cm_id *id;

	fill_shm(e);
	channel = channel ?: rdma_create_event_channel();
	/* librdmacm goes on to look in /dev/char, and leaves the errno of that. */
	if (!channel)
		assert_int_equal(open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC), -1);
	while (channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) &&
	       !rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 1))
		;
	assert_int_equal(errno, ENOMEM);
	expect_finding("setup", "/dev/shm");
}

static void a_new_host_is_refused(struct end *e)
{
	fill_shm(e);
	assert_int_equal(system(SOFTHCA_COMMAND " run --host 900 -- true"), W_EXITCODE(125, 0));
	expect_finding("setup", "/dev/shm");
}

static const struct scenario scenarios[] = {
	PAIR(verbs_need_no_room),
	SOLO(absent_hosts_need_no_room, .type = IBV_QPT_UD),
	SOLO(multicast_groups_run_out, .type = IBV_QPT_UD),
	SOLO(listeners_run_out, .arg = false),
	SOLO(listeners_run_out, .arg = true),
	SOLO(a_new_host_is_refused),
};
HARNESS_MAIN(scenarios)
