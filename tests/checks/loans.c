// SPDX-License-Identifier: MIT
/* Programs that touch a buffer which the adapter is to fill, and some that only seem to. */
#include <unistd.h>

#include "tests/checks/rig.h"

enum {
	MINE = 'm',
	THEIRS = 't',
	/* More requests than are looked at in a row. */
	TIGHT_LOOP = 8000,
};

static void deliver(uint32_t offset)
{
	REQUIRE(!POST(.offset = offset) && outcome() == IBV_WC_SUCCESS);
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
}

static void changes_fetch_target(bool wrong, enum ibv_wr_opcode opcode)
{
	rig_start();
	buffer[INBOX] = THEIRS;
	REQUIRE(!POST(.opcode = opcode, .length = 8, .rkey = mr->rkey, .to = buffer + INBOX));
	if (wrong)
		poke(buffer, MINE);
	REQUIRE(outcome() == IBV_WC_SUCCESS && buffer[0] == THEIRS);
}

static void changes_read_target(bool wrong)
{
	changes_fetch_target(wrong, IBV_WR_RDMA_READ);
}

static void changes_atomic_target(bool wrong)
{
	changes_fetch_target(wrong, IBV_WR_ATOMIC_FETCH_AND_ADD);
}

/* The twin waits, through all the tries that a slow link takes. */
static void gives_up_on_read(bool wrong)
{
	rig_start();
	memset(buffer + INBOX, THEIRS, MESSAGE);
	REQUIRE(!ibv_destroy_qp(sender) && !ibv_destroy_qp(receiver));
	sender = rig_qp(IBV_QPT_RC, send_cq, send_cq);
	receiver = rig_qp(IBV_QPT_RC, send_cq, receive_cq);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp_attr attr = path_to((i ? sender : receiver)->qp_num);

		attr.timeout = 18;
		connect_with(i ? receiver : sender, attr);
	}
	REQUIRE(!POST(.opcode = IBV_WR_RDMA_READ, .rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(!ibv_poll_cq(send_cq, 1, &(struct ibv_wc){ 0 }));
	if (wrong)
		poke(buffer, MINE);
	REQUIRE(outcome() == IBV_WC_SUCCESS && buffer[0] == THEIRS);
}

static void clear_and_post(bool wrong)
{
	if (!wrong)
		poke(buffer + INBOX, MINE);
	REQUIRE(!post_receive(MESSAGE));
	if (wrong)
		poke(buffer + INBOX, MINE);
}

static void changes_receive_buffer(bool wrong)
{
	rig_start();
	clear_and_post(wrong);
	deliver(0);
	REQUIRE(!buffer[INBOX]);
}

/* The twin's change is just beyond the message. */
static void changes_end_of_receive(bool wrong)
{
	const uint32_t length = INBOX - 8;

	rig_start();
	REQUIRE(!post_receive(INBOX));
	poke(buffer + INBOX + length - wrong, MINE);
	REQUIRE(!POST(.length = length) && outcome() == IBV_WC_SUCCESS);
	REQUIRE(next_completion(receive_cq).byte_len == length);
}

static void receive_in_child(int socket, bool wrong)
{
	rig_open(IBV_QPT_RC);
	connect_across(receiver, socket);
	clear_and_post(wrong);
	swap_numbers(socket, 0);
	swap_numbers(socket, 0);
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS && !buffer[INBOX]);
}

/* The message has overwritten the change before the receiver makes another call. */
static void changes_receive_asleep(bool wrong)
{
	const struct child child = child_start(receive_in_child, wrong);

	rig_open(IBV_QPT_RC);
	connect_across(sender, child.socket);
	swap_numbers(child.socket, 0);
	REQUIRE(!POST(.length = MESSAGE) && outcome() == IBV_WC_SUCCESS);
	swap_numbers(child.socket, 0);
	child_finish(child);
}

/* Not a mistake: it is an earlier message, or a peer's write, that changes the buffer. */
static void filled_by_others(bool by_write)
{
	rig_start();
	memset(buffer, THEIRS, MESSAGE);
	REQUIRE(by_write || !post_receive(2 * MESSAGE));
	REQUIRE(!post_receive(MESSAGE));
	if (by_write)
		REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + INBOX) &&
			outcome() == IBV_WC_SUCCESS);
	else
		deliver(0);
	deliver(MESSAGE);
}

static void stream_from_child(int socket, bool wrong)
{
	(void)wrong;
	rig_open(IBV_QPT_RC);
	connect_across(sender, socket);
	swap_numbers(socket, 0);
	for (uint32_t i = 0; i < TIGHT_LOOP + DEPTH; i++) {
		const uint32_t offset = i % DEPTH * sizeof(i);

		REQUIRE(i < DEPTH || spin_for_completion(send_cq).status == IBV_WC_SUCCESS);
		memcpy(buffer + offset, &i, sizeof(i));
		REQUIRE(i >= TIGHT_LOOP || !POST(.offset = offset, .length = sizeof(i)));
	}
}

