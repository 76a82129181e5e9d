// SPDX-License-Identifier: MIT
/* A growing run of netlink messages. Once memory has run out, every call does nothing. */
#include "simulator/kernel/netlink/reply.h"

#include <stdlib.h>
#include <string.h>

enum {
	FULL_MESSAGE = 3072
};

void reply_append(struct reply *reply, const void *bytes, size_t length)
{
	const size_t end = reply->length + NLMSG_ALIGN(length);
	const uint32_t message_length = end - reply->message;

	if (end > reply->room && !reply->is_out_of_memory) {
		uint8_t *grown = realloc(reply->bytes, 2 * end);

		reply->is_out_of_memory = !grown;
		reply->bytes = grown ?: reply->bytes;
		reply->room = 2 * end;
	}
	if (reply->is_out_of_memory)
		return;
	memset(mempcpy(reply->bytes + reply->length, bytes, length), 0,
	       NLMSG_ALIGN(length) - length);
	memcpy(reply->bytes + reply->message, &message_length, sizeof(message_length));
	reply->length = end;
}

void reply_begin(struct reply *reply, uint16_t type, uint16_t flags, uint32_t sequence)
{
	const struct nlmsghdr header = { .nlmsg_type = type,
					 .nlmsg_flags = flags,
					 .nlmsg_seq = sequence,
					 .nlmsg_pid = reply->port_id };

	reply->message = reply->length;
	reply_append(reply, &header, sizeof(header));
}

void reply_attribute(struct reply *reply, uint16_t type, const void *value, size_t length)
{
	reply_append(reply, &(struct nlattr){ NLA_HDRLEN + length, type }, NLA_HDRLEN);
	reply_append(reply, value, length);
}

void reply_u8(struct reply *reply, uint16_t type, uint8_t value)
{
	reply_attribute(reply, type, &value, sizeof(value));
}

void reply_u32(struct reply *reply, uint16_t type, uint32_t value)
{
	reply_attribute(reply, type, &value, sizeof(value));
}

void reply_u64(struct reply *reply, uint16_t type, uint64_t value)
{
	reply_attribute(reply, type, &value, sizeof(value));
}

void reply_string(struct reply *reply, uint16_t type, const char *value)
{
	reply_attribute(reply, type, value, strlen(value) + 1);
}

size_t reply_begin_nest(struct reply *reply, uint16_t type)
{
	const size_t nest = reply->length;

	reply_attribute(reply, type, "", 0);
	return nest;
}

void reply_end_nest(struct reply *reply, size_t nest)
{
	const uint16_t length = reply->length - nest;

	if (!reply->is_out_of_memory)
		memcpy(reply->bytes + nest, &length, sizeof(length));
}

bool reply_is_full(const struct reply *reply)
{
	return reply->length - reply->message > FULL_MESSAGE;
}
