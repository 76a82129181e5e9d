// SPDX-License-Identifier: MIT
/* Starts the subject and its peer, keeps them in step, and prints their outcomes. */
#include "tests/linux/probe.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define USAGE                                                                                   \
	"usage: %s [-s SEED] [-a AREAS] [-u MS] [-l MS] [-e NAME=VALUE] ADDRESS PEER_ADDRESS\n" \
	"  -a      a pattern for the areas to try\n"                                            \
	"  -u, -l  how long to wait for what is unlikely, and for what is likely\n"             \
	"  -e      a variable for the peer's environment\n"

#define PEER_SOCKET_VARIABLE "PROBE_PEER_SOCKET"

struct probe probe;

static const struct area {
	const char *name;
	void (*try)(void);
	bool needs_peer;
} areas[] = {
	{ "transition", try_transitions, false },
	{ "attribute", try_attributes, false },
	{ "path", try_paths, false },
	{ "region", try_regions, false },
	{ "object", try_objects, false },
	{ "post", try_posting, true },
	{ "request", try_requests, false },
	{ "traffic", try_traffic, true },
	{ "window", try_windows, false },
	{ "event", try_events, false },
	{ "cm-state", try_cm_states, true },
	{ "cm-address", try_cm_addresses, false },
	{ "cm-exchange", try_cm_exchanges, true },
};

static const struct area *area = areas;
static unsigned int most_sleeps[] = { [UNLIKELY] = 2, [LIKELY] = 2000, [CERTAIN] = 10000 };
static int peer_socket;

static struct outcome {
	char text[500];
	char last_field[40];
} outcome;

void give_up(const char *what, const char *file, int line)
{
	fprintf(stderr, "%s:%d: the %s needs %s: %m\n", file, line,
		probe.is_subject ? "subject" : "peer", what);
	_exit(1);
}

uint32_t random_between(uint32_t least, uint32_t most)
{
	return least + (uint32_t)mrand48() % (most - least + 1);
}

void swap_with_peer(void *bytes, size_t size)
{
	NEED(send(peer_socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size);
	NEED(recv(peer_socket, bytes, size, 0) == (ssize_t)size);
}

void meet_peer(void)
{
	char token = 0;

	swap_with_peer(&token, sizeof(token));
}

bool sleep_on(enum odds odds, unsigned int *sleeps)
{
	/* Most answers are microseconds away, so the first sleeps are short and do not count. */
	enum {
		SHORT_SLEEPS = 3
	};

	if (*sleeps >= SHORT_SLEEPS + most_sleeps[odds])
		return false;
	usleep((*sleeps)++ < SHORT_SLEEPS ? 20 : 1000);
	return true;
}

void note(const char *field, const char *value)
{
	const size_t length = strlen(outcome.text), room = sizeof(outcome.text) - length;

	if (!strcmp(field, outcome.last_field))
		snprintf(outcome.text + length, room, ",%s", value);
	else
		snprintf(outcome.text + length, room, " %s%s=%s", probe.is_subject ? "" : "peer.",
			 field, value);
	snprintf(outcome.last_field, sizeof(outcome.last_field), "%s", field);
}

void note_number(const char *field, long value)
{
	char text[24];

	snprintf(text, sizeof(text), "%ld", value);
	note(field, text);
}

void note_flag(const char *field, bool value)
{
	note(field, value ? "yes" : "no");
}

bool note_errno(const char *field, int error)
{
	char text[40];

	snprintf(text, sizeof(text), "%s%s", error < 0 ? "-" : "",
		 error == -1 ? "1" : errno_name(abs(error)));
	note(field, error ? text : "ok");
	return !error;
}

bool note_status(const char *field, int status)
{
	note(field, status ? errno_name(errno) : "ok");
	errno = 0;
	return !status;
}

bool note_object(const char *field, const void *object)
{
	return note_status(field, !object);
}

static __attribute__((format(printf, 2, 0))) void
print_outcome(const char *peers, const char *format, va_list arguments)
{
	if (probe.is_subject) {
		printf("%s ", area->name);
		vprintf(format, arguments);
		printf(":%s%s\n", outcome.text, peers);
	}
	outcome = (struct outcome){ 0 };
	errno = 0;
}

void report(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_outcome("", format, arguments);
	va_end(arguments);
}

void report_both(const char *format, ...)
{
	struct outcome peers = outcome;
	va_list arguments;

	swap_with_peer(&peers, sizeof(peers));
	va_start(arguments, format);
	print_outcome(peers.text, format, arguments);
	va_end(arguments);
}

static struct ibv_ah_attr path_to(struct in_addr address)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = 64 };
	struct ibv_gid_entry entry;

	memset(&path.grh.dgid.raw[10], 0xff, 2);
	memcpy(&path.grh.dgid.raw[12], &probe.address.sin_addr, sizeof(address));
	while (ibv_query_gid_ex(probe.context, 1, path.grh.sgid_index, &entry, 0) ||
	       entry.gid_type != IBV_GID_TYPE_ROCE_V2 ||
	       memcmp(entry.gid.raw, path.grh.dgid.raw, sizeof(entry.gid.raw)) != 0)
		NEED(++path.grh.sgid_index);
	memcpy(&path.grh.dgid.raw[12], &address, sizeof(address));
	return path;
}

