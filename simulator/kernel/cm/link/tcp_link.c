// SPDX-License-Identifier: MIT
/*
 * Listens and connects on real TCP sockets, and exchanges MPA's request and reply. From then on the
 * socket is the transport's. The sockets are in an epoll set of their own, which is read only under
 * cm_mutex, so no event can outlive its socket.
 */
#include "simulator/kernel/cm/link/tcp_link.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/connection.h"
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
};

struct call {
	uint32_t number; /* a serial number above the handle */
	LIST_ENTRY(call) link;
	enum stage stage;
	int socket;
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

static struct handles calls;
static LIST_HEAD(, call) all_calls; /* unlike that table, it is whole at any moment of a fork() */
static int epoll_fd = -1;
static unsigned int silent;
static bool sweeping;
static struct timer sweeper = { .expired = sweep };

static const struct fabric_port *own_port(void)
{
	return host_wire_port(kernel_host());
}

static union endpoint peer_of(const struct call *call)
{
	return (union endpoint){ .ipv4 = call->flow.ends[TCP_THEIRS] };
}

#define PEER_TEXT(call) ENDPOINT_TEXT(((union endpoint[]){ peer_of(call) }))

static struct call *call_named(uint32_t number)
{
	struct call *call = handle_object(&calls, number & HANDLE_MASK);

	return call && call->number == number ? call : NULL;
}

static int open_epoll(void)
{
	static struct watch watch = { .ready = serve };

	if (epoll_fd >= 0)
		return 0;
	epoll_fd = descriptor_set_aside(epoll_create1(EPOLL_CLOEXEC));
	return epoll_fd < 0 ? -errno : watch_start(&watch, epoll_fd, EPOLLIN);
}

static void enter(struct call *call, enum stage stage)
{
	struct epoll_event event = { .events = stage == RESTING		   ? 0
					       : stage == CONNECTING	   ? EPOLLOUT
					       : stage == AWAITING_PROGRAM ? EPOLLRDHUP
									   : EPOLLIN,
				     .data.ptr = call };

	silent += (stage == AWAITING_REQUEST) - (call->stage == AWAITING_REQUEST);
	call->stage = stage;
	if (stage != REFUSED && epoll_ctl(epoll_fd, EPOLL_CTL_MOD, call->socket, &event))
		epoll_ctl(epoll_fd, EPOLL_CTL_ADD, call->socket, &event);
	if ((stage == RESTING || stage == REFUSED || stage == AWAITING_REQUEST) && !sweeping) {
		sweeping = true;
		timer_start(&sweeper, SWEEP_PERIOD);
	}
}

static struct call *call_create(uint32_t name, struct sockaddr_in address)
{
	static uint16_t serial;
	struct call *call = malloc(sizeof(*call));
	const int handle = call ? handle_add(&calls, call) : refuse_no_memory();

