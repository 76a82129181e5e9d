// SPDX-License-Identifier: MIT
/* Keeps the endpoints' sockets in an epoll set of their own, which is read only under cm_mutex. */
#include "simulator/kernel/cm/link/tcp_cep.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/kernel.h"
#include "simulator/observe/report/memcheck.h"

#define SWEEP_PERIOD (20 * MILLISECOND)

enum {
	/* Accepted connections that have not made their request. Others wait in Linux's backlog. */
	MAX_SILENT = 256,
	HANDLE_BITS = 16,
	HANDLE_MASK = (1 << HANDLE_BITS) - 1,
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

struct cep *cep_named(uint32_t number)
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

void cep_enter(struct cep *cep, enum stage stage)
{
	silent += (stage == AWAITING_REQUEST) - (cep->stage == AWAITING_REQUEST);
	cep->stage = stage;
	arm(cep);
	if ((stage == RESTING || stage == REFUSED || stage == AWAITING_REQUEST) && !sweeping) {
		sweeping = true;
		timer_start(&sweeper, SWEEP_PERIOD);
	}
}

struct cep *cep_create(uint32_t name, struct sockaddr_in address)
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

void cep_close_socket(struct cep *cep)
{
	if (descriptor_is_open(&cep->socket))
		control_epoll(cep, EPOLL_CTL_DEL, NULL);
	descriptor_close(&cep->socket);
}

void cep_destroy(struct cep *cep)
{
	cep_close_socket(cep);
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

void cep_transmit(struct cep *cep, const uint8_t *bytes, size_t length)
{
	const int fd = descriptor_get(&cep->socket);

	if (fd < 0)
		return;
	send(fd, bytes, length, MSG_NOSIGNAL);
	descriptor_put(&cep->socket);
	if (capture_is_on())
		capture_tcp_data(&own_capture, &cep->flow, TCP_OURS, bytes, length);
}

void cep_show_handshake(struct cep *cep, enum tcp_side caller)
{
	const int fd = capture_is_on() ? descriptor_get(&cep->socket) : -1;

	if (fd < 0)
		return;
	tcp_flow_measure(&cep->flow, fd);
	descriptor_put(&cep->socket);
	capture_tcp_handshake(&own_capture, &cep->flow, caller);
}

ssize_t cep_receive(struct cep *cep, size_t length)
{
	const int fd = descriptor_get(&cep->socket);
	ssize_t got;

	if (fd < 0)
		return fd;
	got = recv(fd, cep->frame + cep->length, length, 0);
	descriptor_put(&cep->socket);
	return got < 0 ? -errno : got;
}

void cep_disable_reset(struct cep *cep)
{
	const int fd = descriptor_get(&cep->socket);

	if (fd < 0)
		return;
	tcp_reset_on_close(fd, false);
	descriptor_put(&cep->socket);
}

int cep_open_socket(struct cep *cep, bool listens)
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
		cep_enter(cep, listens ? LISTENING : CONNECTING);
	return error;
}

int cep_accept_socket(struct cep *listener, struct sockaddr_in *peer)
{
	const int fd = silent < MAX_SILENT ? descriptor_get(&listener->socket) : -EBUSY;
	int accepted;

	if (fd < 0)
		return fd;
	accepted = tcp_accept(fd, peer);
	descriptor_put(&listener->socket);
	return accepted;
}

int cep_duplicate_socket(struct cep *cep)
{
	const int fd = descriptor_get(&cep->socket);
	int copy;

	if (fd < 0)
		return fd;
	copy = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	descriptor_put(&cep->socket);
	return copy;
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

	tcp_link_advance(cep);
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
			cep_enter(cep, LISTENING);
		else
			tcp_link_tick(cep, now);
	}
	sweeping = silent;
	if (sweeping)
		timer_start(timer, SWEEP_PERIOD);
	cm_unlock();
}

void ceps_destroy_silent(uint32_t listener_name)
{
	for (struct cep *cep = LIST_FIRST(&all_ceps), *next; cep; cep = next) {
		next = LIST_NEXT(cep, link);
		if (cep->stage == AWAITING_REQUEST && cep->name == listener_name)
			cep_destroy(cep);
	}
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
