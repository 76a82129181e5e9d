// SPDX-License-Identifier: MIT
/*
 * Posts seeded random requests on QPs that are their own peers, and prints all that the adapter
 * saw and the program got back. Two providers that are both right print the same.
 *
 * Addresses are printed as offsets and keys by their role, since a provider may register memory
 * of its own.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bus/spy.h"
#include "tests/preload/loopback.h"

enum {
	CALLS = 300,
	LIST_MAX = 5,
	SGE_MAX = 4,
	PIECE_MAX = 60,
	INLINE_MAX = SGE_MAX * PIECE_MAX,
	DEPTH = 16,
	RECEIVE_PIECE = 512,
	/* The region's parts: read by requests, written by them, and received into. */
	PART = 8192,
	REGION = 3 * PART,
};

static unsigned short seed[3];
static uint8_t memory[REGION] __attribute__((aligned(4096)));
static struct ibv_mr *mr;
static bool posting_datagrams;

struct queues {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	uint64_t next_id;
};

static uint32_t below(uint32_t limit)
{
	return nrand48(seed) % limit;
}

static void print_hex(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		printf("%02x", bytes[i]);
}

static void print_place(uint64_t address, uint32_t key)
{
	printf(" %s+%" PRIu64, key == mr->lkey || key == mr->rkey ? "region" : "unknown",
	       address - (uintptr_t)memory);
}

/* Inline data may be cut into segments anywhere, and an empty entry may be left out. */
static void print_list(const struct buffer_list *list)
{
	for (uint32_t i = 0; i < list->count; i++) {
		const struct buffer *buffer = &list->buffers[i];

		if (buffer->inline_data) {
			print_hex(buffer->inline_data, buffer->length);
		} else if (buffer->length) {
			print_place(buffer->address, buffer->key);
			printf("/%u", buffer->length);
		}
	}
	putchar('\n');
}

static void saw_doorbell(uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	printf("doorbell %#x ", offset);
	print_hex(bytes, length);
	putchar('\n');
}

static void saw_blueflame(uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	printf("blueflame %#x %u ", offset, length);
	print_hex(bytes, 16);
	putchar('\n');
}

static void saw_send(uint32_t number, const struct send_request *request)
{
	const struct request_header *header = &request->header;

	REQUIRE(!request->malformed);
	printf("send %u opcode %#x signaled %d fence %d solicited %d", number, request->opcode,
	       request->signaled, request->fence, header->solicited);
	if (header->has_immediate)
		printf(" immediate %#x", header->immediate);
	if (header->operation != OP_SEND)
		print_place(header->remote_address, header->rkey);
	if (header->operation == OP_FETCH_ADD || header->operation == OP_COMPARE_SWAP)
		printf(" operand %" PRIx64, header->swap_or_add);
	if (header->operation == OP_COMPARE_SWAP)
		printf(" compare %" PRIx64, header->compare);
	if (posting_datagrams)
		printf(" to %#x key %#x lid %u sl %u port %u", request->datagram.qpn, header->qkey,
		       request->datagram.path.dlid, request->datagram.path.sl,
		       request->datagram.path.port_num);
	printf(" data ");
	print_list(&request->list);
}

static void saw_receive(const struct receive_request *request)
{
	printf("receive");
	print_list(&request->list);
}

static void saw_completion(const struct completion *completion)
{
	printf("cqe status %u send %d bytes %u\n", completion->status, completion->is_send,
	       completion->byte_count);
}

static struct ibv_sge piece(unsigned int part, uint32_t length, uint32_t alignment)
{
	const size_t offset = part * PART + below(PART - length) / alignment * alignment;

	return (struct ibv_sge){ (uintptr_t)memory + offset, length, mr->lkey };
}

static enum ibv_wr_opcode random_opcode(enum ibv_qp_type type)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_CMP_AND_SWP,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	return opcodes[below(type == IBV_QPT_RC ? 7 : type == IBV_QPT_UC ? 4 : 2)];
}