	if (handle < 0) {
		free(call);
		return NULL;
	}
	serial = serial % UINT16_MAX + 1;
	*call = (struct call){ .number = (uint32_t)serial << HANDLE_BITS | handle,
			       .socket = -1,
			       .name = name,
			       .flow.ends[TCP_OURS] = address };
	LIST_INSERT_HEAD(&all_calls, call, link);
	return call;
}

/* Another process may hold the socket for a moment after a fork(), and keep it in the set. */
static void close_socket(struct call *call)
{
	const int fd = call->socket;

	if (fd < 0)
		return;
	call->socket = -1;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

static void call_destroy(struct call *call)
{
	close_socket(call);
	silent -= call->stage == AWAITING_REQUEST;
	handle_remove(&calls, call->number & HANDLE_MASK);
	LIST_REMOVE(call, link);
	free(call);
	if (calls.used || epoll_fd < 0)
		return;
	watch_stop(epoll_fd);
	close(epoll_fd);
	epoll_fd = -1;
	timer_stop(&sweeper);
	sweeping = false;
}

/* The first bytes on a socket always fit. If it has failed, its next reader finds that out. */
static void transmit(struct call *call, const uint8_t *bytes, size_t length)
{
	send(call->socket, bytes, length, MSG_NOSIGNAL);
	if (capture_is_on())
		capture_tcp_data(&own_capture, &call->flow, TCP_OURS, bytes, length);
}

static void show_handshake(struct call *call, enum tcp_side caller)
{
	if (!capture_is_on())
		return;
	tcp_flow_measure(&call->flow, call->socket);
	capture_tcp_handshake(&own_capture, &call->flow, caller);
}

static void send_start(struct call *call)
{
	uint8_t frame[MPA_MAX_START];

	transmit(call, frame, mpa_start_encode(frame, &call->ours));
}

/* The id may destroy the call on hearing this. */
static void deliver(const struct call *call, struct cm_message *message)
{
	const bool has_data = message->type == MESSAGE_MPA_REQUEST ||
			      message->type == MESSAGE_MPA_REPLY || message->type == MESSAGE_REJ;

	if (has_data) {
		message->data_length = call->theirs.data_length;
		memcpy(message->data, call->theirs.data, message->data_length);
	}
	message->from = call->number;
	cm_receive(&(struct cm_peer){ .link = &tcp_link, .connection = call->number }, message);
}

/* A passive id is found by the call's number, since its name is not known here. */
static void fail(struct call *call, enum cm_message_type type)
{
	const uint32_t number = call->number;

	if (call->stage != AWAITING_REQUEST)
		deliver(call, &(struct cm_message){
				      .type = type,
				      .to = call->stage == AWAITING_PROGRAM ? 0 : call->name });
	call = call_named(number);
	if (call)
		call_destroy(call);
}

/* The active side */

static int dial(struct call *call)
{
	const int tos = call->type_of_service;
	const int fd = open_epoll() ?: tcp_bind(&call->flow.ends[TCP_OURS]);

	if (fd < 0)
		return fd;
	call->socket = fd;
	setsockopt(fd, IPPROTO_IP, IP_TOS, &tos, sizeof(tos));
	if (connect(fd, (const struct sockaddr *)&call->flow.ends[TCP_THEIRS],
		    sizeof(struct sockaddr_in)) &&
	    errno != EINPROGRESS)
		return -errno;
	enter(call, CONNECTING);
	return 0;
}

static int link_prepare(struct cm_id *id)
{
	int error = crc_load();
	struct call *call = error ? NULL : call_create(id->name, id->source.ipv4);

	if (!call)
		return error ?: -ENOMEM;
	call->flow.ends[TCP_THEIRS] = id->destination.ipv4;
	call->type_of_service = id->type_of_service;
	call->deadline = clock_now() + grace_period(GRACE_LISTEN);
	error = dial(call);
	if (!error) {
		id->peer.connection = call->number;
		return 0;
	}
	call_destroy(call);
	return diag_refuse(-error, RULE_CONNECTION,
			   "cannot open a TCP connection from %s to %s: %s; see `ss -tan`, `ip "
			   "route` and `ulimit -n`",
			   ENDPOINT_TEXT(&id->source), ENDPOINT_TEXT(&id->destination),
			   strerror(-error));
}

static void link_request(struct cm_peer *peer, const struct cm_message *message)
{
	struct call *call = call_named(peer->connection);

	if (!call)
		return;
	memcpy(call->data, message->data, message->data_length);
	call->ours = (struct mpa_start){ .revision = 2,
					 .enhanced = true,
					 .ird = message->offer.responder_resources,
					 .ord = message->offer.initiator_depth,
					 .data_length = message->data_length,
					 .data = call->data };
}

static void give_up(struct call *call, int error)
{
	if (error == ECONNREFUSED && capture_is_on())
		capture_tcp_refusal(&own_capture, &call->flow, TCP_OURS);
	diag_warn(RULE_CONNECTION, "cannot connect to %s: %s", PEER_TEXT(call),
		  error == ECONNREFUSED ? "nobody listens on that port; start the server first"
					: strerror(error));
	fail(call, error == ECONNREFUSED || error == ECONNRESET ? MESSAGE_RESET : MESSAGE_TIMEOUT);
}

static void connected(struct call *call)
{
	socklen_t size = sizeof(int);
	int error = 0;

	getsockopt(call->socket, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error == ECONNREFUSED && clock_now() < call->deadline) {
		close_socket(call);
		enter(call, REFUSED);
	} else if (error) {
		give_up(call, error);
	} else {
		show_handshake(call, TCP_OURS);
		send_start(call);
		enter(call, AWAITING_REPLY);
	}
}

static void dial_again(struct call *call)
{
	const int error = dial(call);

	if (error)
		give_up(call, -error);
}

/* A peer that knows only revision 1 closes the connection on any other, without a reply. */
static bool try_first_revision(struct call *call)
{
	if (call->stage != AWAITING_REPLY || call->length || call->ours.revision == 1)
		return false;
	close_socket(call);
	call->ours.revision = 1;
	call->ours.enhanced = false;
	return !dial(call);
}

static void take_reply(struct call *call)
{
	const uint32_t number = call->number;

	deliver(call, &(struct cm_message){ .type = call->theirs.rejects ? MESSAGE_REJ
									 : MESSAGE_MPA_REPLY,
					    .reason = REJECT_CONSUMER,
					    .to = call->name });
	call = call_named(number);
	if (call)
		call_destroy(call);
}

/* The passive side */

static int link_listen(struct cm_id *id)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(endpoint_port(&id->source)),
					     .sin_addr = own_port()->ipv4 };
	const int tos = id->type_of_service;
	struct call *call;
	int error;

