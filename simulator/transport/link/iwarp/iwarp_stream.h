// SPDX-License-Identifier: MIT
/*
 * A stream: the TCP connection of an iWARP QP whose peer is outside the fabric, once MPA's request
 * and reply have passed. Whoever runs the QP sends, and the service thread receives. A stream
 * outlives its QP's connection, to deliver what has been completed, and then frees itself.
 */
#pragma once

#include "simulator/transport/packets/rdmap.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/iwarp.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/traffic.h"
#include "simulator/wire/ddp.h"

enum {
	STREAM_BUFFER = 256 << 10, /* in each direction */
	STREAM_MAX_READS = 8,
};

enum stream_phase {
	STREAM_OPEN,
	STREAM_CLOSING,	    /* a FIN follows what has been posted */
	STREAM_TERMINATING, /* a FIN follows the TERMINATE */
	STREAM_ABORTING,    /* a reset follows once the peer has what has been completed */
};

struct pending_read {
	struct rdmap_read read;		  /* what is left of it */
	uint32_t request;		  /* of one of ours: its number in the send queue */
	uint8_t headers[DDP_MAX_HEADERS]; /* of one of the peer's: for a TERMINATE to quote */
};

struct read_queue {
	struct pending_read entries[STREAM_MAX_READS];
	uint32_t first, count;
};

struct stream {
	struct descriptor socket;
	struct qp_entry *entry; /* the QP's, whose locks the stream keeps using once it has left */
	const struct cq_state *send_cq, *receive_cq; /* likewise, only to look at their locks */
	uint32_t name;
	struct fabric_port *port;
	struct qp *qp; /* NULL once it has left, with both of its locks held */
	struct watch watch;
	struct timer timer;
	LIST_ENTRY(stream) link;
	struct tcp_flow flow;

	/* Guarded by the send lock. */
	enum stream_phase phase;
	uint64_t deadline;  /* for ending, once the QP has left */
	bool is_full;	    /* so the service thread watches for room */
	bool is_broken;	    /* the socket has given an error */
	bool is_shut;	    /* our FIN has gone */
	bool peer_is_done;  /* nothing more can be read */
	bool answered_last; /* read responses and requests take turns */
	bool answering;	    /* in the middle of a read response */
	uint32_t handed; /* past the last request that the socket has taken, counted like sends_done
			  */
	uint32_t progress; /* bytes of the next request that have been encoded */
	uint32_t sends_out, reads_out;
	struct read_queue outbound_reads, inbound_reads;
	const uint8_t *response; /* the FPDU that is being placed, for a TERMINATE to quote */
	uint32_t out_start, out_end;
	uint8_t rtr; /* enum mpa_rtr, until it has come; only the service thread changes it */

	/* The service thread's own. */
	uint32_t sends_in, reads_in;
	uint32_t in_length;
	uint64_t empty_write_due; /* or 0 */
	bool is_paused;		  /* the socket is not watched, until a lock is free again */
	bool has_work;		  /* what has just been received lets more be sent or completed */

	/* Pages that a quiet connection never touches cost no memory. */
	uint8_t *in, *out;
};

/* All that a QP keeps of this link. It changes under both locks. */
struct iwarp_link_state {
	struct stream *stream;
};

static inline struct stream *stream_of(const struct qp *qp)
{
	return ((const struct iwarp_link_state *)qp->link_state)->stream;
}

/* Whether it still carries messages, rather than a TERMINATE or nothing. */
static inline bool stream_is_sound(const struct stream *stream)
{
	return stream->phase == STREAM_OPEN || stream->phase == STREAM_CLOSING;
}

static inline struct pending_read *oldest_read(struct read_queue *queue)
{
	return &queue->entries[queue->first % STREAM_MAX_READS];
}

static inline void add_read(struct read_queue *queue, const struct pending_read *read)
{
	queue->entries[(queue->first + queue->count++) % STREAM_MAX_READS] = *read;
}

static inline void remove_read(struct read_queue *queue)
{
	queue->first++;
	queue->count--;
}

/* iwarp_stream.c */

/* With both locks held. It takes the socket over, even on failure. Failures have been reported. */
int stream_open(struct qp *qp, const struct iwarp_connection *connection);
/* The next three need the send lock. */
/* Returns true once the socket has taken all that has been encoded. */
bool stream_flush(struct stream *stream);
/* Lets the service thread go on sending when there is room. */
void stream_watch_for_room(struct stream *stream);
void stream_shut(struct stream *stream);

/* iwarp_send.c: with the send lock held */

enum carry_result stream_carry(struct qp *qp, const struct outgoing *out, struct reply *reply);
/* Sends and completes all that can be. The caller flushes the QP if it has failed. */
void stream_transmit(struct qp *qp);
/* Sends an empty write, if requests have gone and none is on its way. */
void stream_send_empty_write(struct stream *stream);
/* Completes what can be, and ends the output with a TERMINATE. The caller fails the QP. */
void stream_terminate(struct stream *stream, enum terminate_cause cause, const uint8_t *offender);

/* iwarp_receive.c */

/*
 * On the service thread, with no QP's lock held: acts on each whole FPDU in the bytes, which are
 * untrusted. Returns how many it has used; the rest is the start of an FPDU.
 */
size_t stream_receive(struct stream *stream, const uint8_t *bytes, size_t length);

/* With the send lock held: reads part of what the peer has asked for, or fails the QP. */
bool stream_fetch(struct stream *stream, const struct pending_read *pending, uint8_t *bytes,
		  uint32_t length);
