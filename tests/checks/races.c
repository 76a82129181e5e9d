// SPDX-License-Identifier: MIT
/* Programs that count on an order which nothing promises, and ends that disagree. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/checks/rig.h"

enum {
	OLD = 'o',
	NEW = 'n',
	SPARE = INBOX / 2, /* another place in the buffer */
	READS = 4,
};

static int post_read(uint32_t offset, const void *from)
{
	return POST(.opcode = IBV_WR_RDMA_READ, .offset = offset, .rkey = mr->rkey, .to = from);
}

static void expect_successes(unsigned int count)
{
	while (count--)
		REQUIRE(outcome() == IBV_WC_SUCCESS);
}

static void forwards_a_read(bool wrong)
{
	rig_start();
	memset(buffer, OLD, MESSAGE);
	memset(buffer + INBOX, NEW, MESSAGE);
	REQUIRE(!post_read(0, buffer + INBOX));
	REQUIRE(!POST(.fence = !wrong, .rkey = mr->rkey, .to = buffer + SPARE));
	expect_successes(2);
	REQUIRE(buffer[0] == NEW);
	lost_if(buffer[SPARE] != NEW);
}

/* Within one word, which AddressSanitizer cannot poison, or it would report the mistake itself. */
static void inlines_a_read(bool wrong)
{
	rig_start();
	memset(buffer, OLD, MESSAGE);
	memset(buffer + INBOX, NEW, MESSAGE);
	REQUIRE(!POST(.opcode = IBV_WR_RDMA_READ, .offset = 1, .length = 4, .rkey = mr->rkey,
		      .to = buffer + INBOX));
	expect_successes(!wrong);
	REQUIRE(!POST(.fence = true, .is_inline = true, .offset = 1, .length = 4, .rkey = mr->rkey,
		      .to = buffer + SPARE));
	expect_successes(1 + wrong);
	REQUIRE(buffer[SPARE] == NEW || wrong);
}

static void forwards_an_atomic(bool wrong)
{
	rig_start();
	buffer[INBOX] = NEW;
	REQUIRE(!POST(.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .rkey = mr->rkey,
		      .to = buffer + INBOX));
	REQUIRE(!POST(.fence = !wrong, .length = 8, .rkey = mr->rkey, .to = buffer + SPARE));
	expect_successes(2);
	REQUIRE(buffer[0] == NEW);
	lost_if(buffer[SPARE] != NEW);
}

static void overwrites_a_read(bool wrong)
{
	rig_start();
	memset(buffer + INBOX, OLD, MESSAGE);
	memset(buffer + SPARE, NEW, MESSAGE);
	REQUIRE(!post_read(0, buffer + INBOX));
	REQUIRE(!POST(.fence = !wrong, .offset = SPARE, .rkey = mr->rkey, .to = buffer + INBOX));
	expect_successes(2);
	REQUIRE(buffer[INBOX] == NEW);
	lost_if(buffer[0] != OLD);
}

/* The message says that the peer may have its buffer back. No post shows this mistake. */
static void releases_before_read(bool wrong)
{
	rig_start();
	memset(buffer + SPARE, OLD, MESSAGE);
	REQUIRE(!post_receive(MESSAGE) && !post_read(0, buffer + SPARE));
	REQUIRE(!POST(.fence = !wrong, .offset = MESSAGE));
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
	memset(buffer + SPARE, NEW, MESSAGE);
	expect_successes(2);
	lost_if(buffer[0] != OLD);
}

/* Not a mistake: with one read at a time, the second keeps the write behind the first. */
static void read_behind_read(bool overlaps)
{
	(void)overlaps;
	rig_start();
	memset(buffer + INBOX, NEW, MESSAGE);
	REQUIRE(!post_read(0, buffer + INBOX) && !post_read(MESSAGE, buffer + INBOX));
	REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + SPARE));
	expect_successes(3);
	REQUIRE(buffer[SPARE] == NEW);
}

/* Not a mistake: a request that fails behind a read leaves the read its data and its success. */
static void fails_behind_read(bool by_peer)
{
	rig_start();
	memset(buffer + INBOX, NEW, MESSAGE);
	REQUIRE(!post_read(0, buffer + INBOX));
	REQUIRE(!POST(.offset = by_peer ? SPARE : BUFFER_SIZE, .rkey = mr->rkey,
		      .to = buffer + (by_peer ? BUFFER_SIZE : SPARE)));
	REQUIRE(!post_read(MESSAGE, buffer + INBOX));
	REQUIRE(outcome() == IBV_WC_SUCCESS && buffer[0] == NEW);
	REQUIRE(outcome() == (by_peer ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR));
	REQUIRE(outcome() == IBV_WC_WR_FLUSH_ERR && !buffer[MESSAGE]);
}

/* Not a mistake: a send that overtakes a read and finds no receive arrives once. */
static void waits_behind_read(bool wrong)
{
	(void)wrong;
	rig_start();
	buffer[SPARE] = NEW;
	REQUIRE(!post_read(0, buffer + SPARE) && !POST(.offset = SPARE));
	REQUIRE(outcome() == IBV_WC_SUCCESS && buffer[0] == NEW);
	REQUIRE(!post_receive(MESSAGE) && !post_receive(MESSAGE) && outcome() == IBV_WC_SUCCESS);
	REQUIRE(next_completion(receive_cq).byte_len == MESSAGE);
	REQUIRE(!ibv_poll_cq(receive_cq, 1, &(struct ibv_wc){ 0 }));
}

