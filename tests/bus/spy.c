// SPDX-License-Identifier: MIT
/* Stands between the simulator and its models, through the linker's --wrap=hca_model. */
#include "tests/bus/spy.h"

const struct hca_model *__real_hca_model(unsigned int id);
const struct hca_model *__wrap_hca_model(unsigned int id);

static const struct spy *spy;
static const struct hca_model *real;

void softhca_spy(const struct spy *callbacks)
{
	spy = callbacks;
}

static void doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	spy->doorbell(offset, bytes, length);
	real->registers->doorbell(context, offset, bytes, length);
}

static void blueflame(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		      uint32_t length)
{
	spy->blueflame(offset, bytes, length);
	real->registers->blueflame(context, offset, bytes, length);
}

static bool read_send(const struct qp *qp, uint32_t n, struct send_request *request)
{
	const bool posted = real->type->ops.read_send(qp, n, request);

	if (posted)
		spy->send(n, request);
	return posted;
}

static void read_receive(const struct space *space, const struct receive_queue *queue,
			 uint32_t slot, struct receive_request *request)
{
	real->type->ops.read_receive(space, queue, slot, request);
	spy->receive(request);
}

static void write_cqe(const struct space *space, const struct cq_state *cq,
		      const struct completion *completion)
{
	spy->completion(completion);
	real->type->ops.write_cqe(space, cq, completion);
}

const struct hca_model *__wrap_hca_model(unsigned int id)
{
	static struct hca_model model;
	static struct adapter_type type;
	static struct register_ops registers;

	if (!spy || !__real_hca_model(id) || (real && real != __real_hca_model(id)))
		return __real_hca_model(id);
	if (!real) {
		real = __real_hca_model(id);
		type = *real->type;
		type.ops.read_send = read_send;
		type.ops.read_receive = read_receive;
		type.ops.write_cqe = write_cqe;
		registers = *real->registers;
		registers.doorbell = doorbell;
		registers.blueflame = blueflame;
		model = *real;
		model.type = &type;
		model.registers = &registers;
	}
	/* Each time, as the session fills that table after it has first asked for a model. */
	adapter_types[id] = &type;
	return &model;
}