static void make_atomic(struct ibv_send_wr *wr)
{
	wr->num_sge = 1;
	wr->sg_list[0] = piece(2, 8, 8);
	wr->wr.atomic.remote_addr = piece(1, 8, 8).addr;
	wr->wr.atomic.rkey = mr->rkey;
	wr->wr.atomic.compare_add = below(2) ? 0 : jrand48(seed);
	wr->wr.atomic.swap = jrand48(seed);
}

static void make_request(struct queues *queues, struct ibv_send_wr *wr, struct ibv_sge *sges)
{
	const enum ibv_wr_opcode opcode = random_opcode(queues->qp->qp_type);
	const bool reads = opcode == IBV_WR_RDMA_READ;

	*wr = (struct ibv_send_wr){ .wr_id = queues->next_id++, .opcode = opcode, .sg_list = sges };
	wr->send_flags = below(8); /* fence, signalled and solicited */
	wr->imm_data = jrand48(seed);
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		make_atomic(wr);
		return;
	}
	wr->num_sge = below(SGE_MAX + 1);
	for (int i = 0; i < wr->num_sge; i++)
		sges[i] = piece(reads ? 2 : 0, 1 + below(PIECE_MAX), 1);
	if (!reads && below(2))
		wr->send_flags |= IBV_SEND_INLINE;
	if (queues->qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = queues->ah;
		wr->wr.ud.remote_qpn = queues->qp->qp_num;
		wr->wr.ud.remote_qkey = LOOPBACK_QKEY;
	} else {
		wr->wr.rdma.remote_addr = piece(1, INLINE_MAX, 1).addr;
		wr->wr.rdma.rkey = mr->rkey;
	}
}

static void post_receives(struct queues *queues, unsigned int count)
{
	struct ibv_recv_wr wrs[LIST_MAX], *bad;
	struct ibv_sge sges[LIST_MAX][SGE_MAX];

	for (unsigned int i = 0; i < count; i++) {
		wrs[i] = (struct ibv_recv_wr){ .wr_id = queues->next_id++,
					       .next = i + 1 < count ? &wrs[i + 1] : NULL,
					       .sg_list = sges[i],
					       .num_sge = 1 + below(SGE_MAX) };
		for (int j = 0; j < wrs[i].num_sge; j++)
			sges[i][j] = piece(
				2, j + 1 < wrs[i].num_sge ? 1 + below(PIECE_MAX) : RECEIVE_PIECE,
				1);
	}
	if (count)
		REQUIRE(!(queues->srq ? ibv_post_srq_recv(queues->srq, wrs, &bad)
				      : ibv_post_recv(queues->qp, wrs, &bad)));
}

static void print_wc(const struct ibv_wc *wc, enum ibv_qp_type type)
{
	const bool is_receive = wc->opcode & IBV_WC_RECV;

	REQUIRE(wc->status == IBV_WC_SUCCESS);
	printf("wc id %" PRIu64 " opcode %u flags %#x qp %#x", wc->wr_id, wc->opcode, wc->wc_flags,
	       wc->qp_num);
	if (is_receive || wc->opcode >= IBV_WC_RDMA_READ)
		printf(" bytes %u", wc->byte_len);
	if (is_receive && (wc->wc_flags & IBV_WC_WITH_IMM))
		printf(" immediate %#x", wc->imm_data);
	if (is_receive && type == IBV_QPT_UD)
		printf(" from %#x lid %u sl %u", wc->src_qp, wc->slid, wc->sl);
	putchar('\n');
}

