// SPDX-License-Identifier: MIT
/*
 * Listens and connects on real TCP sockets, and exchanges MPA's request and reply. From then on the
 * socket is the transport's. The sockets are in an epoll set of their own, which is read only under
 * cm_mutex.
 */
#include "simulator/kernel/cm/link/tcp_link.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/kernel.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/grace.h"
#include "simulator/wire/crc.h"
#include "simulator/wire/ddp.h"
#include "simulator/wire/tcp.h"

#define REQUEST_PATIENCE (10 * SECOND)
#define SWEEP_PERIOD (20 * MILLISECOND)

enum {
	/* Accepted connections that have not made their request. Others wait in Linux's backlog. */
	MAX_SILENT = 256,
	HANDLE_BITS = 16,
	HANDLE_MASK = (1 << HANDLE_BITS) - 1,
};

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

static void serve(struct watch *watch, uint32_t events);
static void sweep(struct timer *timer);

static struct handles ceps;
static LIST_HEAD(, cep) all_ceps; /* unlike that table, it is whole at any moment of a fork() */
static struct descriptor epoll_set;
static struct watch epoll_watch = { .ready = serve };
static unsigned int silent;
static bool sweeping;
static struct timer sweeper = { .expired = sweep };

static const struct fabric_port *own_port(void)
{
	return host_wire_port(kernel_host());
}

static union endpoint peer_of(const struct cep *cep)
{
	return (union endpoint){ .ipv4 = cep->flow.ends[TCP_THEIRS] };
}

#define PEER_TEXT(cep) ENDPOINT_TEXT(((union endpoint[]){ peer_of(cep) }))

static struct cep *cep_named(uint32_t number)
{
	struct cep *cep = handle_object(&ceps, number & HANDLE_MASK);

	return cep && cep->number == number ? cep : NULL;
}

static int open_epoll(void)
{
	int error;

	if (descriptor_is_open(&epoll_set))
		return 0;
	error = descriptor_adopt(&epoll_set, epoll_create1(EPOLL_CLOEXEC))
			?: watch_descriptor(&epoll_watch, &epoll_set, EPOLLIN);
	if (error)
		descriptor_close(&epoll_set);
	return error;
}

static int control_epoll(struct cep *cep, int operation, struct epoll_event *event)
{
	const int epoll = descriptor_get(&epoll_set);
	const int fd = epoll < 0 ? epoll : descriptor_get(&cep->socket);
	const int result = fd < 0 ? fd : epoll_ctl(epoll, operation, fd, event);

	if (fd >= 0)
		descriptor_put(&cep->socket);
	if (epoll >= 0)
		descriptor_put(&epoll_set);
	return result;
}

/* What an event is about. It may outlive both the stage and the endpoint. */
static uint64_t event_tag(const struct cep *cep)
{
	return (uint64_t)cep->stage << 32 | cep->number;
}

/*
 * Asks for one event. The program's dup2() may renumber the socket, and so leave behind an entry
 * that can no longer be removed. That must not keep the set ready.
 */
static void arm(struct cep *cep)
{
	static const uint32_t awaited[STAGES] = {
		[LISTENING] = EPOLLIN,		 [CONNECTING] = EPOLLOUT,
		[AWAITING_REPLY] = EPOLLIN,	 [AWAITING_REQUEST] = EPOLLIN,
		[AWAITING_PROGRAM] = EPOLLRDHUP,
	};
	struct epoll_event event = { .events = awaited[cep->stage] | EPOLLONESHOT,
				     .data.u64 = event_tag(cep) };

	if (awaited[cep->stage] && control_epoll(cep, EPOLL_CTL_MOD, &event))
		control_epoll(cep, EPOLL_CTL_ADD, &event);
}

static void enter(struct cep *cep, enum stage stage)
{
	silent += (stage == AWAITING_REQUEST) - (cep->stage == AWAITING_REQUEST);
	cep->stage = stage;
	arm(cep);
	if ((stage == RESTING || stage == REFUSED || stage == AWAITING_REQUEST) && !sweeping) {
		sweeping = true;
		timer_start(&sweeper, SWEEP_PERIOD);
	}
}

