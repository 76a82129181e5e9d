// SPDX-License-Identifier: MIT
/* Builds the messages that answer RDMA netlink's requests. */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed but for the port at first. Its owner frees the bytes. */
struct reply {
	uint32_t port_id; /* the socket's address */
	uint8_t *bytes;
	size_t length, room;
	size_t message; /* where the last one starts */
	bool is_out_of_memory;
};

/* Starts a message. All that follows goes into it. */
void reply_begin(struct reply *reply, uint16_t type, uint16_t flags, uint32_t sequence);
void reply_append(struct reply *reply, const void *bytes, size_t length);

void reply_attribute(struct reply *reply, uint16_t type, const void *value, size_t length);
void reply_u8(struct reply *reply, uint16_t type, uint8_t value);
void reply_u32(struct reply *reply, uint16_t type, uint32_t value);
void reply_u64(struct reply *reply, uint16_t type, uint64_t value);
void reply_string(struct reply *reply, uint16_t type, const char *value);

/* The second takes the result of the first. */
size_t reply_begin_nest(struct reply *reply, uint16_t type);
void reply_end_nest(struct reply *reply, size_t nest);

/* Whether one more entry might make the message longer than the page that readers allow for. */
bool reply_is_full(const struct reply *reply);
