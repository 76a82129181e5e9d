// SPDX-License-Identifier: MIT
/*
 * iWARP connections. The CM names the QPs; the transport applies iWARP's rules from then on.
 * Each call concerns a QP of this process, and is made with no QP's lock held.
 */
#pragma once

#include "simulator/wire/capture.h"

struct iwarp_connection {
	const struct fabric_port *port;
	const struct fabric_port *peer_port;
	uint32_t qpn;
	uint32_t peer_qpn;
	uint8_t ord;
	uint8_t ird;
	bool active;
	struct tcp_flow flow;
	/* Only for a peer outside the fabric, which has no peer_port: */
	int socket;    /* past MPA's request and reply */
	uint32_t name; /* for stream_ended() */
	uint8_t rtr;   /* enum mpa_rtr: the message that has to come before any is sent, or 0 */
};

/*
 * Moves the QP to RTS. Gives -EINVAL, with a finding, unless it is an idle QP of that adapter.
 * Sends wait until the peer's QP has been connected too. The socket is the transport's, even on
 * failure.
 */
int iwarp_connect(const struct iwarp_connection *connection);

/* Whether iwarp_connect() would find the QP, and find it idle. */
bool iwarp_qp_is_idle(const struct fabric_adapter *adapter, uint32_t qpn);

struct cq_progress {
	uint32_t written, polled;
};

/* Of the QP's receive CQ. Both are 0 unless the QP is in RTS. */
struct cq_progress iwarp_receive_progress(const struct fabric_adapter *adapter, uint32_t qpn);

/* For a peer outside the fabric: closes this direction, after what has been posted. */
void iwarp_close(const struct fabric_adapter *adapter, uint32_t qpn);

/* The connection is over: the QP is flushed, and is idle after an orderly close, else in error. */
void iwarp_disconnect(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly);

/* What the CM hears, on the service thread. */
struct iwarp_listener {
	/*
	 * A connected QP has left RTS other than by iwarp_disconnect(). Moving it to SQD and a
	 * TERMINATE are orderly; a timeout, moving it to ERR or destroying it is not. The CM then
	 * ends the connection at both ends.
	 */
	void (*connection_ended)(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly);
	/* The peer has closed or reset a socket, or it has failed. */
	void (*stream_ended)(uint32_t name, bool orderly);
};

/* Comes before the first iwarp_connect(). */
void iwarp_listen(const struct iwarp_listener *cm);

/* The rest is for the transport itself. The first two run on the service thread. */
void iwarp_stream_ended(uint32_t name, bool orderly);
void iwarp_tell_cm(void);
void iwarp_finish(void);
