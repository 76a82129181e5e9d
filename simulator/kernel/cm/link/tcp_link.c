// SPDX-License-Identifier: MIT
/*
 * Listens and connects on real TCP sockets, and exchanges MPA's request and reply. From then on the
 * socket is the transport's.
 */
#include "simulator/kernel/cm/link/tcp_link.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/link/tcp_cep.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/kernel.h"
#include "simulator/runtime/grace.h"
#include "simulator/wire/crc.h"
#include "simulator/wire/ddp.h"
#include "simulator/wire/tcp.h"

#define REQUEST_PATIENCE (10 * SECOND)

static const struct fabric_port *own_port(void)
{
	return host_wire_port(kernel_host());
}

static union endpoint peer_of(const struct cep *cep)
{
	return (union endpoint){ .ipv4 = cep->flow.ends[TCP_THEIRS] };
}

#define PEER_TEXT(cep) ENDPOINT_TEXT(((union endpoint[]){ peer_of(cep) }))

static void send_start(struct cep *cep)
{
	uint8_t frame[MPA_MAX_START];

	cep_transmit(cep, frame, mpa_start_encode(frame, &cep->ours));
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
	error = cep_open_socket(cep, false);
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

struct mpa_start mpa_start_of(const struct cm_message *message)
{
	const bool rejects = message->type == MESSAGE_REJ;

	return (struct mpa_start){ .is_reply = message->type != MESSAGE_MPA_REQUEST,
				   .rejects = rejects,
				   .revision = 2,
				   .enhanced = true,
				   .ird = rejects ? 0 : message->offer.responder_resources,
				   .ord = rejects ? 0 : message->offer.initiator_depth,
				   .data_length = message->data_length,
				   .data = message->data };
}

static void link_request(struct cm_peer *peer, const struct cm_message *message)
{
	struct cep *cep = cep_named(peer->connection);

	if (!cep)
		return;
	memcpy(cep->data, message->data, message->data_length);
	cep->ours = mpa_start_of(message);
	cep->ours.data = cep->data;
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
		cep_close_socket(cep);
		cep_enter(cep, REFUSED);
	} else if (error) {
		give_up(cep, error);
	} else {
		cep_show_handshake(cep, TCP_OURS);
		send_start(cep);
		cep_enter(cep, AWAITING_REPLY);
	}
}

static void connect_again(struct cep *cep)
{
	const int error = cep_open_socket(cep, false);

	if (error)
		give_up(cep, -error);
}

/* A peer that knows only revision 1 closes the connection on any other, without a reply. */
static bool try_first_revision(struct cep *cep)
{
	if (cep->stage != AWAITING_REPLY || cep->length || cep->ours.revision == 1)
		return false;
	cep_close_socket(cep);
	cep->ours.revision = 1;
	cep->ours.enhanced = false;
	return !cep_open_socket(cep, false);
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
	error = cep_open_socket(cep, true);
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

static void accept_cep(struct cep *listener)
{
	struct sockaddr_in peer;
	const int fd = cep_accept_socket(listener, &peer);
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
		cep_enter(listener, RESTING);
		return;
	}
	if (descriptor_adopt(&cep->socket, fd)) {
		cep_destroy(cep);
		return;
	}
	cep->flow.ends[TCP_THEIRS] = peer;
	cep->deadline = clock_now() + REQUEST_PATIENCE;
	cep_show_handshake(cep, TCP_THEIRS);
	cep_enter(cep, AWAITING_REQUEST);
}

static void prepare_reply(struct cep *cep, const struct cm_message *message)
{
	cep->ours = mpa_start_of(message);
	cep->ours.revision = cep->theirs.revision;
	cep->ours.enhanced = cep->theirs.enhanced;
}

static void reject(struct cep *cep, const struct cm_message *message)
{
	prepare_reply(cep, message);
	send_start(cep);
	cep_disable_reset(cep);
	cep_destroy(cep);
}

static void take_request(struct cep *cep)
{
	cep_enter(cep, AWAITING_PROGRAM);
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
		reject(cep, &(struct cm_message){ .type = MESSAGE_REJ });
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
		const ssize_t got = cep_receive(cep, missing);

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

void tcp_link_advance(struct cep *cep)
{
	if (cep->stage == LISTENING)
		accept_cep(cep);
	else if (cep->stage == CONNECTING)
		connected(cep);
	else if (cep->stage == AWAITING_PROGRAM)
		fail(cep, MESSAGE_RESET);
	else
		read_start(cep);
}

void tcp_link_tick(struct cep *cep, uint64_t now)
{
	if (cep->stage == REFUSED)
		connect_again(cep);
	else if (cep->stage == AWAITING_REQUEST && cep->deadline <= now)
		refuse_start(cep, "it has made no MPA request in 10 s", false);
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
	cep_transmit(cep, fpdu, mpa_seal(fpdu));
	cep_disable_reset(cep);
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "%s wants %u reads under way, and was offered %u; raise this side's "
			   "responder_resources",
			   PEER_TEXT(cep), cep->theirs.ord, cep->ours.ird);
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
	connection->socket = cep_duplicate_socket(cep);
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
	if (id->state == CM_LISTENING)
		ceps_destroy_silent(id->name);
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
