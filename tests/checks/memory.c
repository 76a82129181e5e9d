// SPDX-License-Identifier: MIT
/* Mistakes with registered memory: its bounds, its lifetime, and when a buffer may be changed. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/checks/rig.h"

enum {
	MAPPING = 1 << 18
};

static void past_the_end(bool wrong)
{
	rig_start();
	REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + BUFFER_SIZE - MESSAGE + wrong));
	REQUIRE(outcome() == (wrong ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS));
}

static void missing_right(bool wrong)
{
	struct ibv_mr *target;

	rig_start();
	target = ibv_reg_mr(pd, buffer + INBOX, MESSAGE,
			    wrong ? IBV_ACCESS_LOCAL_WRITE : FULL_ACCESS);
	REQUIRE(target && !POST(.rkey = target->rkey, .to = target->addr));
	REQUIRE(outcome() == (wrong ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS));
	REQUIRE(!ibv_dereg_mr(target));
}

static void other_pd(bool wrong)
{
	struct ibv_mr *source;
	struct ibv_pd *second;

	rig_start();
	REQUIRE((second = ibv_alloc_pd(context)));
	REQUIRE((source = ibv_reg_mr(wrong ? second : pd, buffer, MESSAGE, 0)));
	REQUIRE(!POST(.from = source, .rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(outcome() == (wrong ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS));
	REQUIRE(!ibv_dereg_mr(source) && !ibv_dealloc_pd(second));
}

static void deregistered_in_flight(bool wrong)
{
	struct ibv_mr *source;

	rig_start();
	REQUIRE((source = ibv_reg_mr(pd, buffer, MESSAGE, 0)));
	REQUIRE(!POST(.from = source, .rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(!wrong || !ibv_dereg_mr(source));
	REQUIRE(outcome() == (wrong ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS));
	REQUIRE(wrong || !ibv_dereg_mr(source));
}

static uint8_t *map_at(uint8_t *address)
{
	uint8_t *memory = mmap(address, MAPPING, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

/* What a registration cache does when it misses a munmap(). The offset is like malloc()'s. */
static struct ibv_mr *register_and_replace(bool wrong, size_t offset)
{
	uint8_t *memory = map_at(NULL);
	struct ibv_mr *region = ibv_reg_mr(pd, memory + offset, MAPPING - offset, FULL_ACCESS);

	REQUIRE(region && (wrong || !ibv_dereg_mr(region)));
	map_at(memory);
	if (!wrong)
		REQUIRE((region = ibv_reg_mr(pd, memory + offset, MAPPING - offset, FULL_ACCESS)));
	return region;
}