/* Not a mistake: messages keep their order while a loop is looked at only now and then. */
static void tight_loop(bool wrong)
{
	const struct child child = child_start(stream_from_child, wrong);
	struct ibv_sge sge = { .length = sizeof(uint32_t) };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	rig_open(IBV_QPT_RC);
	connect_across(receiver, child.socket);
	sge.lkey = mr->lkey;
	swap_numbers(child.socket, 0);
	for (uint32_t i = 0; i < TIGHT_LOOP + DEPTH; i++) {
		uint32_t *place = (uint32_t *)buffer + i % DEPTH;

		if (i >= DEPTH)
			REQUIRE(spin_for_completion(receive_cq).status == IBV_WC_SUCCESS &&
				*place == i - DEPTH);
		sge.addr = (uintptr_t)place;
		REQUIRE(!ibv_post_recv(receiver, &wr, &bad));
	}
	child_finish(child);
}

/*
 * Messages that go the short way change the buffers of requests that are looked at, which is no
 * mistake. Some time after the loop, the program's own change is seen again.
 */
static void changes_after_loop(bool wrong)
{
	rig_start();
	REQUIRE(!post_receive(MESSAGE));
	for (uint32_t i = 0; i < (is_strict() ? DEPTH : TIGHT_LOOP); i++) {
		memcpy(buffer, &i, sizeof(i));
		REQUIRE(!post_receive(MESSAGE));
		deliver(0);
	}
	if (wrong)
		usleep(1100000);
	REQUIRE(!POST(.opcode = IBV_WR_RDMA_READ, .rkey = mr->rkey, .to = buffer + MESSAGE));
	if (wrong)
		poke(buffer + 8, MINE);
	REQUIRE(outcome() == IBV_WC_SUCCESS);
}

/* The rest are for memcheck and AddressSanitizer. Memcheck objects only to a decision. */
static void look_at(const volatile uint8_t *byte)
{
	if (*byte == MINE)
		usleep(1);
}

static void reads_receive_early(bool wrong)
{
	rig_start();
	REQUIRE(!post_receive(2 * MESSAGE) && !POST(.length = MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
	if (wrong)
		look_at(buffer + INBOX + MESSAGE);
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
	look_at(buffer + INBOX);
	look_at(buffer + INBOX + MESSAGE);
}

static void reads_target_early(bool wrong)
{
	rig_start();
	REQUIRE(!POST(.opcode = IBV_WR_RDMA_READ, .unsignalled = true, .rkey = mr->rkey,
		      .to = buffer + INBOX));
	if (wrong)
		look_at(buffer);
	REQUIRE(!POST(.offset = MESSAGE, .rkey = mr->rkey, .to = buffer + INBOX + MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
	look_at(buffer);
}

/* Not a mistake: a buffer is the program's again once its queue or its region has gone. */
static void reads_abandoned_receive(bool by_reset)
{
	rig_start();
	REQUIRE(!post_receive(MESSAGE));
	if (by_reset) {
		REQUIRE(!ibv_modify_qp(receiver, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				       IBV_QP_STATE));
	} else {
		REQUIRE(!ibv_dereg_mr(mr));
		mr = NULL;
	}
	look_at(buffer + INBOX);
}

const struct program loan_programs[] = {
	{ "buffer-in-flight", "changes-read-target", changes_read_target, "risk" },
	{ "buffer-in-flight", "changes-atomic-target", changes_atomic_target, "risk unlisted" },
	{ "buffer-in-flight", "gives-up-on-read", gives_up_on_read, "risk slow own unlisted" },
	{ "buffer-in-flight", "changes-receive-buffer", changes_receive_buffer, "risk own" },
	{ "buffer-in-flight", "changes-receive-asleep", changes_receive_asleep,
	  "risk own unlisted" },
	{ "buffer-in-flight", "changes-end-of-receive", changes_end_of_receive,
	  "risk own unlisted" },
	{ NULL, "filled-by-others", filled_by_others, "sound" },
	{ NULL, "tight-loop", tight_loop, "spins own" },
	{ "buffer-in-flight", "changes-after-loop", changes_after_loop, "risk own mlx4 unlisted" },
	{ NULL, "reads-receive-early", reads_receive_early, "tool own" },
	{ NULL, "reads-target-early", reads_target_early, "tool own" },
	{ NULL, "reads-abandoned-receive", reads_abandoned_receive, "tool sound own" },
	{ 0 },
};
