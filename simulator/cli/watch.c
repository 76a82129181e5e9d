// SPDX-License-Identifier: MIT
/* `softhca status --watch`: the status once a second, with what has moved in between. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/status.h"
#include "simulator/runtime/service.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* Rows of a list are the same thing if they agree in the keys. */
static const struct {
	const char *list;
	const char *keys[4];
	const char *counters[5];
} rated[] = {
	{ "ports",
	  { "host", "device", "port" },
	  { "sent_bytes", "sent_packets", "received_bytes", "received_packets" } },
	{ "qps", { "pid", "device", "qpn" }, { "sends_done", "receives_done" } },
};

static const struct status_table tables[] = {
	{ "ports",
	  "Ports",
	  { "host", "device", "port", "state", "sent_bytes_per_second", "sent_packets_per_second",
	    "received_bytes_per_second", "received_packets_per_second", "retransmissions" } },
	{ "qps",
	  "Queue pairs",
	  { "pid", "qpn", "type", "state", "sends_done_per_second", "sends_waiting", "send_depth",
	    "receives_done_per_second", "receives_waiting", "receive_depth" } },
	{ "cqs", "Completion queues", { "pid", "cq", "pending", "capacity", "armed" } },
	{ "faults", "Faults", { "host", "fault", "state", "fired", "seed" } },
};

/* A child looks, so that watching keeps no fabric alive, and follows one that starts anew. */
static json_t *sample(const char *fabric_name)
{
	json_t *status;
	FILE *answer;
	int ends[2];
	pid_t child;

	if (pipe(ends) || (child = fork()) < 0) {
		complain("cannot start a process: %s", strerror(errno));
		return NULL;
	}
	if (!child) {
		close(ends[0]);
		answer = fdopen(ends[1], "w");
		status = status_gather(fabric_name);
		_exit(!answer || !status || json_dumpf(status, answer, 0) || fclose(answer));
	}
	close(ends[1]);
	answer = fdopen(ends[0], "r");
	status = answer ? json_loadf(answer, 0, NULL) : NULL;
	if (answer)
		fclose(answer);
	waitpid(child, NULL, 0);
	return status;
}

static char *identify(const json_t *row, const char *const *keys)
{
	json_t *values = json_array();
	char *text;

	for (; *keys; keys++)
		json_array_append(values, json_object_get(row, *keys));
	text = json_dumps(values, JSON_COMPACT);
	json_decref(values);
	return text;
}

static void add_rate(json_t *row, const json_t *earlier, const char *counter, double seconds)
{
	const json_int_t moved = json_integer_value(json_object_get(row, counter)) -
				 json_integer_value(json_object_get(earlier, counter));
	char *key = format_text("%s" RATE_SUFFIX, counter);

	/* A counter goes back when its QP is reset, or its fabric starts anew. */
	json_object_set_new(row, key,
			    earlier && moved >= 0 ? json_integer((double)moved / seconds)
						  : json_null());
	free(key);
}

static void add_rates(json_t *status, const json_t *before, double seconds)
{
	for (size_t i = 0; i < ARRAY_SIZE(rated); i++) {
		const json_t *old_rows = json_object_get(before, rated[i].list);
		const json_t *rows = json_object_get(status, rated[i].list);
		json_t *earlier = json_object();

		for (size_t n = 0; n < json_array_size(old_rows); n++) {
			char *name = identify(json_array_get(old_rows, n), rated[i].keys);

			json_object_set(earlier, name, json_array_get(old_rows, n));
			free(name);
		}
		for (size_t n = 0; n < json_array_size(rows); n++) {
			char *name = identify(json_array_get(rows, n), rated[i].keys);

			for (const char *const *counter = rated[i].counters; *counter; counter++)
				add_rate(json_array_get(rows, n), json_object_get(earlier, name),
					 *counter, seconds);
			free(name);
		}
		json_decref(earlier);
	}
}

static void show(const json_t *status, bool as_json)
{
	if (as_json) {
		json_dumpf(status, stdout, JSON_COMPACT);
	} else {
		if (isatty(STDOUT_FILENO))
			fputs(CLEAR_SCREEN, stdout);
		status_print(status, tables, ARRAY_SIZE(tables));
	}
	putchar('\n');
}

int status_watch(const char *fabric_name, bool as_json)
{
	json_t *before = NULL, *status;
	uint64_t then = 0;

	while (!fflush(stdout) && (!before || !sleep(1)) && (status = sample(fabric_name))) {
		const uint64_t now = clock_now();

		add_rates(status, before, (double)(now - then) / SECOND);
		show(status, as_json);
		json_decref(before);
		before = status;
		then = now;
	}
	json_decref(before);
	return EXIT_FAILURE;
}
