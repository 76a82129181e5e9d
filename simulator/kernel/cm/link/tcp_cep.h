// SPDX-License-Identifier: MIT
/* The TCP link's connection endpoints and their sockets. cm_mutex is held. */
#pragma once

#include <sys/queue.h>

#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/wire/capture.h"
#include "simulator/wire/mpa.h"
#include "simulator/wire/tcp.h"

enum stage {
	LISTENING,
	RESTING, /* a listener that accepts nothing until the next sweep */
	CONNECTING,
	REFUSED, /* and without a socket until the next sweep */
	AWAITING_REPLY,
	AWAITING_REQUEST,
	AWAITING_PROGRAM,
	STAGES
};

/* A connection endpoint, as iWARP's drivers call it: a listener, or a connection being made. */
struct cep {
	uint32_t number; /* a serial number above the handle */
	LIST_ENTRY(cep) link;
	enum stage stage;
	struct descriptor socket;
	uint32_t name;	   /* of its id; on the passive side, of the listener's */
	uint64_t deadline; /* for their request, or for their listening */
	uint8_t type_of_service;
	struct tcp_flow flow;
	struct mpa_start ours, theirs;
	uint8_t data[UINT8_MAX]; /* of our request, which may have to be made again */
	uint16_t length;
	uint8_t frame[MPA_MAX_START]; /* as much of theirs as has come */
};

struct cep *cep_create(uint32_t name, struct sockaddr_in address);
struct cep *cep_named(uint32_t number);
void cep_enter(struct cep *cep, enum stage stage);
void cep_destroy(struct cep *cep);

/* Those of the listener's connections that have not made their request. */
void ceps_destroy_silent(uint32_t listener_name);

/* Makes the endpoint's socket, and has it listen or connect. */
int cep_open_socket(struct cep *cep, bool listens);

/* Returns a socket or -errno: -EBUSY while too many connections have made no request. */
int cep_accept_socket(struct cep *listener, struct sockaddr_in *peer);

int cep_duplicate_socket(struct cep *cep);
void cep_show_handshake(struct cep *cep, enum tcp_side caller);

/* The first bytes on a socket always fit. If it has failed, its next reader finds that out. */
void cep_transmit(struct cep *cep, const uint8_t *bytes, size_t length);

/* Returns a count or -errno. */
ssize_t cep_receive(struct cep *cep, size_t length);

/* What has been sent is to reach the peer, so the close must not be a reset. */
void cep_disable_reset(struct cep *cep);

/* Another process may hold the socket for a moment after a fork(), and keep it in the set. */
void cep_close_socket(struct cep *cep);

/* tcp_link.c: the event that the stage awaits has come, or a sweep. Either may destroy it. */
void tcp_link_advance(struct cep *cep);
void tcp_link_tick(struct cep *cep, uint64_t now);
