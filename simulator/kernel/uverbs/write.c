// SPDX-License-Identifier: MIT
/* Unpacks a command from write(), and copies its response out. */
#include <sys/param.h>

#include "simulator/kernel/uverbs/dispatch.h"
#include "simulator/memory/user.h"

/* A command or a response in the program's memory: the core's part, and then the driver's. */
struct user_buffer {
	uint64_t address;
	size_t length, core_length;
};

static struct user_buffer buffer_at(uint64_t address, size_t length, size_t core_length)
{
	return (struct user_buffer){ address, length, MIN(length, core_length) };
}

static int unpack_plain(const struct command *command, const struct ib_uverbs_cmd_hdr *header,
			struct user_buffer *in, struct user_buffer *out)
{
	uint64_t response = 0;

	if (header->in_words * 4U != sizeof(*header) + in->length)
		return command_malformed(EINVAL, command->name,
					 "is not as long as its header says");
	if (command->out && in->length >= sizeof(response) &&
	    copy_from_user(&response, in->address, sizeof(response)))
		return command_malformed(EFAULT, command->name, "has a bad address");
	*in = buffer_at(in->address, in->length, command->in);
	*out = buffer_at(response, command->out ? header->out_words * 4U : 0, command->out);
	return 0;
}

static int unpack_extended(const struct command *command, const struct ib_uverbs_cmd_hdr *header,
			   struct user_buffer *in, struct user_buffer *out)
{
	struct ib_uverbs_ex_cmd_hdr more;

	if (in->length < sizeof(more) || copy_from_user(&more, in->address, sizeof(more)) ||
	    (header->in_words + more.provider_in_words) * 8U != in->length - sizeof(more))
		return command_malformed(EINVAL, command->name,
					 "is not as long as its header says");
	*in = buffer_at(in->address + sizeof(more), in->length - sizeof(more),
			header->in_words * 8U);
	*out = buffer_at(more.response, (header->out_words + more.provider_out_words) * 8U,
			 header->out_words * 8U);
	return 0;
}

static int run(struct uverbs_file *file, const struct command *command,
	       const struct user_buffer *in, const struct user_buffer *out)
{
	uint8_t request[2 * PART_MAX], response[2 * PART_MAX] = { 0 };
	struct command_parts parts = {
		.in = request,
		.in_length = in->core_length,
		.out = response,
		.out_length = out->core_length,
		.driver = { .in_length = in->length - in->core_length,
			    .out_length = out->length - out->core_length },
	};
	const int error = command_check_sizes(command, &parts);

	if (error)
		return error;
	parts.driver.in = request + in->core_length;
	parts.driver.out = response + out->core_length;
	/* Trying the response now means that no object is made whose handle would be lost. */
	if (copy_from_user(request, in->address, in->length) ||
	    copy_to_user(out->address, response, out->length))
		return command_malformed(EFAULT, command->name, "has a bad address");
	return command_dispatch(file, command, &parts)
		       ?: copy_to_user(out->address, response, out->length);
}

ssize_t uverbs_write(struct uverbs_file *file, uint64_t address, size_t length)
{
	struct ib_uverbs_cmd_hdr header;
	struct user_buffer in = { .address = address + sizeof(header),
				  .length = length - sizeof(header) };
	struct user_buffer out = { 0 };
	const struct command *command;
	int error;

	if (length < sizeof(header))
		return command_malformed(EINVAL, "a verb", "is shorter than a header");
	if (copy_from_user(&header, address, sizeof(header)))
		return command_malformed(EFAULT, "a verb", "has a bad address");
	command = command_find(header.command);
	if (!command)
		return -EOPNOTSUPP;
	if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		error = unpack_extended(command, &header, &in, &out);
	else
		error = unpack_plain(command, &header, &in, &out);
	if (!error)
		error = run(file, command, &in, &out);
	return error ? error : (ssize_t)length;
}
