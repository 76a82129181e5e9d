// SPDX-License-Identifier: MIT
/* What the MAD link's sending and receiving share: the exchanges. cm_mutex is held. */
#pragma once

#include <sys/queue.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/link/mad.h"
#include "simulator/kernel/cm/link/mad_link.h"
#include "simulator/kernel/kernel.h"

#define FIRST_REPEAT (100 * MILLISECOND)

struct exchange {
	LIST_ENTRY(exchange) link;
	LIST_ENTRY(exchange) bucket_link;
	uint32_t ours; /* communication ids; theirs is 0 until the peer has answered */
	uint32_t theirs;
	uint32_t name; /* of the id, or 0 until that has spoken */
	struct in_addr peer;
	bool passive;
	bool datagram;
	uint64_t transaction;
	__be64 service;
	uint32_t qpn;
	uint32_t peer_qpn;
	bool xrc_initiator;
	bool qp_is_shared; /* with an older connection of this process to the same peer */
	unsigned int stale_retries;
	uint64_t request_transaction;
	unsigned int sent; /* a bit for each type of message */
	unsigned int received;
	bool peer_is_gone;
	uint64_t made_at;
	uint64_t probed_at;
	uint64_t repeat_at; /* 0 unless the last message awaits an answer */
	uint64_t interval;
	uint64_t give_up_at;
	uint64_t forget_at; /* 0 while the id has more to say */
	uint8_t last[MAD_BYTES];
};

extern LIST_HEAD(exchange_list, exchange) mad_exchanges;

static inline unsigned int bit(enum cm_message_type type)
{
	return 1U << type;
}

static inline bool is_request(enum cm_message_type type)
{
	return type == MESSAGE_REQ || type == MESSAGE_SIDR_REQ;
}

static inline const struct fabric_port *own_port(void)
{
	return host_wire_port(kernel_host());
}

struct exchange *exchange_create(struct in_addr peer);
struct exchange *exchange_named(uint32_t communication_id);
uint64_t exchange_new_transaction(const struct exchange *exchange);
void exchange_transmit(struct exchange *exchange, const struct cm_message *message);
void exchange_forget(struct exchange *exchange);

/* A timer that was due in the past has gone with a service thread that stopped. */
void mad_want_sweep(uint64_t now, uint64_t delay);

void mad_receive_early_requests(uint64_t now);
