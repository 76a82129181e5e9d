// SPDX-License-Identifier: MIT
/* The common output of a scenario's ends: findings, and the stacks of ends that failed. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/internal.h"

#define FINDING "softhca: "

/* The linker's bounds of the program's own code. */
extern const char __executable_start[], etext[];

char *output_read(int fd)
{
	struct stat status;

	OK(fstat(fd, &status));
	char *text = MUST(calloc(1, status.st_size + 1));

	assert_int_equal(pread(fd, text, status.st_size, 0), status.st_size);
	return text;
}

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return *end ? end + 1 : end;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Whether the line is a finding, and if so of which rule. */
static bool parse_finding(const char *line, char rule[static 64])
{
	int length = 0;

	return starts_with(line, FINDING) &&
	       sscanf(line + strlen(FINDING), "%63[a-z0-9-]:%n", rule, &length) == 1 && length;
}

size_t count_findings(const char *rule, const char *text)
{
	char *output = output_read(STDERR_FILENO);
	size_t count = 0;
	char found[64];

	for (const char *line = output; *line; line = next_line(line))
		count += parse_finding(line, found) && (!rule || !strcmp(rule, found)) &&
			 (!text || memmem(line, next_line(line) - line, text, strlen(text)));
	free(output);
	return count;
}

void allow_finding(const char *rule)
{
	dprintf(STDERR_FILENO, "\n" NOTE_ALLOW "%s\n", rule ? rule : "*");
}

void expect_finding(const char *rule, const char *text)
{
	struct wait wait = { 0 };
	char what[256];

	allow_finding(rule);
	snprintf(what, sizeof(what), "a finding \"%s: ...%s...\"", rule ? rule : "RULE",
		 text ? text : "");
	while (!harness_native() && !count_findings(rule, text))
		keep_waiting(&wait, what);
}

const char *output_stray_finding(const char *output)
{
	char rule[64], note[128];

	if (strstr(output, NOTE_ALLOW "*\n"))
		return NULL;
	for (const char *line = output; *line; line = next_line(line)) {
		if (!parse_finding(line, rule))
			continue;
		snprintf(note, sizeof(note), NOTE_ALLOW "%s\n", rule);
		if (!strstr(output, note))
			return line;
	}
	return NULL;
}

/* The process is about to die, so calls that are unsafe in a handler risk only this note. */
// NOLINTBEGIN(bugprone-signal-handler)
static void note_stack(int signal_number)
{
	void *frames[32];
	int count = backtrace(frames, COUNT_OF(frames));
	char line[1024] = NOTE_STACK;
	size_t used = strlen(line);

	/* Frame 0 is this handler. A return address less one lies in the call. */
	for (int i = 1; i < count; i++) {
		uintptr_t offset = (uintptr_t)frames[i] - (uintptr_t)__executable_start - 1;

		if (offset < (uintptr_t)etext - (uintptr_t)__executable_start)
			used += snprintf(line + used, sizeof(line) - used, " %lx",
					 (unsigned long)offset);
	}
	dprintf(STDERR_FILENO, "\n%s\n", line);
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}
// NOLINTEND(bugprone-signal-handler)

void output_note_stack_on_abort(void)
{
	signal(SIGABRT, note_stack);
}

static void show_stack(const char *offsets, const char *program)
{
	char command[1200];

	OK(setenv("HARNESS_PROGRAM", program, 1));
	snprintf(command, sizeof(command),
		 "addr2line -fipse \"$HARNESS_PROGRAM\" %.*s | "
		 "grep -Ev '(harness_fail|live|run_process|run_threads|ends_run|main|_start) at' | "
		 "sed 's/ (discriminator.*//; s/^/  |    /' >&2",
		 (int)strspn(offsets, " 0123456789abcdef"), offsets);
	fprintf(stderr, "  | an end was at:\n");
	if (system(command))
		fprintf(stderr, "  |    (addr2line failed)\n");
}

void output_show(const char *output, const char *program)
{
	fflush(stdout);
	for (const char *line = output; *line; line = next_line(line)) {
		if (starts_with(line, NOTE_STACK " "))
			show_stack(line + strlen(NOTE_STACK), program);
		else if (*line != '\n' && !starts_with(line, NOTE_ALLOW))
			fprintf(stderr, "  | %.*s\n", (int)strcspn(line, "\n"), line);
	}
}
