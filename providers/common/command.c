// SPDX-License-Identifier: MIT
// Sends a uverbs command inside an ioctl where the kernel allows it, and by write() otherwise.
#include "providers/common/command.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "providers/common/context.h"
#include "providers/common/memcheck.h"

enum {
	MAX_MESSAGE = 512,
	MAX_ATTRIBUTES = 5
};

/* The core and driver parts lie back to back in each direction, as write() needs them. */
struct message {
	uint32_t opcode;
	struct payload core;
	struct payload driver;
	_Alignas(uint64_t) uint8_t request[MAX_MESSAGE];
	_Alignas(uint64_t) uint8_t response[MAX_MESSAGE];
};

union invocation {
	struct ib_uverbs_ioctl_hdr header;
	uint8_t room[sizeof(struct ib_uverbs_ioctl_hdr) +
		     MAX_ATTRIBUTES * sizeof(struct ib_uverbs_attr)];
};

static void copy_part(void *to, const void *from, size_t size)
{
	if (size)
		memcpy(to, from, size);
}

static void add_attribute(union invocation *call, uint16_t id, uint64_t data, size_t size)
{
	if (size)
		call->header.attrs[call->header.num_attrs++] = (struct ib_uverbs_attr){
			.attr_id = id, .len = size, .flags = UVERBS_ATTR_F_MANDATORY, .data = data
		};
}

/* An input that fits the attribute's data field travels there instead of behind it. */
static void add_input(union invocation *call, uint16_t id, const void *input, size_t size)
{
	uint64_t data = 0;

	if (size > sizeof(data))
		data = (uintptr_t)input;
	else
		copy_part(&data, input, size);
	add_attribute(call, id, data, size);
}

static int send_by_ioctl(struct ibv_context *context, struct message *message)
{
	const struct payload *core = &message->core, *driver = &message->driver;
	union invocation call = { .room = { 0 } };

	add_attribute(&call, UVERBS_ATTR_WRITE_CMD, message->opcode, sizeof(uint64_t));
	add_input(&call, UVERBS_ATTR_CORE_IN, message->request, core->in_size);
	add_attribute(&call, UVERBS_ATTR_CORE_OUT, (uintptr_t)message->response, core->out_size);
	add_input(&call, UVERBS_ATTR_UHW_IN, message->request + core->in_size, driver->in_size);
	add_attribute(&call, UVERBS_ATTR_UHW_OUT, (uintptr_t)(message->response + core->out_size),
		      driver->out_size);

	call.header.object_id = UVERBS_OBJECT_DEVICE;
	call.header.method_id = UVERBS_METHOD_INVOKE_WRITE;
	call.header.driver_id = to_context(context)->driver_id;
	call.header.length =
		sizeof(call.header) + call.header.num_attrs * sizeof(struct ib_uverbs_attr);
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? -errno : 0;
}

static int send_by_write(struct ibv_context *context, struct message *message)
{
	const struct payload *core = &message->core, *driver = &message->driver;
	size_t body_size = core->in_size + driver->in_size;
	struct ib_uverbs_cmd_hdr header = { .command = message->opcode };
	struct ib_uverbs_ex_cmd_hdr extension = {
		.response = core->out_size ? (uintptr_t)message->response : 0,
		.provider_in_words = driver->in_size / 8,
		.provider_out_words = driver->out_size / 8,
	};
	_Alignas(uint64_t) uint8_t bytes[sizeof(header) + sizeof(extension) + MAX_MESSAGE];
	size_t size = sizeof(header);

	if (message->opcode & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		header.in_words = core->in_size / 8;
		header.out_words = core->out_size / 8;
		memcpy(bytes + size, &extension, sizeof(extension));
		size += sizeof(extension);
	} else {
		header.in_words = (size + body_size) / 4;
		header.out_words = (core->out_size + driver->out_size) / 4;
	}
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + size, message->request, body_size);
	return write(context->cmd_fd, bytes, size + body_size) < 0 ? -errno : 0;
}

/* A kernel that has the method refuses a query with no room for the answer in another way. */
bool command_probe_ioctl(struct ibv_context *context)
{
	struct message probe = { .opcode = IB_USER_VERBS_CMD_QUERY_DEVICE };
	int err = send_by_ioctl(context, &probe);

	return err != -ENOTTY && err != -EPROTONOSUPPORT;
}

int command_run(struct ibv_context *context, uint32_t opcode, struct payload core,
		struct payload driver)
{
	struct message message = { .opcode = opcode, .core = core, .driver = driver };
	uint64_t response = (uintptr_t)message.response;
	int err;

	if (core.in_size + driver.in_size > MAX_MESSAGE ||
	    core.out_size + driver.out_size > MAX_MESSAGE)
		return -EMSGSIZE;
	copy_part(message.request, core.in, core.in_size);
	copy_part(message.request + core.in_size, driver.in, driver.in_size);
	if (core.out_size && !(opcode & IB_USER_VERBS_CMD_FLAG_EXTENDED))
		memcpy(message.request, &response, sizeof(response));

	err = to_context(context)->has_ioctl ? send_by_ioctl(context, &message)
					     : send_by_write(context, &message);
	if (err)
		return err;

	memcheck_mark_defined(message.response, core.out_size + driver.out_size);
	copy_part(core.out, message.response, core.out_size);
	copy_part(driver.out, message.response + core.out_size, driver.out_size);
	return 0;
}
