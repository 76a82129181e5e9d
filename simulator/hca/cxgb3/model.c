// SPDX-License-Identifier: MIT
/* A Chelsio T3B: its identity, its limits, and its kernel driver's half of each command. */
#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernel-abi/modalias.h"
#include "simulator/hca/cxgb3/cxgb3.h"
#include "simulator/hca/models.h"

enum {
	PCI_DEVICE = 0x0031, /* T3B20, with two ports */
	MIN_RECEIVE_SLOTS = 16,
	/* Keys are positions in the command file, whose rings all lie beyond its first page. */
	DOORBELL_KEY = 0,
};

static uint32_t log2_up(uint32_t value)
{
	return value <= 1 ? 0 : 32 - __builtin_clz(value - 1);
}

static int alloc_pd(uint32_t number, const struct driver_data *data)
{
	return driver_data_write(data, &number, sizeof(number));
}

/* The answer is a position in a page list that user QPs never name, so 0 serves. */
static int reg_mr(const struct driver_data *data)
{
	return driver_data_write(data, &(uint32_t){ 0 }, sizeof(uint32_t));
}

static int create_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	struct cxgb3_create_cq_resp response = { .cq_id = cq->state->number,
						 .log_depth = log2_up(wanted) };
	const uint32_t entries = 1U << response.log_depth;
	struct queue_memory *memory = &cq->memory;
	struct cxgb3_create_cq command;
	int error = driver_data_read(data, &command, sizeof(command));

	if (error)
		return error;
	if (command.read_counter_address % sizeof(uint32_t))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a CQ's read counter is at %#llx; align it",
				   (unsigned long long)command.read_counter_address);
	response.map_size = roundup((entries + 1) * sizeof(struct cxgb3_completion), getpagesize());
	error = ring_pin(&memory->records[0], command.read_counter_address, sizeof(uint32_t));
	if (!error)
		error = ring_allocate(&memory->buffer, &cq->context->pool, response.map_size);
	if (error)
		return error;
	cq->state->ring = memory->buffer.ref;
	cq->state->record = memory->records[0].ref;
	cq->state->capacity = entries;
	cq->state->entries = entries;
	response.ring_key = ring_file_offset(&memory->buffer);
	return driver_data_write(data, &response, sizeof(response));
}

static int create_qp(struct qp *qp, struct ibv_qp_cap *cap, const struct driver_data *data)
{
	struct cxgb3_create_qp_resp response = {
		.doorbell_key = DOORBELL_KEY,
		.qp_id = qp->state->number,
		.log_send_depth = log2_up(cap->max_send_wr),
		.log_receive_depth = log2_up(MAX(cap->max_recv_wr + 1, MIN_RECEIVE_SLOTS)),
	};
	const uint32_t sends = 1U << response.log_send_depth;
	const uint32_t receives = 1U << response.log_receive_depth;
	const uint32_t receive_bytes = receives << CXGB3_RECEIVE_SHIFT;
	struct receive_queue *queue = &qp->state->queue;
	struct queue_memory *memory = &qp->memory;
	int error;

	if (cap->max_inline_data > CXGB3_MAX_INLINE)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "a QP's max_inline_data is %u, and %s has %d; ask for less",
				   cap->max_inline_data, qp->context->adapter->name,
				   CXGB3_MAX_INLINE);
	response.log_slots = log2_up(sends + receives);
	error = ring_allocate(&memory->buffer, &qp->context->pool,
			      sizeof(struct cxgb3_request) << response.log_slots);
	if (!error)
		error = ring_allocate(&memory->tables[0], NULL,
				      receive_bytes + sends * sizeof(struct cxgb3_request));
	if (error)
		return error;

	queue->ring = memory->tables[0].ref;
	queue->stride_shift = CXGB3_RECEIVE_SHIFT;
	queue->max_sge = CXGB3_MAX_SGE;
	queue->slots = receives;
	qp->sq.ring = ring_at(own_space, memory->buffer.ref);
	qp->sq.table = ring_at(own_space, memory->tables[0].ref + receive_bytes);
	qp->sq.slots = sends;
	cap->max_send_wr = sends;
	cap->max_recv_wr = receives - 1;
	cap->max_inline_data = CXGB3_MAX_INLINE;
	response.ring_key = ring_file_offset(&memory->buffer);
	return driver_data_write(data, &response, sizeof(response));
}

static const struct driver_ops driver = {
	.alloc_pd = alloc_pd,
	.reg_mr = reg_mr,
	.create_cq = create_cq,
	.create_qp = create_qp,
};

static enum register_page page(const struct hca_context *context, uint64_t mmap_offset)
{
	(void)context;
	return mmap_offset == DOORBELL_KEY ? PAGE_DOORBELL32 : PAGE_MEMORY;
}

static uint32_t doorbell_width(uint32_t offset)
{
	return offset ? 0 : sizeof(__le32);
}

static const struct register_ops registers = {
	.page = page,
	.doorbell_width = doorbell_width,
	.doorbell = cxgb3_doorbell,
};

static const struct adapter_type type = {
	.limits = {
		.max_mr_size = UINT64_C(1) << 32,
		.page_size_cap = 0x0ffff000,
		.vendor_id = CXGB3_PCI_VENDOR,
		.vendor_part_id = PCI_DEVICE,
		.hw_ver = 2,
		.max_qp = 32736,
		.max_qp_wr = 1023,
		.max_sge = CXGB3_MAX_SGE,
		.max_sge_rd = 1,
		.max_cq = 32767,
		.max_cqe = 65536,
		.max_mr = 32768,
		.max_pd = 32767,
		.max_qp_rd_atom = 8,
		.max_qp_init_rd_atom = 8,
		.atomic_cap = IBV_ATOMIC_NONE,
		.max_pkeys = 1,
	},
	.firmware = UINT64_C(7) << 32 | 12 << 16,
	.port = {
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.max_msg_sz = UINT32_MAX,
		.gid_tbl_len = 1,
		.pkey_tbl_len = 1,
		.port_cap_flags = IBV_PORT_CM_SUP,
		.active_width = 2,
		.active_speed = 2,
	},
	.qp_table_size = CXGB3_QP_IDS,
	.constant_key_tag = true,
	.arms_by_command = true,
	.ops = {
		.read_send = cxgb3_read_send,
		.receives_waiting = cxgb3_receives_waiting,
		.read_receive = cxgb3_read_receive,
		.cqes_pending = cxgb3_cqes_pending,
		.write_cqe = cxgb3_write_cqe,
		.cqe_written = cxgb3_cqe_written,
		.ask_flush = cxgb3_ask_flush,
	},
};

const struct hca_model cxgb3_model = {
	.name = "cxgb3",
	.spec = { .model = HCA_CXGB3,
		  .link = LINK_IWARP,
		  .ports = 2,
		  .loopback = false,
		  .name = "cxgb3_" },
	.identity = { .provider = "cxgb3",
		      .private_modalias = SOFTHCA_MODALIAS_CXGB3,
		      .pci_vendor = CXGB3_PCI_VENDOR,
		      .pci_device = PCI_DEVICE,
		      .driver_abi = CXGB3_ABI_VERSION,
		      .driver_id = CXGB3_DRIVER_ID,
		      .hca_type = "cxgb3",
		      .board_id = "1425.31",
		      .firmware = "T7.12.0" },
	.type = &type,
	.driver = &driver,
	.registers = &registers,
};