static struct cep *cep_create(uint32_t name, struct sockaddr_in address)
{
	static uint16_t serial;
	struct cep *cep = malloc(sizeof(*cep));
	const int handle = cep ? handle_add(&ceps, cep) : refuse_no_memory();

	if (handle < 0) {
		free(cep);
		return NULL;
	}
	serial = serial % UINT16_MAX + 1;
	*cep = (struct cep){ .number = (uint32_t)serial << HANDLE_BITS | handle,
			     .name = name,
			     .flow.ends[TCP_OURS] = address };
	LIST_INSERT_HEAD(&all_ceps, cep, link);
	return cep;
}

/* Another process may hold the socket for a moment after a fork(), and keep it in the set. */
static void close_socket(struct cep *cep)
{
	if (descriptor_is_open(&cep->socket))
		control_epoll(cep, EPOLL_CTL_DEL, NULL);
	descriptor_close(&cep->socket);
}

static void cep_destroy(struct cep *cep)
{
	close_socket(cep);
	silent -= cep->stage == AWAITING_REQUEST;
	handle_remove(&ceps, cep->number & HANDLE_MASK);
	LIST_REMOVE(cep, link);
	free(cep);
	if (ceps.used || !descriptor_is_open(&epoll_set))
		return;
	watch_cancel(&epoll_watch);
	descriptor_close(&epoll_set);
	timer_stop(&sweeper);
	sweeping = false;
}

/* The first bytes on a socket always fit. If it has failed, its next reader finds that out. */
static void transmit(struct cep *cep, const uint8_t *bytes, size_t length)
{
	const int fd = descriptor_get(&cep->socket);

	if (fd < 0)
		return;
	send(fd, bytes, length, MSG_NOSIGNAL);
	descriptor_put(&cep->socket);
	if (capture_is_on())
		capture_tcp_data(&own_capture, &cep->flow, TCP_OURS, bytes, length);
}

static void show_handshake(struct cep *cep, enum tcp_side caller)
{
	const int fd = capture_is_on() ? descriptor_get(&cep->socket) : -1;

	if (fd < 0)
		return;
	tcp_flow_measure(&cep->flow, fd);
	descriptor_put(&cep->socket);
	capture_tcp_handshake(&own_capture, &cep->flow, caller);
}

/* Returns a count or -errno. */
static ssize_t receive_frame(struct cep *cep, size_t length)
{
	const int fd = descriptor_get(&cep->socket);
	ssize_t got;

	if (fd < 0)
		return fd;
	got = recv(fd, cep->frame + cep->length, length, 0);
	descriptor_put(&cep->socket);
	return got < 0 ? -errno : got;
}

/* What has been sent is to reach the peer, so the close must not be a reset. */
static void disable_reset(struct cep *cep)
{
	const int fd = descriptor_get(&cep->socket);

	if (fd < 0)
		return;
	tcp_reset_on_close(fd, false);
	descriptor_put(&cep->socket);
}

/* Makes the endpoint's socket, and has it listen or connect. */
static int open_socket(struct cep *cep, bool listens)
{
	const struct sockaddr_in *peer = &cep->flow.ends[TCP_THEIRS];
	const int tos = cep->type_of_service;
	const int fd = open_epoll() ?: tcp_bind(&cep->flow.ends[TCP_OURS]);
	int error;

	if (fd < 0)
		return fd;
	setsockopt(fd, IPPROTO_IP, IP_TOS, &tos, sizeof(tos));
	error = listens ? listen(fd, SOMAXCONN)
			: connect(fd, (const struct sockaddr *)peer, sizeof(*peer));
	if (error && errno != EINPROGRESS) {
		error = -errno;
		close(fd);
		return error;
	}
	error = descriptor_adopt(&cep->socket, fd);
	if (!error)
		enter(cep, listens ? LISTENING : CONNECTING);
	return error;
}

static void send_start(struct cep *cep)
{
	uint8_t frame[MPA_MAX_START];

	transmit(cep, frame, mpa_start_encode(frame, &cep->ours));
}