	/* No other kind of id takes iWARP's connections. */
	if (id->port_space != RDMA_PS_TCP)
		return 0;
	error = crc_load();
	call = error ? NULL : call_create(id->name, address);
	if (!call)
		return error ?: -ENOMEM;
	call->socket = open_epoll() ?: tcp_bind(&address);
	error = call->socket < 0 ? call->socket : listen(call->socket, SOMAXCONN) ? -errno : 0;
	if (error) {
		call_destroy(call);
		diag_warn(RULE_CONNECTION,
			  "cannot listen on TCP port %u of %s, which iWARP needs: %s; choose "
			  "another port",
			  ntohs(address.sin_port), kernel_host()->wire.name, strerror(-error));
		return error;
	}
	setsockopt(call->socket, IPPROTO_IP, IP_TOS, &tos, sizeof(tos));
	enter(call, LISTENING);
	id->peer.connection = call->number;
	return 0;
}

static void accept_call(struct call *listener)
{
	struct sockaddr_in peer;
	const int fd = silent < MAX_SILENT ? tcp_accept(listener->socket, &peer) : -EBUSY;
	struct call *call =
		fd < 0 ? NULL : call_create(listener->name, listener->flow.ends[TCP_OURS]);

	if (fd == -EAGAIN || fd == -ECONNABORTED)
		return;
	if (!call) {
		if (fd >= 0)
			close(fd);
		else if (fd != -EBUSY)
			diag_warn(RULE_LIMIT,
				  "cannot accept an iWARP connection: %s; see `ulimit -n`",
				  strerror(-fd));
		enter(listener, RESTING);
		return;
	}
	call->socket = fd;
	call->flow.ends[TCP_THEIRS] = peer;
	call->deadline = clock_now() + REQUEST_PATIENCE;
	show_handshake(call, TCP_THEIRS);
	enter(call, AWAITING_REQUEST);
}

static void prepare_reply(struct call *call, const struct cm_message *message)
{
	call->ours = (struct mpa_start){ .is_reply = true,
					 .revision = call->theirs.revision,
					 .enhanced = call->theirs.enhanced,
					 .data_length = message->data_length,
					 .data = message->data };
}

