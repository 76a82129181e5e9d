// SPDX-License-Identifier: MIT
/* What the parts of the harness share with each other and not with tests. */
#pragma once

#include "tests/support/harness.h"

/* The runner starts an end as: PROGRAM --end SCENARIO LAYOUT INDEX. */
#define END_FLAG "--end"
#define EXIT_SKIPPED 77

/* Ends talk to the runner through lines in their common output. cmocka leaves a line open. */
#define NOTE_ALLOW "harness: allow "
#define NOTE_DYING "harness: dying "
#define NOTE_STACK "harness: stack "

/* A process finds its socket to end N at this descriptor plus N. */
#define FIRST_CHANNEL 100

struct owned {
	int (*destroy)(void *object);
	void *object;
	struct ibv_cq *cq; /* the object again, if it is one */
	struct owned *older;
};

struct end_state {
	int channel[MAX_ENDS]; /* -1: none, or its end is dead */
	struct owned *newest;
	struct ibv_async_event events[64]; /* read, and not yet expected */
	size_t event_count;
	trait_set advertised;
	bool leftovers_allowed;
};

const char *setting(const char *name, const char *fallback);
/* The value of HARNESS_name_index, or NULL. */
const char *end_setting(const char *name, unsigned index);
bool harness_native(void);
double harness_patience(void);
trait_set scenario_needs(const struct scenario *scenario);

/* Runs one end, or all of them as threads, and gives the exit status. */
int ends_run(const struct scenario *scenario, enum layout layout, unsigned index);
/* Trades an empty word with one peer. */
void end_meet(struct end *e, unsigned peer);
void objects_check_idle(struct end *e);
void objects_destroy(struct end *e);

/* The whole of a file that the ends print to. The caller frees it. */
char *output_read(int fd);
/* The first finding in the output whose rule no end allowed, or NULL. */
const char *output_stray_finding(const char *output);
/* Prints the output for a person, with stacks as source lines. */
void output_show(const char *output, const char *program);
/* Makes an abort of this process note its stack. */
void output_note_stack_on_abort(void);

void iwarp_connect(struct link *link);
void iwarp_close(struct iwarp_connection *connection);