/* Through the CM, so that its ids share the context, and can use the same PD and CQs. */
static void open_device(void)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);

	NEED(contexts && contexts[0]);
	probe.context = contexts[0];
	rdma_free_devices(contexts);
	probe.is_iwarp = probe.context->device->transport_type == IBV_TRANSPORT_IWARP;
	probe.channel = rdma_create_event_channel();
	NEED(probe.channel && !fcntl(probe.channel->fd, F_SETFL, O_NONBLOCK));
	NEED(!fcntl(probe.context->async_fd, F_SETFL, O_NONBLOCK));
	NEED(!ibv_query_device(probe.context, &probe.device));
	NEED(!ibv_query_port(probe.context, 1, &probe.port));
	probe.pd = ibv_alloc_pd(probe.context);
	probe.other_pd = ibv_alloc_pd(probe.context);
	probe.buffer =
		mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	NEED(probe.pd && probe.other_pd && probe.buffer != MAP_FAILED);
	probe.mr = ibv_reg_mr(probe.pd, probe.buffer, BUFFER_SIZE, ALL_RIGHTS);
	NEED(probe.mr);
	if (!probe.is_iwarp) {
		probe.own_path = path_to(probe.address.sin_addr);
		probe.peer_path = path_to(probe.peer_address.sin_addr);
	}
}

static void start_peer(char **argv, char *variable)
{
	char number[16];
	int sockets[2];
	pid_t pid;

	NEED(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	pid = fork();
	NEED(pid >= 0);
	close(sockets[!pid ? 0 : 1]);
	peer_socket = sockets[0];
	if (pid)
		return;
	snprintf(number, sizeof(number), "%d", sockets[1]);
	NEED(!setenv(PEER_SOCKET_VARIABLE, number, 1) && (!variable || !putenv(variable)));
	NEED(!execv("/proc/self/exe", argv));
}

static struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	NEED(inet_pton(AF_INET, text, &address.sin_addr) == 1);
	return address;
}

int main(int argc, char **argv)
{
	const char *inherited = getenv(PEER_SOCKET_VARIABLE), *pattern = "*";
	char *variable = NULL;
	int option, status = 0;
	long seed = 1;

	while ((option = getopt(argc, argv, "s:a:u:l:e:")) != -1 && option != '?') {
		if (option == 's')
			seed = strtol(optarg, NULL, 0);
		else if (option == 'a')
			pattern = optarg;
		else if (option == 'e')
			variable = optarg;
		else
			most_sleeps[option == 'u' ? UNLIKELY : LIKELY] = strtoul(optarg, NULL, 0);
	}
	if (option == '?' || argc - optind != 2) {
		fprintf(stderr, USAGE, argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	probe.is_subject = !inherited;
	probe.address = parse_address(argv[optind + !probe.is_subject]);
	probe.peer_address = parse_address(argv[optind + probe.is_subject]);
	if (inherited)
		peer_socket = (int)strtol(inherited, NULL, 10);
	else
		start_peer(argv, variable);
	open_device();

	for (; area < areas + COUNT_OF(areas); area++) {
		meet_peer();
		srand48(seed);
		if (!fnmatch(pattern, area->name, 0) && (probe.is_subject || area->needs_peer))
			area->try();
		discard_events();
	}
	meet_peer();
	NEED(!probe.is_subject || wait(&status) > 0);
	return status != 0;
}