/* The id may destroy the endpoint on hearing this. */
static void deliver(const struct cep *cep, struct cm_message *message)
{
	const bool has_data = message->type == MESSAGE_MPA_REQUEST ||
			      message->type == MESSAGE_MPA_REPLY || message->type == MESSAGE_REJ;

	if (has_data) {
		message->data_length = cep->theirs.data_length;
		memcpy(message->data, cep->theirs.data, message->data_length);
	}
	message->from = cep->number;
	cm_receive(&(struct cm_peer){ .link = &tcp_link, .connection = cep->number }, message);
}

/* A passive id is found by the endpoint's number, since its name is not known here. */
static void fail(struct cep *cep, enum cm_message_type type)
{
	const uint32_t number = cep->number;

	if (cep->stage != AWAITING_REQUEST)
		deliver(cep, &(struct cm_message){
				     .type = type,
				     .to = cep->stage == AWAITING_PROGRAM ? 0 : cep->name });
	cep = cep_named(number);
	if (cep)
		cep_destroy(cep);
}

/* The active side */

static int link_prepare(struct cm_id *id)
{
	int error = crc_load();
	struct cep *cep = error ? NULL : cep_create(id->name, id->source.ipv4);

	if (!cep)
		return error ?: -ENOMEM;
	cep->flow.ends[TCP_THEIRS] = id->destination.ipv4;
	cep->type_of_service = id->type_of_service;
	cep->deadline = clock_now() + grace_period(GRACE_LISTEN);
	error = open_socket(cep, false);
	if (!error) {
		id->peer.connection = cep->number;
		return 0;
	}
	cep_destroy(cep);
	return diag_refuse(-error, RULE_CONNECTION,
			   "cannot open a TCP connection from %s to %s: %s; see `ss -tan`, `ip "
			   "route` and `ulimit -n`",
			   ENDPOINT_TEXT(&id->source), ENDPOINT_TEXT(&id->destination),
			   strerror(-error));
}

static void link_request(struct cm_peer *peer, const struct cm_message *message)
{
	struct cep *cep = cep_named(peer->connection);

	if (!cep)
		return;
	memcpy(cep->data, message->data, message->data_length);
	cep->ours = (struct mpa_start){ .revision = 2,
					.enhanced = true,
					.ird = message->offer.responder_resources,
					.ord = message->offer.initiator_depth,
					.data_length = message->data_length,
					.data = cep->data };
}

static void give_up(struct cep *cep, int error)
{
	if (error == ECONNREFUSED && capture_is_on())
		capture_tcp_refusal(&own_capture, &cep->flow, TCP_OURS);
	diag_warn(RULE_CONNECTION, "cannot connect to %s: %s", PEER_TEXT(cep),
		  error == ECONNREFUSED ? "nobody listens on that port; start the server first"
					: strerror(error));
	fail(cep, error == ECONNREFUSED || error == ECONNRESET ? MESSAGE_RESET : MESSAGE_TIMEOUT);
}

static void connected(struct cep *cep)
{
	const int fd = descriptor_get(&cep->socket);
	socklen_t size = sizeof(int);
	int error = EBADF;

	if (fd >= 0) {
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
		descriptor_put(&cep->socket);
	}
	if (error == ECONNREFUSED && clock_now() < cep->deadline) {
		close_socket(cep);
		enter(cep, REFUSED);
	} else if (error) {
		give_up(cep, error);
	} else {
		show_handshake(cep, TCP_OURS);
		send_start(cep);
		enter(cep, AWAITING_REPLY);
	}
}

static void connect_again(struct cep *cep)
{
	const int error = open_socket(cep, false);

	if (error)
		give_up(cep, -error);
}

/* A peer that knows only revision 1 closes the connection on any other, without a reply. */
static bool try_first_revision(struct cep *cep)
{
	if (cep->stage != AWAITING_REPLY || cep->length || cep->ours.revision == 1)
		return false;
	close_socket(cep);
	cep->ours.revision = 1;
	cep->ours.enhanced = false;
	return !open_socket(cep, false);
}

static void take_reply(struct cep *cep)
{
	const uint32_t number = cep->number;

	deliver(cep,
		&(struct cm_message){ .type = cep->theirs.rejects ? MESSAGE_REJ : MESSAGE_MPA_REPLY,
				      .reason = REJECT_CONSUMER,
				      .to = cep->name });
	cep = cep_named(number);
	if (cep)
		cep_destroy(cep);
}