static void reject(struct call *call, const struct cm_message *message)
{
	prepare_reply(call, message);
	call->ours.rejects = true;
	send_start(call);
	tcp_reset_on_close(call->socket, false);
	call_destroy(call);
}

static void take_request(struct call *call)
{
	enter(call, AWAITING_PROGRAM);
	deliver(call,
		&(struct cm_message){ .type = MESSAGE_MPA_REQUEST,
				      .to = call->name,
				      .request = { .source = peer_of(call),
						   .destination.ipv4 = call->flow.ends[TCP_OURS],
						   .destination_port = port_index(own_port()),
						   .port_space = RDMA_PS_TCP,
						   .qp_type = IBV_QPT_RC } });
}

/* Both */

static const char *check_start(const struct call *call)
{
	const struct mpa_start *theirs = &call->theirs;

	if (theirs->data_length > UINT8_MAX)
		return "it has more than the 255 bytes of private data that the RDMA CM can pass "
		       "on";
	if (theirs->rejects)
		return NULL;
	if (theirs->wants_markers)
		return "it asks for markers, which softhca does not send";
	if (theirs->is_reply && (theirs->revision > call->ours.revision || theirs->peer_to_peer))
		return "its reply has what the request did not offer";
	return NULL;
}

static void refuse_start(struct call *call, const char *cause, bool is_mpa)
{
	port_count(fabric_port(port_index(own_port())), PORT_RCV_ERRORS);
	diag_warn(RULE_CONNECTION, "the connection with %s is refused, because %s; check the peer",
		  PEER_TEXT(call), cause);
	if (is_mpa && call->stage == AWAITING_REQUEST)
		reject(call, &(struct cm_message){ 0 });
	else
		fail(call, MESSAGE_RESET);
}

/* Reads no further than the frame goes: what follows is the transport's. */
static void read_start(struct call *call)
{
	const char *cause = NULL;
	int missing;

	call->theirs.is_reply = call->stage == AWAITING_REPLY;
	while ((missing = mpa_start_decode(call->frame, call->length, &call->theirs, &cause)) > 0) {
		const ssize_t got = recv(call->socket, call->frame + call->length, missing, 0);

		if (got > 0) {
			call->length += got;
			continue;
		}
		if (got ? errno == EAGAIN : try_first_revision(call))
			return;
		if (call->stage == AWAITING_REPLY)
			diag_warn(RULE_CONNECTION,
				  "%s has ended the connection without an MPA reply; see what the "
				  "peer has logged",
				  PEER_TEXT(call));
		fail(call, MESSAGE_RESET);
		return;
	}
	if (capture_is_on())
		capture_tcp_data(&own_capture, &call->flow, TCP_THEIRS, call->frame, call->length);
	if (!missing)
		cause = check_start(call);
	if (cause)
		refuse_start(call, cause, !missing);
	else if (call->theirs.is_reply)
		take_reply(call);
	else
		take_request(call);
}

static void serve(struct watch *watch, uint32_t events)
{
	struct epoll_event event;

	(void)watch, (void)events;
	cm_lock();
	if (epoll_fd >= 0 && epoll_wait(epoll_fd, &event, 1, 0) == 1) {
		struct call *call = event.data.ptr;

		if (call->stage == LISTENING || call->stage == RESTING)
			accept_call(call);
		else if (call->stage == CONNECTING)
			connected(call);
		else if (call->stage == AWAITING_PROGRAM)
			fail(call, MESSAGE_RESET);
		else
			read_start(call);
	}
	cm_unlock();
}

