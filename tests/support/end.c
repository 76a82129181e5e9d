// SPDX-License-Identifier: MIT
/* The life of an end, from opening the device to closing it, and its side channel. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/internal.h"

#define HOST_NETWORK 0x7f4d0000 /* 127.77.0.0 */

static ssize_t receive(const struct end *e, unsigned peer, void *bytes, size_t size)
{
	ssize_t got;

	do
		got = recv(e->state->channel[peer], bytes, size, MSG_TRUNC);
	while (got < 0 && errno == EINTR);
	return got;
}

/* The peer's own failure is the news, so give the runner time to see that first. */
__attribute__((noreturn)) static void lose_peer(const struct end *e, unsigned peer)
{
	sleep(1);
	harness_fail("end %u has lost end %u", e->index, peer);
}

static void tell(const struct end *e, unsigned peer, const void *bytes, size_t size)
{
	if (send(e->state->channel[peer], bytes, size, MSG_NOSIGNAL) < 0)
		lose_peer(e, peer);
}

static void hear(const struct end *e, unsigned peer, void *bytes, size_t size)
{
	ssize_t got = receive(e, peer, bytes, size);

	if (got <= 0)
		lose_peer(e, peer);
	if ((size_t)got != size)
		harness_fail("ends %u and %u are out of step", e->index, peer);
}

void end_swap(struct end *e, unsigned peer, const void *mine, void *theirs, size_t size)
{
	if (peer == e->index) {
		memmove(theirs, mine, size);
		return;
	}
	tell(e, peer, mine, size);
	hear(e, peer, theirs, size);
}

uint64_t end_swap_number(struct end *e, uint64_t mine)
{
	uint64_t theirs;

	end_swap(e, e->peer, &mine, &theirs, sizeof(mine));
	return theirs;
}

struct remote end_swap_region(struct end *e, const struct ibv_mr *mr)
{
	return (struct remote){ .addr = end_swap_number(e, (uintptr_t)mr->addr),
				.rkey = end_swap_number(e, mr->rkey) };
}

void end_meet(struct end *e, unsigned peer)
{
	uint16_t word = 0;

	end_swap(e, peer, &word, &word, sizeof(word));
}

void end_sync(struct end *e)
{
	char token = 0;

	if (!e->active) {
		if (e->state->channel[0] >= 0)
			end_swap(e, 0, &token, &token, sizeof(token));
		return;
	}
	for (unsigned i = 1; i < e->scenario->ends; i++)
		if (e->state->channel[i] >= 0)
			hear(e, i, &token, sizeof(token));
	for (unsigned i = 1; i < e->scenario->ends; i++)
		if (e->state->channel[i] >= 0)
			tell(e, i, &token, sizeof(token));
}

void end_die(struct end *e)
{
	dprintf(STDERR_FILENO, NOTE_DYING "%u\n", e->index);
	for (;;)
		kill(getpid(), SIGKILL);
}

void end_await_death(struct end *e, unsigned peer)
{
	char token;

	if (receive(e, peer, &token, sizeof(token)) > 0)
		harness_fail("end %u spoke instead of dying", peer);
	close(e->state->channel[peer]);
	e->state->channel[peer] = -1;
}

/* On RoCE, the last GID that holds an IPv4 address: Linux lists RoCE v2 after v1. */
static void choose_gid(struct end *e)
{
	if (has(e, TRAIT_IB_TRANSPORT) && !has(e, TRAIT_LIDS)) {
		for (int i = 0; i < e->port.gid_tbl_len && i < 8; i++) {
			struct in6_addr address;

			OK(ibv_query_gid(e->context, END_PORT, i, &e->gid));
			memcpy(&address, &e->gid, sizeof(address));
			if (IN6_IS_ADDR_V4MAPPED(&address))
				e->gid_index = i;
		}
	}
	OK(ibv_query_gid(e->context, END_PORT, e->gid_index, &e->gid));
}

static void open_device(struct end *e)
{
	struct ibv_device **devices = MUST(ibv_get_device_list(NULL));

	if (!devices[0])
		harness_fail("end %u has no RDMA device", e->index);
	e->context = MUST(ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	OK(fcntl(e->context->async_fd, F_SETFL, O_NONBLOCK));
	OK(ibv_query_device(e->context, &e->device));
	OK(ibv_query_port(e->context, END_PORT, &e->port));
	e->state->advertised = traits_advertised(e);
	choose_gid(e);
	e->pd = end_pd(e);
	e->buffer = end_memory(e, END_BUFFER_SIZE);
	e->mr = end_mr(e, e->pd, e->buffer, END_BUFFER_SIZE, ACCESS_ALL);
}

/* Gives its argument if the scenario ran, and NULL if it was skipped. */
static void *live(void *argument)
{
	struct end *e = argument;
	const struct scenario *scenario = e->scenario;

	if (!scenario->bare)
		open_device(e);
	bool applies = scenario->bare || has(e, scenario_needs(scenario));

	if (applies)
		scenario->body(e);
	else if (e->active)
		dprintf(STDERR_FILENO, "the device does not advertise what this needs\n");

	/* Twice, because destroying one side of a connection can flush the other. */
	end_sync(e);
	objects_check_idle(e);
	end_sync(e);
	objects_destroy(e);
	if (e->context)
		OK(ibv_close_device(e->context));
	return applies ? e : NULL;
}

static void init_end(struct end *e, const struct scenario *scenario, enum layout layout,
		     unsigned index)
{
	e->scenario = scenario;
	e->index = index;
	e->active = index == 0;
	e->peer = e->active && scenario->ends > 1;
	for (unsigned i = 0; i < MAX_ENDS; i++) {
		unsigned host = layout == LAYOUT_HOSTS ? i : 0;
		const char *address = end_setting("ADDRESS", host);

		e->state->channel[i] = -1;
		e->address[i].s_addr = htonl(HOST_NETWORK + host + 1);
		if (address && inet_pton(AF_INET, address, &e->address[i]) != 1)
			harness_fail("\"%s\" is not an IPv4 address", address);
	}
}

static bool run_threads(struct end *ends, unsigned count)
{
	pthread_t threads[MAX_ENDS];

	for (unsigned i = 1; i < count; i++) {
		int pair[2];

		OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
		ends[0].state->channel[i] = pair[0];
		ends[i].state->channel[0] = pair[1];
		OK(pthread_create(&threads[i], NULL, live, &ends[i]));
	}
	bool ran = live(&ends[0]);

	for (unsigned i = 1; i < count; i++)
		OK(pthread_join(threads[i], NULL));
	return ran;
}

static bool run_process(struct end *e)
{
	for (unsigned i = 0; i < e->scenario->ends; i++) {
		if (e->active == (i == 0))
			continue;
		e->state->channel[i] = FIRST_CHANNEL + i;
		OK(fcntl(e->state->channel[i], F_SETFD, FD_CLOEXEC));
	}
	return live(e);
}

int ends_run(const struct scenario *scenario, enum layout layout, unsigned index)
{
	static struct end_state states[MAX_ENDS];
	static struct end ends[MAX_ENDS];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setvbuf(stdout, NULL, _IOLBF, 0);
	output_note_stack_on_abort();
	for (unsigned i = 0; i < scenario->ends; i++) {
		ends[i].state = &states[i];
		init_end(&ends[i], scenario, layout, i);
	}
	bool ran = layout == LAYOUT_THREADS ? run_threads(ends, scenario->ends)
					    : run_process(&ends[index]);

	return ran ? EXIT_SUCCESS : EXIT_SKIPPED;
}