/* The passive side */

static int link_listen(struct cm_id *id)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(endpoint_port(&id->source)),
					     .sin_addr = own_port()->ipv4 };
	struct cep *cep;
	int error;

	/* No other kind of id takes iWARP's connections. */
	if (id->port_space != RDMA_PS_TCP)
		return 0;
	error = crc_load();
	cep = error ? NULL : cep_create(id->name, address);
	if (!cep)
		return error ?: -ENOMEM;
	cep->type_of_service = id->type_of_service;
	error = open_socket(cep, true);
	if (error) {
		cep_destroy(cep);
		diag_warn(RULE_CONNECTION,
			  "cannot listen on TCP port %u of %s, which iWARP needs: %s; choose "
			  "another port",
			  ntohs(address.sin_port), kernel_host()->wire.name, strerror(-error));
		return error;
	}
	id->peer.connection = cep->number;
	return 0;
}

/* Returns a socket or -errno. */
static int accept_socket(struct cep *listener, struct sockaddr_in *peer)
{
	const int fd = descriptor_get(&listener->socket);
	int accepted;

	if (fd < 0)
		return fd;
	accepted = tcp_accept(fd, peer);
	descriptor_put(&listener->socket);
	return accepted;
}

static void accept_cep(struct cep *listener)
{
	struct sockaddr_in peer;
	const int fd = silent < MAX_SILENT ? accept_socket(listener, &peer) : -EBUSY;
	struct cep *cep = fd < 0 ? NULL : cep_create(listener->name, listener->flow.ends[TCP_OURS]);

	if (fd == -EAGAIN || fd == -ECONNABORTED)
		return;
	if (!cep) {
		if (fd >= 0)
			close(fd);
		else if (fd != -EBUSY)
			diag_warn(RULE_LIMIT,
				  "cannot accept an iWARP connection: %s; see `ulimit -n`",
				  strerror(-fd));
		enter(listener, RESTING);
		return;
	}
	if (descriptor_adopt(&cep->socket, fd)) {
		cep_destroy(cep);
		return;
	}
	cep->flow.ends[TCP_THEIRS] = peer;
	cep->deadline = clock_now() + REQUEST_PATIENCE;
	show_handshake(cep, TCP_THEIRS);
	enter(cep, AWAITING_REQUEST);
}

static void prepare_reply(struct cep *cep, const struct cm_message *message)
{
	cep->ours = (struct mpa_start){ .is_reply = true,
					.revision = cep->theirs.revision,
					.enhanced = cep->theirs.enhanced,
					.data_length = message->data_length,
					.data = message->data };
}

static void reject(struct cep *cep, const struct cm_message *message)
{
	prepare_reply(cep, message);
	cep->ours.rejects = true;
	send_start(cep);
	disable_reset(cep);
	cep_destroy(cep);
}

static void take_request(struct cep *cep)
{
	enter(cep, AWAITING_PROGRAM);
	deliver(cep,
		&(struct cm_message){ .type = MESSAGE_MPA_REQUEST,
				      .to = cep->name,
				      .request = { .source = peer_of(cep),
						   .destination.ipv4 = cep->flow.ends[TCP_OURS],
						   .destination_port = port_index(own_port()),
						   .port_space = RDMA_PS_TCP,
						   .qp_type = IBV_QPT_RC } });
}

/* Both */

static const char *check_start(const struct cep *cep)
{
	const struct mpa_start *theirs = &cep->theirs;

	if (theirs->data_length > UINT8_MAX)
		return "it has more than the 255 bytes of private data that the RDMA CM can pass "
		       "on";
	if (theirs->rejects)
		return NULL;
	if (theirs->wants_markers)
		return "it asks for markers, which softhca does not send";
	if (theirs->is_reply && (theirs->revision > cep->ours.revision || theirs->peer_to_peer))
		return "its reply has what the request did not offer";
	return NULL;
}

