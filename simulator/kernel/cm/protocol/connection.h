// SPDX-License-Identifier: MIT
/* Listening and connecting, and the three protocols in which two ids talk. */
#pragma once

#include "simulator/kernel/cm/channel.h"
#include "simulator/runtime/service.h"

/* Linux tries an InfiniBand CM message 16 times, 2^20 * 4.096 microseconds apart. */
#define ANSWER_TIMEOUT (69 * SECOND)

/*
 * The program's parameters are in id->ours, and its private data in the message to be sent. A
 * protocol with nothing to do in may_connect, requested or disconnect leaves them NULL.
 */
struct cm_protocol {
	enum cm_message_type request_type;
	/* The most private data in a request, before the IP header's share, and in the answers */
	uint8_t request_data;
	uint8_t accept_data;
	uint8_t reject_data;
	/* The receiver gets all that a message can hold, padded with zeros. */
	bool pads;
	uint64_t request_timeout;

	/* Checks that the request may be sent. */
	int (*may_connect)(const struct cm_id *id);
	/* Fills in the CONNECT_REQUEST of a new id, or returns the reason to reject it with. */
	enum reject_reason (*requested)(struct cm_id *id, struct cm_event *event);
	int (*accept)(struct cm_id *id, struct cm_message *reply);
	int (*disconnect)(struct cm_id *id);
	/* The id is being destroyed. */
	void (*abandon)(struct cm_id *id);
	void (*receive)(struct cm_id *id, const struct cm_message *message);
};

extern const struct cm_protocol ib_protocol;
extern const struct cm_protocol sidr_protocol;
extern const struct cm_protocol mpa_protocol;

/* The commands */
int connection_listen(struct cm_id *id, uint32_t backlog);
int connection_connect(struct cm_id *id, const struct rdma_ucm_connect *command);
int connection_accept(struct cm_id *id, const struct rdma_ucm_accept *command);
int connection_reject(struct cm_id *id, const struct rdma_ucm_reject *command);
int connection_disconnect(struct cm_id *id);
int ib_establish(struct cm_id *id);
int ib_notify(struct cm_id *id, uint32_t event);

uint32_t datagram_qkey(const struct cm_id *id);

/* The members of the transport's struct iwarp_listener. */
void mpa_qp_ended(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly);
void mpa_stream_ended(uint32_t name, bool orderly);

/* In a capture of a local connection: the TCP sequence number after the offer's frame. */
uint32_t mpa_sequence_after(const struct qp_offer *offer);

/* For the protocols: these address the message, and add the id's offer. */
void peer_send(const struct cm_id *id, struct cm_message *message);
void peer_tell(const struct cm_id *id, enum cm_message_type type);

/* Asks the link whether the peer still lives. */
void peer_probe(const struct cm_id *id);

/* Sends a reject without data, and closes the id. */
void peer_reject(struct cm_id *id, enum reject_reason reason);

/* Gives the event the message's private data, as a message with room for capacity bytes does. */
void event_add_data(struct cm_event *event, const struct cm_id *id,
		    const struct cm_message *message, uint8_t capacity);

/* Says why a connection that was being made has failed: a REJ, GONE or TIMEOUT has come. */
void explain_failure(const struct cm_id *id, const struct cm_message *message);