static void make_a_call(struct queues *queues)
{
	const unsigned int count = below(2) ? 1 : 1 + below(LIST_MAX);
	struct ibv_send_wr wrs[LIST_MAX], *bad;
	struct ibv_sge sges[LIST_MAX][SGE_MAX];
	unsigned int receives = 0, completions = 0;

	for (unsigned int i = 0; i < count; i++) {
		make_request(queues, &wrs[i], sges[i]);
		if (i + 1 < count)
			wrs[i].next = &wrs[i + 1];
		else
			wrs[i].send_flags |= IBV_SEND_SIGNALED;
		completions += !!(wrs[i].send_flags & IBV_SEND_SIGNALED);
		receives += wrs[i].opcode == IBV_WR_SEND || wrs[i].opcode == IBV_WR_SEND_WITH_IMM ||
			    wrs[i].opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	}
	post_receives(queues, receives);
	if (!below(8))
		REQUIRE(!ibv_req_notify_cq(queues->cq, below(2)));
	REQUIRE(!ibv_post_send(queues->qp, wrs, &bad));
	for (completions += receives; completions;) {
		struct ibv_wc wc[2 * LIST_MAX];
		const int polled = ibv_poll_cq(queues->cq, 1 + below(2 * LIST_MAX), wc);

		REQUIRE(polled >= 0 && (unsigned int)polled <= completions);
		for (int i = 0; i < polled; i++)
			print_wc(&wc[i], queues->qp->qp_type);
		completions -= polled;
	}
}

static struct ibv_ah *address_of_self(struct ibv_pd *pd)
{
	struct ibv_port_attr port;

	REQUIRE(!ibv_query_port(pd->context, 1, &port));
	return ibv_create_ah(pd, &(struct ibv_ah_attr){ .dlid = port.lid, .sl = 3, .port_num = 1 });
}

static void exercise(struct ibv_pd *pd, enum ibv_qp_type type, bool shared)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = DEPTH, .max_sge = SGE_MAX } };
	struct queues queues = { .cq = ibv_create_cq(pd->context, 2 * DEPTH, NULL, NULL, 0) };
	struct ibv_qp_init_attr attr = {
		.qp_type = type,
		.send_cq = queues.cq,
		.recv_cq = queues.cq,
		.cap = { DEPTH, shared ? 0 : DEPTH, SGE_MAX, shared ? 0 : SGE_MAX, INLINE_MAX },
	};
	uint32_t sum = 0;

	queues.srq = attr.srq = shared ? ibv_create_srq(pd, &srq) : NULL;
	queues.ah = address_of_self(pd);
	REQUIRE(queues.cq && queues.ah && (queues.srq || !shared));
	queues.qp = ibv_create_qp(pd, &attr);
	REQUIRE(queues.qp);
	connect_to_itself(queues.qp);
	posting_datagrams = type == IBV_QPT_UD;
	for (unsigned int call = 0; call < CALLS; call++)
		make_a_call(&queues);
	for (size_t i = 0; i < REGION; i++)
		sum = sum * 31 + memory[i];
	printf("memory %#x\n", sum);
	REQUIRE(!ibv_destroy_qp(queues.qp) && !(shared && ibv_destroy_srq(queues.srq)));
	REQUIRE(!ibv_destroy_ah(queues.ah) && !ibv_destroy_cq(queues.cq));
}

int main(int argc, char **argv)
{
	static const struct spy spy = { saw_doorbell, saw_blueflame, saw_send, saw_receive,
					saw_completion };
	__typeof__(&softhca_spy) start_spying = dlsym(RTLD_DEFAULT, "softhca_spy");
	struct loopback device;
	Dl_info provider;

	if (!start_spying || argc != 2) {
		fputs("needs the spying preload, and a seed\n", stderr);
		return EXIT_FAILURE;
	}
	start_spying(&spy);
	seed[1] = strtoul(argv[1], NULL, 10);
	for (size_t i = 0; i < PART; i++)
		memory[i] = below(256);
	loopback_open(&device);
	REQUIRE(dladdr(device.context->ops.post_send, &provider));
	printf("provider %s\n", provider.dli_fname);
	mr = ibv_reg_mr(device.pd, memory, REGION,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				IBV_ACCESS_REMOTE_ATOMIC);
	REQUIRE(mr);
	for (int shared = 0; shared < 2; shared++) {
		exercise(device.pd, IBV_QPT_RC, shared);
		exercise(device.pd, IBV_QPT_UC, shared);
		exercise(device.pd, IBV_QPT_UD, shared);
	}
	REQUIRE(!ibv_dereg_mr(mr));
	loopback_close(&device);
	return EXIT_SUCCESS;
}