static void refuse_start(struct cep *cep, const char *cause, bool is_mpa)
{
	port_count(fabric_port(port_index(own_port())), PORT_RCV_ERRORS);
	diag_warn(RULE_CONNECTION, "the connection with %s is refused, because %s; check the peer",
		  PEER_TEXT(cep), cause);
	if (is_mpa && cep->stage == AWAITING_REQUEST)
		reject(cep, &(struct cm_message){ 0 });
	else
		fail(cep, MESSAGE_RESET);
}

/* Reads no further than the frame goes: what follows is the transport's. */
static void read_start(struct cep *cep)
{
	const char *cause = NULL;
	int missing;

	cep->theirs.is_reply = cep->stage == AWAITING_REPLY;
	while ((missing = mpa_start_decode(cep->frame, cep->length, &cep->theirs, &cause)) > 0) {
		const ssize_t got = receive_frame(cep, missing);

		if (got > 0) {
			cep->length += got;
			continue;
		}
		if (got ? got == -EAGAIN : try_first_revision(cep))
			return;
		if (cep->stage == AWAITING_REPLY)
			diag_warn(RULE_CONNECTION,
				  "%s has ended the connection without an MPA reply; see what the "
				  "peer has logged",
				  PEER_TEXT(cep));
		fail(cep, MESSAGE_RESET);
		return;
	}
	if (capture_is_on())
		capture_tcp_data(&own_capture, &cep->flow, TCP_THEIRS, cep->frame, cep->length);
	if (!missing)
		cause = check_start(cep);
	if (cause)
		refuse_start(cep, cause, !missing);
	else if (cep->theirs.is_reply)
		take_reply(cep);
	else
		take_request(cep);
}

/* The endpoint that has an event for its present stage, or NULL. */
static struct cep *next_ready(void)
{
	const int epoll = descriptor_get(&epoll_set);
	struct epoll_event event;
	struct cep *cep = NULL;

	if (epoll < 0)
		return NULL;
	if (epoll_wait(epoll, &event, 1, 0) == 1)
		cep = cep_named((uint32_t)event.data.u64);
	descriptor_put(&epoll_set);
	return cep && event_tag(cep) == event.data.u64 ? cep : NULL;
}

static void advance(struct cep *cep)
{
	const uint64_t tag = event_tag(cep);

	if (cep->stage == LISTENING)
		accept_cep(cep);
	else if (cep->stage == CONNECTING)
		connected(cep);
	else if (cep->stage == AWAITING_PROGRAM)
		fail(cep, MESSAGE_RESET);
	else
		read_start(cep);
	cep = cep_named((uint32_t)tag);
	if (cep && event_tag(cep) == tag)
		arm(cep);
}

static void serve(struct watch *watch, uint32_t events)
{
	struct cep *cep;

	(void)watch, (void)events;
	cm_lock();
	cep = next_ready();
	if (cep)
		advance(cep);
	cm_unlock();
}

static void sweep(struct timer *timer)
{
	const uint64_t now = clock_now();

	cm_lock();
	for (struct cep *cep = LIST_FIRST(&all_ceps), *next; cep; cep = next) {
		next = LIST_NEXT(cep, link);
		if (cep->stage == RESTING)
			enter(cep, LISTENING);
		else if (cep->stage == REFUSED)
			connect_again(cep);
		else if (cep->stage == AWAITING_REQUEST && cep->deadline <= now)
			refuse_start(cep, "it has made no MPA request in 10 s", false);
	}
	sweeping = silent;
	if (sweeping)
		timer_start(timer, SWEEP_PERIOD);
	cm_unlock();
}

static uint8_t choose_rtr(uint8_t offered)
{
	if (!offered || (offered & RTR_WRITE))
		return RTR_WRITE;
	return offered & RTR_READ ? RTR_READ : RTR_SEND;
}

static void send_acceptance(struct cep *cep, const struct cm_message *reply,
			    struct iwarp_connection *connection)
{
	if (cep->theirs.peer_to_peer)
		connection->rtr = choose_rtr(cep->theirs.rtr);
	if (connection->rtr == RTR_READ)
		connection->ird = MAX(connection->ird, 1);
	prepare_reply(cep, reply);
	cep->ours.peer_to_peer = connection->rtr;
	cep->ours.rtr = connection->rtr;
	cep->ours.ird = cep->theirs.ord == MPA_ANY_DEPTH ? MPA_ANY_DEPTH : connection->ird;
	cep->ours.ord = cep->theirs.ird == MPA_ANY_DEPTH ? MPA_ANY_DEPTH : connection->ord;
	send_start(cep);
}