static void send_from_replaced(bool wrong, size_t offset)
{
	struct ibv_mr *source;

	rig_start();
	source = register_and_replace(wrong, offset);
	REQUIRE(!POST(.from = source, .rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(outcome() == IBV_WC_SUCCESS && !ibv_dereg_mr(source));
}

static void remapped_source(bool wrong)
{
	send_from_replaced(wrong, 0);
}

static void remapped_partial_page(bool wrong)
{
	send_from_replaced(wrong, 16);
}

/* By then the region is only sampled. */
static void remapped_after_traffic(bool wrong)
{
	struct ibv_mr *source;

	rig_start();
	REQUIRE((source = ibv_reg_mr(pd, map_at(NULL), MAPPING, 0)));
	for (int i = 0; i <= 5000; i++) {
		if (wrong && i == 5000) {
			map_at(source->addr);
			/* Past an unchecked stretch, which only a later tick of the clock ends. */
			usleep(30000);
		}
		REQUIRE(!POST(.from = source, .rkey = mr->rkey, .to = buffer + INBOX));
		REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	REQUIRE(!ibv_dereg_mr(source));
}

static void offer_replaced(int socket, bool wrong)
{
	struct ibv_mr *target;

	rig_open(IBV_QPT_RC);
	connect_across(receiver, socket);
	target = register_and_replace(wrong, 0);
	swap_numbers(socket, target->rkey);
	swap_numbers(socket, (uintptr_t)target->addr);
	swap_numbers(socket, 0);
	REQUIRE(!ibv_dereg_mr(target));
}

static void remapped_target(bool wrong)
{
	const struct child child = child_start(offer_replaced, wrong);
	struct request request = { 0 };

	rig_open(IBV_QPT_RC);
	connect_across(sender, child.socket);
	request.rkey = swap_numbers(child.socket, 0);
	request.to = (const void *)(uintptr_t)swap_numbers(child.socket, 0);
	REQUIRE(!post_request(request) && outcome() == IBV_WC_SUCCESS);
	swap_numbers(child.socket, 0);
	child_finish(child);
}

static void unmapped_receive(bool wrong)
{
	struct ibv_sge sge = { .length = MESSAGE };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_mr *target;

	rig_start();
	REQUIRE((target = ibv_reg_mr(pd, map_at(NULL), MAPPING, FULL_ACCESS)));
	sge.addr = (uintptr_t)target->addr;
	sge.lkey = target->lkey;
	REQUIRE(!ibv_post_recv(receiver, &wr, &bad));
	REQUIRE(!wrong || !munmap(target->addr, MAPPING));
	REQUIRE(!POST(.length = MESSAGE));
	/* Whether it fails depends on how the pages are reached. */
	REQUIRE(outcome() == IBV_WC_SUCCESS || wrong);
	REQUIRE(!ibv_dereg_mr(target));
}

/* Not a mistake: neighbours, overlaps and advice must not look like replaced memory. */
static void crowded_pages(bool wrong)
{
	const size_t page = getpagesize();
	uint8_t *memory = map_at(NULL);
	struct ibv_mr *small[4], *large;

	rig_start();
	for (size_t i = 0; i < 4; i++)
		REQUIRE((small[i] =
				 ibv_reg_mr(pd, memory + i / 2 * page + i * MESSAGE, MESSAGE, 0)));
	REQUIRE(!ibv_dereg_mr(small[0]));
	for (int round = 0; round < 2; round++) {
		for (size_t i = 1; i < 4; i++) {
			REQUIRE(!POST(.from = small[i], .rkey = mr->rkey, .to = buffer + INBOX));
			REQUIRE(outcome() == IBV_WC_SUCCESS);
		}
		if (wrong)
			REQUIRE(!madvise(memory, MAPPING, MADV_RANDOM));
		else
			REQUIRE((large = ibv_reg_mr(pd, memory, MAPPING, 0)) &&
				!ibv_dereg_mr(large));
	}
	for (size_t i = 1; i < 4; i++)
		REQUIRE(!ibv_dereg_mr(small[i]));
}

static void reused_buffer(bool wrong)
{
	rig_start();
	REQUIRE(!post_receive(MESSAGE));
	buffer[MESSAGE - 1] = 1;
	REQUIRE(!POST(.length = MESSAGE));
	if (wrong)
		buffer[MESSAGE - 1] = 2;
	REQUIRE(outcome() == IBV_WC_SUCCESS);
	buffer[MESSAGE - 1] = 3;
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
	/* The buffer was read late, so the mistake has its consequence. */
	REQUIRE(buffer[INBOX + MESSAGE - 1] == (wrong ? 2 : 1));
}

static void reused_unsignalled(bool wrong)
{
	rig_start();
	for (int i = 1; i <= 2; i++) {
		memset(buffer, i, MESSAGE);
		REQUIRE(!POST(.unsignalled = i == 1, .is_inline = !wrong, .rkey = mr->rkey,
			      .to = buffer + INBOX));
	}
	REQUIRE(outcome() == IBV_WC_SUCCESS);
}

/* Each byte of a buffer counts, in each of the ways that the digest reads it. */
static void reused_anywhere(bool wrong)
{
	rig_start();
	for (int i = 0; i < 4301; i += 43) {
		REQUIRE(!POST(.length = 4301, .rkey = mr->rkey, .to = buffer + INBOX));
		buffer[i] += wrong;
		REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
}

static void reused_while_stalled(bool wrong)
{
	struct ibv_wc wc;

	rig_start();
	REQUIRE(!POST(.length = 5000) && !ibv_poll_cq(send_cq, 1, &wc));
	buffer[4999] = wrong;
	REQUIRE(!post_receive(5000) && outcome() == IBV_WC_SUCCESS);
}

/* Not a mistake: a program that has seen its message arrive knows that the buffer was read. */
static void reused_after_arrival(bool wrong)
{
	(void)wrong;
	rig_start();
	for (int i = 1; i < DEPTH; i++) {
		memset(buffer, i, MESSAGE);
		REQUIRE(!POST(.unsignalled = true, .rkey = mr->rkey, .to = buffer + INBOX));
		while (__atomic_load_n(&buffer[INBOX + MESSAGE - 1], __ATOMIC_ACQUIRE) != i)
			usleep(100);
	}
}

/* Not a mistake: it is the adapter that changes the buffer, for a read or for a peer. */
static void changed_by_adapter(bool by_peer)
{
	const size_t sevens = INBOX / 2;
	struct ibv_sge sge = { .length = MESSAGE };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = by_peer ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
					.send_flags = by_peer ? IBV_SEND_INLINE : 0 };

	rig_start();
	memset(buffer + sevens, 7, MESSAGE);
	sge.addr = (uintptr_t)buffer + (by_peer ? sevens : 0);
	sge.lkey = mr->lkey;
	wr.wr.rdma.remote_addr = (uintptr_t)buffer + (by_peer ? 0 : sevens);
	wr.wr.rdma.rkey = mr->rkey;
	REQUIRE(!POST(.offset = by_peer ? 0 : MESSAGE));
	REQUIRE(!ibv_post_send(by_peer ? receiver : sender, &wr, &bad) && !POST(.fence = true));
	REQUIRE(!post_receive(MESSAGE) && !post_receive(MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
	REQUIRE(outcome() == IBV_WC_SUCCESS);
	for (int i = 0; i < 2; i++)
		REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
	REQUIRE(buffer[INBOX] == 7);
}

static void send_and_exit(int socket, bool wrong)
{
	rig_open(IBV_QPT_RC);
	connect_across(sender, socket);
	swap_numbers(socket, 0);
	REQUIRE(!POST(.length = MESSAGE));
	if (wrong)
		exit(0);
}

/* A held send is not lost when its program exits, or destroys the QP. */
static void leaves_after_post(bool by_exit)
{
	const struct child child = child_start(send_and_exit, by_exit);

	rig_open(IBV_QPT_RC);
	connect_across(receiver, child.socket);
	REQUIRE(!post_receive(MESSAGE));
	swap_numbers(child.socket, 0);
	child_finish(child);
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
}

const struct program memory_programs[] = {
	{ "protection", "past-the-end", past_the_end, NULL },
	{ "protection", "missing-right", missing_right, NULL },
	{ "protection", "other-pd", other_pd, NULL },
	{ "protection", "deregistered-in-flight", deregistered_in_flight, "check" },
	{ "stale-registration", "remapped-source", remapped_source, "check" },
	{ "stale-registration", "remapped-partial-page", remapped_partial_page, "check unlisted" },
	{ "stale-registration", "remapped-after-traffic", remapped_after_traffic,
	  "check unlisted" },
	{ "stale-registration", "remapped-target", remapped_target, "check" },
	{ "stale-registration", "unmapped-receive", unmapped_receive, "check" },
	{ NULL, "crowded-pages", crowded_pages, "check" },
	{ "buffer-in-flight", "reused-buffer", reused_buffer, "check" },
	{ "buffer-in-flight", "reused-unsignalled", reused_unsignalled, "check" },
	{ "buffer-in-flight", "reused-while-stalled", reused_while_stalled, "check unlisted" },
	{ "buffer-in-flight", "reused-anywhere", reused_anywhere, "check own unlisted" },
	{ NULL, "reused-after-arrival", reused_after_arrival, "check" },
	{ NULL, "changed-by-adapter", changed_by_adapter, "check lenient" },
	{ NULL, "leaves-after-post", leaves_after_post, "check leaks" },
	{ 0 },
};