/* The data goes by one QP, and the news of it by another. */
static void notifies_by_other_qp(bool wrong)
{
	struct ibv_qp *data_qp, *data_peer, *news_qp;

	rig_start();
	data_qp = rig_qp(IBV_QPT_RC, send_cq, send_cq);
	data_peer = rig_qp(IBV_QPT_RC, send_cq, send_cq);
	connect_with(data_qp, path_to(data_peer->qp_num));
	connect_with(data_peer, path_to(data_qp->qp_num));
	memset(buffer, NEW, MESSAGE);
	REQUIRE(!post_receive(MESSAGE));
	news_qp = sender;
	sender = data_qp;
	REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + SPARE));
	sender = news_qp;
	expect_successes(!wrong);
	REQUIRE(!POST(.length = MESSAGE));
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
	lost_if(__atomic_load_n(&buffer[SPARE], __ATOMIC_ACQUIRE) != NEW);
	expect_successes(1 + wrong);
	REQUIRE(!ibv_destroy_qp(data_qp) && !ibv_destroy_qp(data_peer));
}

static void *watch_last_byte(void *argument)
{
	const uint8_t *bytes = argument;

	while (__atomic_load_n(&bytes[SPARE - 1], __ATOMIC_ACQUIRE) != NEW)
		usleep(10);
	lost_if(__atomic_load_n(&bytes[0], __ATOMIC_RELAXED) != NEW);
	return NULL;
}

static void polls_relaxed_region(bool wrong)
{
	struct ibv_mr *target;
	pthread_t watcher;

	rig_start();
	memset(buffer, NEW, SPARE);
	target = ibv_reg_mr(pd, buffer + INBOX, SPARE,
			    FULL_ACCESS | (wrong ? IBV_ACCESS_RELAXED_ORDERING : 0));
	REQUIRE(target && !pthread_create(&watcher, NULL, watch_last_byte, target->addr));
	REQUIRE(!POST(.length = SPARE, .rkey = target->rkey, .to = target->addr));
	REQUIRE(outcome() == IBV_WC_SUCCESS && !pthread_join(watcher, NULL));
	REQUIRE(!memcmp(buffer, target->addr, SPARE) && !ibv_dereg_mr(target));
}

static void armed_after_completion(bool wrong)
{
	/* Among others, so that only the arming tells whose affair the CQ is. */
	struct pollfd events[] = { { .events = POLLIN }, { .fd = -1 } };

	rig_start();
	events[0].fd = channel->fd;
	REQUIRE(!post_receive(MESSAGE) && !POST(.length = MESSAGE) && outcome() == IBV_WC_SUCCESS);
	REQUIRE(!ibv_req_notify_cq(receive_cq, 0));
	if (!wrong) {
		REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
		poll(events, 2, 1);
		return;
	}
	while (!poll(events, 2, 200) && !has_finding("missed-event"))
		continue;
	lost_if(!events[0].revents);
}

static void too_many_reads(bool wrong)
{
	struct ibv_qp_attr ours, theirs;
	unsigned int good = 0;

	rig_open(IBV_QPT_RC);
	ours = path_to(receiver->qp_num);
	theirs = path_to(sender->qp_num);
	ours.max_rd_atomic = READS;
	theirs.max_dest_rd_atomic = wrong ? READS / 2 : READS;
	connect_with(sender, ours);
	connect_with(receiver, theirs);
	memset(buffer + INBOX, NEW, MESSAGE);
	for (uint32_t i = 0; i < READS; i++)
		REQUIRE(!post_read(i * MESSAGE, buffer + INBOX));
	for (uint32_t i = 0; i < READS; i++) {
		const enum ibv_wc_status status = outcome();

		REQUIRE(status == IBV_WC_SUCCESS ? buffer[i * MESSAGE] == NEW
			: i == READS / 2	 ? status == IBV_WC_REM_INV_REQ_ERR
						 : status == IBV_WC_WR_FLUSH_ERR);
		good += status == IBV_WC_SUCCESS;
	}
	lost_if(good != READS);
}

static void mtus_differ_unnoticed(bool wrong)
{
	struct ibv_qp_attr ours;

	rig_open(IBV_QPT_RC);
	ours = path_to(receiver->qp_num);
	ours.path_mtu += wrong;
	connect_with(sender, ours);
	connect_with(receiver, path_to(sender->qp_num));
	REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + INBOX) && outcome() == IBV_WC_SUCCESS);
}

const struct program race_programs[] = {
	{ "missing-fence", "forwards-a-read", forwards_a_read, "risk race" },
	{ "missing-fence", "inlines-a-read", inlines_a_read, "risk own" },
	{ "missing-fence", "forwards-an-atomic", forwards_an_atomic, "risk race unlisted" },
	{ "missing-fence", "overwrites-a-read", overwrites_a_read, "risk race" },
	{ NULL, "releases-before-read", releases_before_read, "race own" },
	{ NULL, "read-behind-read", read_behind_read, "sound" },
	{ NULL, "fails-behind-read", fails_behind_read, "sound fails" },
	{ NULL, "waits-behind-read", waits_behind_read, "sound" },
	{ NULL, "notifies-by-other-qp", notifies_by_other_qp, "race own" },
	{ NULL, "polls-relaxed-region", polls_relaxed_region, "race" },
	{ "missed-event", "armed-after-completion", armed_after_completion, "risk race" },
	{ "ends-disagree", "too-many-reads", too_many_reads, "risk race" },
	{ "ends-disagree", "mtus-differ-unnoticed", mtus_differ_unnoticed, "risk" },
	{ 0 },
};