static void sweep(struct timer *timer)
{
	const uint64_t now = clock_now();

	cm_lock();
	for (struct call *call = LIST_FIRST(&all_calls), *next; call; call = next) {
		next = LIST_NEXT(call, link);
		if (call->stage == RESTING)
			enter(call, LISTENING);
		else if (call->stage == REFUSED)
			dial_again(call);
		else if (call->stage == AWAITING_REQUEST && call->deadline <= now)
			refuse_start(call, "it has made no MPA request in 10 s", false);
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

static void send_acceptance(struct call *call, const struct cm_message *reply,
			    struct iwarp_connection *connection)
{
	if (call->theirs.peer_to_peer)
		connection->rtr = choose_rtr(call->theirs.rtr);
	if (connection->rtr == RTR_READ)
		connection->ird = MAX(connection->ird, 1);
	prepare_reply(call, reply);
	call->ours.peer_to_peer = connection->rtr;
	call->ours.rtr = connection->rtr;
	call->ours.ird = call->theirs.ord == MPA_ANY_DEPTH ? MPA_ANY_DEPTH : connection->ird;
	call->ours.ord = call->theirs.ird == MPA_ANY_DEPTH ? MPA_ANY_DEPTH : connection->ord;
	send_start(call);
}

static int refuse_depth(struct call *call)
{
	const struct ddp_segment terminate = terminate_segment(TERMINATE_SMALL_IRD, NULL);
	uint8_t fpdu[DDP_MAX_OVERHEAD];

	ddp_encode(fpdu, &terminate);
	transmit(call, fpdu, mpa_seal(fpdu));
	tcp_reset_on_close(call->socket, false);
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "%s wants %u reads under way, and was offered %u; raise this side's "
			   "responder_resources",
			   PEER_TEXT(call), call->theirs.ord, call->ours.ird);
}

int tcp_link_connect(const struct cm_id *id, const struct cm_message *reply,
		     struct iwarp_connection *connection)
{
	struct call *call = call_named(id->peer.connection);
	const struct mpa_start *theirs;
	int error;

	if (!call)
		return -ECONNRESET;
	theirs = &call->theirs;
	if (theirs->enhanced)
		connection->ord = MIN(connection->ord, theirs->ird);
	if (reply)
		send_acceptance(call, reply, connection);
	else if (theirs->enhanced && theirs->ord != MPA_ANY_DEPTH && theirs->ord > connection->ird)
		return refuse_depth(call);
	connection->socket = call->socket;
	connection->name = id->name;
	connection->flow = call->flow;
	error = iwarp_connect(connection);
	if (error)
		return error;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, call->socket, NULL);
	call->socket = -1;
	call_destroy(call);
	return 0;
}

/* Once the socket is the transport's, that resets it in iwarp_disconnect(). */
static void link_send(const struct cm_peer *peer, const struct cm_message *message)
{
	struct call *call = call_named(peer->connection);

	if (message->type == MESSAGE_CLOSE)
		iwarp_close(port_adapter(own_port()), message->offer.qpn);
	else if (call && message->type == MESSAGE_REJ && message->reason != REJECT_NO_LISTENER)
		reject(call, message);
	else if (call)
		call_destroy(call);
}

static void link_release(struct cm_id *id)
{
	struct call *own = call_named(id->peer.connection);

	/* A request whose id could not be made is still to be rejected. */
	if (own && own->stage != AWAITING_PROGRAM)
		call_destroy(own);
	if (id->state != CM_LISTENING)
		return;
	for (struct call *call = LIST_FIRST(&all_calls), *next; call; call = next) {
		next = LIST_NEXT(call, link);
		if (call->stage == AWAITING_REQUEST && call->name == id->name)
			call_destroy(call);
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
	const struct call *call;

	LIST_FOREACH(call, &all_calls, link) {
		if (call->socket >= 0)
			close(call->socket);
	}
	LIST_INIT(&all_calls);
	if (epoll_fd >= 0)
		close(epoll_fd);
	abandon(calls.objects);
	calls = (struct handles){ 0 };
	epoll_fd = -1;
	silent = 0;
	sweeping = false;
	sweeper = (struct timer){ .expired = sweep };
}
