// SPDX-License-Identifier: MIT
/* The process that owns the memory under test. */
#include "tests/memory/owner.h"

#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
	HEATING_READS = 100,
	PACED_WRITES = 100
};

struct order {
	enum {
		FINISH,
		WRITE,
		READ,
		REFUSED_WRITE,
		HEAT,
		FLOOD,
		PACED_FLOOD
	} kind;
	uint32_t rkey, length, seed;
	uint64_t address;
};

static enum ibv_wc_status transfer(struct link *link, enum ibv_wr_opcode opcode,
				   const struct order *order)
{
	struct ibv_sge sge = end_sge(link->end, 0, order->length);
	struct ibv_send_wr wr = link_request(link, opcode, 0, &sge, 1);

	aim_request(&wr, order->address, order->rkey);
	post_request(link, &wr);
	return next_wc(link->send_cq).status;
}

static void flood(struct link *link, const struct order *order)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	for (unsigned round = 1; status == IBV_WC_SUCCESS; round++) {
		memset(link->end->buffer, round % 128, order->length);
		status = transfer(link, IBV_WR_RDMA_WRITE, order);
		if (order->kind == PACED_FLOOD) {
			assert_int_equal(status, IBV_WC_SUCCESS);
			end_sync(link->end);
			if (round == PACED_WRITES)
				return;
		}
	}
	assert_int_equal(status, IBV_WC_REM_ACCESS_ERR);
}

static void carry_out(struct link *link, const struct order *order)
{
	uint8_t *buffer = link->end->buffer;

	switch (order->kind) {
	case WRITE:
		fill_pattern(buffer, order->length, order->seed);
		OK(transfer(link, IBV_WR_RDMA_WRITE, order));
		break;
	case READ:
		memset(buffer, POISON, order->length);
		OK(transfer(link, IBV_WR_RDMA_READ, order));
		check_pattern(buffer, order->length, order->seed);
		break;
	case REFUSED_WRITE:
		assert_int_equal(transfer(link, IBV_WR_RDMA_WRITE, order), IBV_WC_REM_OP_ERR);
		break;
	case HEAT:
		for (int i = 0; i < HEATING_READS; i++)
			OK(transfer(link, IBV_WR_RDMA_READ, order));
		break;
	default:
		flood(link, order);
	}
}

static void give(struct link *link, struct order order)
{
	struct order unused;

	end_swap(link->end, link->end->peer, &order, &unused, sizeof(order));
	if (order.kind != FINISH && order.kind < FLOOD)
		end_sync(link->end);
}

void run_owned(struct end *e)
{
	const struct owned_scenario *scenario = (const struct owned_scenario *)e->scenario->arg;
	struct link *link = LINK_OPEN(e, .inline_size = 16);
	const struct order none = { 0 };
	struct order order;

	/* Some scenarios end with a refused write. */
	allow_leftovers(e);
	if (!e->active) {
		if (scenario->body)
			scenario->body(link, scenario->arg);
		else
			scenario->plain_body(link);
		give(link, none);
		return;
	}
	for (;;) {
		end_swap(e, e->peer, &none, &order, sizeof(order));
		if (order.kind == FINISH)
			return;
		if (order.kind == FLOOD)
			allow_finding("protection");
		carry_out(link, &order);
		if (order.kind < FLOOD)
			end_sync(e);
	}
}

void peer_writes(struct link *link, const struct ibv_mr *mr, const uint8_t *start, size_t length,
		 uint32_t seed)
{
	give(link, (struct order){ WRITE, mr->rkey, length, seed, (uintptr_t)start });
}

void peer_reads(struct link *link, const struct ibv_mr *mr, const uint8_t *start, size_t length,
		uint32_t seed)
{
	give(link, (struct order){ READ, mr->rkey, length, seed, (uintptr_t)start });
}

void peer_is_refused(struct link *link, const struct ibv_mr *mr, const uint8_t *start)
{
	give(link, (struct order){ REFUSED_WRITE, mr->rkey, 1, 0, (uintptr_t)start });
}

void peer_floods(struct link *link, const struct ibv_mr *mr, bool paced)
{
	give(link, (struct order){ paced ? PACED_FLOOD : FLOOD, mr->rkey, mr->length, 0,
				   (uintptr_t)mr->addr });
}

void check_both_ways(struct link *link, const struct ibv_mr *mr, uint8_t *start, size_t length,
		     uint32_t seed)
{
	fill_pattern(start, length, seed);
	peer_reads(link, mr, start, length, seed);
	peer_writes(link, mr, start, length, seed + 1);
	check_pattern(start, length, seed + 1);
}

void heat(struct link *link, const struct ibv_mr *mr)
{
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 0, NULL, 0);

	give(link, (struct order){ HEAT, mr->rkey, 1, 0, (uintptr_t)mr->addr });
	post_request(link, &wr);
	expect_wc(link->send_cq, 0, IBV_WC_SUCCESS);
}

uint8_t *map_pages(size_t count)
{
	uint8_t *start =
		mmap(NULL, (count + 2) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(start, MAP_FAILED);
	OK(mprotect(start + PAGE, count * PAGE, PROT_READ | PROT_WRITE));
	return memset(start + PAGE, POISON, count * PAGE);
}

struct ibv_mr *register_bytes(const struct link *link, uint8_t *start, size_t length)
{
	return MUST(ibv_reg_mr(link->end->pd, start, length, ACCESS_ALL));
}

void expect_success(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

void check_zeros(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		assert_int_equal(bytes[i], 0);
}

void check_fork(uint8_t *bytes, size_t length, uint32_t seed)
{
	uint8_t *expected = MUST(malloc(length));
	pid_t child;

	fill_pattern(expected, length, seed);
	child = fork();
	if (!child) {
		const bool differs = memcmp(bytes, expected, length) != 0;

		memset(bytes, 0, length);
		_exit(differs);
	}
	expect_success(child);
	check_pattern(bytes, length, seed);
	free(expected);
}

static sem_t idle_thread_may_end;

static void *idle(void *unused)
{
	while (sem_wait(&idle_thread_may_end))
		;
	return unused;
}

pthread_t start_idle_thread(void)
{
	pthread_t thread;

	OK(sem_init(&idle_thread_may_end, 0, 0));
	OK(pthread_create(&thread, NULL, idle, NULL));
	return thread;
}

void end_idle_thread(pthread_t thread)
{
	OK(sem_post(&idle_thread_may_end));
	OK(pthread_join(thread, NULL));
}

bool sharing_is_on(void)
{
	const char *choice = getenv("SOFTHCA_DMA");

	return choice && !strcmp(choice, "share");
}

bool is_shared(const uint8_t *address)
{
	FILE *maps = MUST(fopen("/proc/self/maps", "re"));
	char line[512];
	bool shared = false;

	while (fgets(line, sizeof(line), maps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16),
				end = strtoul(rest + 1, &rest, 16);

		if (start <= (uintptr_t)address && (uintptr_t)address < end)
			shared = rest[4] == 's' && strstr(rest, "memfd:softhca");
	}
	fclose(maps);
	return shared;
}
