// SPDX-License-Identifier: MIT
/*
 * A traced process uses copies of the models whose doorbells and CQE writers are wrapped. So one
 * that is not traced has no test for it on its fast path.
 */
#include "simulator/hca/trace.h"

#include <inttypes.h>

#include "simulator/transport/trace.h"

static struct {
	struct hca_model model;
	struct register_ops registers;
	struct adapter_type type;
} copies[HCA_MODELS];

static void note_store(const struct hca_context *context, const char *name, uint64_t start,
		       uint32_t offset, uint32_t length)
{
	trace_write(&(struct trace_event){ .track = trace_this_thread(),
					   .category = "doorbell",
					   .name = name,
					   .start = start },
		    "\"device\":\"%s\",\"offset\":\"0x%x\",\"bytes\":%u",
		    context->device.adapter->name, offset, length);
}

static void doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	const uint64_t start = trace_clock();

	hca_model(context->model->spec.model)->registers->doorbell(context, offset, bytes, length);
	note_store(context, "doorbell", start, offset, length);
}

static void blueflame(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		      uint32_t length)
{
	const uint64_t start = trace_clock();

	hca_model(context->model->spec.model)->registers->blueflame(context, offset, bytes, length);
	note_store(context, "BlueFlame", start, offset, length);
}

/* The event goes first: the program may see the CQE, and exit, at once. */
static void write_cqe(const struct space *space, const struct cq_state *cq,
		      const struct completion *completion)
{
	trace_completion(space, cq, completion);
	hca_model(cq->model)->type->ops.write_cqe(space, cq, completion);
}

/* All of them, since this process also writes the CQEs of peers with other adapters. */
static void copy_models(void)
{
	for (unsigned int id = 0; id < HCA_MODELS; id++) {
		const struct hca_model *model = hca_model(id);

		copies[id].model = *model;
		copies[id].registers = *model->registers;
		copies[id].type = *model->type;
		copies[id].model.registers = &copies[id].registers;
		copies[id].registers.doorbell = doorbell;
		copies[id].registers.blueflame = model->registers->blueflame ? blueflame : NULL;
		copies[id].type.ops.write_cqe = write_cqe;
		adapter_types[id] = &copies[id].type;
	}
}

void hca_trace_context(struct hca_context *context)
{
	if (!copies[0].model.name)
		copy_models();
	context->model = &copies[context->model->spec.model].model;
}