static int refuse_depth(struct cep *cep)
{
	const struct ddp_segment terminate = terminate_segment(TERMINATE_SMALL_IRD, NULL);
	uint8_t fpdu[DDP_MAX_OVERHEAD];

	ddp_encode(fpdu, &terminate);
	transmit(cep, fpdu, mpa_seal(fpdu));
	disable_reset(cep);
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "%s wants %u reads under way, and was offered %u; raise this side's "
			   "responder_resources",
			   PEER_TEXT(cep), cep->theirs.ord, cep->ours.ird);
}

static int duplicate_socket(struct cep *cep)
{
	const int fd = descriptor_get(&cep->socket);
	int copy;

	if (fd < 0)
		return fd;
	copy = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	descriptor_put(&cep->socket);
	return copy;
}

int tcp_link_connect(const struct cm_id *id, const struct cm_message *reply,
		     struct iwarp_connection *connection)
{
	struct cep *cep = cep_named(id->peer.connection);
	const struct mpa_start *theirs;
	int error;

	if (!cep)
		return -ECONNRESET;
	theirs = &cep->theirs;
	if (theirs->enhanced)
		connection->ord = MIN(connection->ord, theirs->ird);
	if (reply)
		send_acceptance(cep, reply, connection);
	else if (theirs->enhanced && theirs->ord != MPA_ANY_DEPTH && theirs->ord > connection->ird)
		return refuse_depth(cep);
	connection->socket = duplicate_socket(cep);
	if (connection->socket < 0)
		return diag_refuse(EMFILE, RULE_LIMIT,
				   "no descriptor for an iWARP connection; see `ulimit -n`");
	connection->name = id->name;
	connection->flow = cep->flow;
	error = iwarp_connect(connection);
	if (!error)
		cep_destroy(cep);
	return error;
}

/* Once the socket is the transport's, that resets it in iwarp_disconnect(). */
static void link_send(const struct cm_peer *peer, const struct cm_message *message)
{
	struct cep *cep = cep_named(peer->connection);

	if (message->type == MESSAGE_CLOSE)
		iwarp_close(port_adapter(own_port()), message->offer.qpn);
	else if (cep && message->type == MESSAGE_REJ && message->reason != REJECT_NO_LISTENER)
		reject(cep, message);
	else if (cep)
		cep_destroy(cep);
}

static void link_release(struct cm_id *id)
{
	struct cep *own = cep_named(id->peer.connection);

	/* A request whose id could not be made is still to be rejected. */
	if (own && own->stage != AWAITING_PROGRAM)
		cep_destroy(own);
	if (id->state != CM_LISTENING)
		return;
	for (struct cep *cep = LIST_FIRST(&all_ceps), *next; cep; cep = next) {
		next = LIST_NEXT(cep, link);
		if (cep->stage == AWAITING_REQUEST && cep->name == id->name)
			cep_destroy(cep);
	}
}

const struct cm_link tcp_link = {
	.request = link_request,
	.send = link_send,
	.prepare = link_prepare,
	.listen = link_listen,
	.release = link_release,
};

bool tcp_link_can_use(uint16_t port)
{
	const struct fabric_port *wired = own_port();

	return !wired || wired->link != LINK_IWARP ||
	       tcp_port_is_free(&(struct sockaddr_in){
		       .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = wired->ipv4 });
}

/* The child must not keep its parent's ports open. As with the ids, it frees nothing. */
void tcp_link_after_fork(void)
{
	struct cep *cep;

	LIST_FOREACH(cep, &all_ceps, link)
		descriptor_close(&cep->socket);
	LIST_INIT(&all_ceps);
	descriptor_close(&epoll_set);
	epoll_watch = (struct watch){ .ready = serve };
	abandon(ceps.objects);
	ceps = (struct handles){ 0 };
	silent = 0;
	sweeping = false;
	sweeper = (struct timer){ .expired = sweep };
}
