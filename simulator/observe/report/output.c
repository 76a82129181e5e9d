// SPDX-License-Identifier: MIT
/*
 * Formats findings. Each goes out in one write, so that those of several processes do not mix, and
 * no lock of the program's streams is needed.
 */
#include "simulator/observe/report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/observe/report/json.h"
#include "simulator/observe/report/stack.h"
#include "simulator/observe/report/standard_error.h"
#include "simulator/observe/report/suppressions.h"

static const char *const level_names[LEVEL_COUNT] = { "note", "warning", "error" };

static int run_here(int (*job)(void *argument), void *argument)
{
	return job(argument);
}

static void do_nothing(void)
{
}

static const struct diag_services plain_services = { run_here, do_nothing, do_nothing };
const struct diag_services *_Atomic output_services = &plain_services;

static void complain(const char *path, int error)
{
	char line[DIAG_MESSAGE_MAX];

	snprintf(line, sizeof(line), "softhca: cannot write a finding to %.300s: %s\n", path,
		 strerror(-error));
	standard_error_write(line);
}

struct addition {
	const char *path;
	int flags;
	const void *bytes;
	size_t length;
};

static int add_to_file(void *argument)
{
	const struct addition *addition = argument;
	const int fd = syscall(SYS_openat, AT_FDCWD, addition->path,
			       O_WRONLY | O_APPEND | O_CLOEXEC | addition->flags, 0666);
	long written;
	int error;

	if (fd < 0)
		return -errno;
	written = syscall(SYS_write, fd, addition->bytes, addition->length);
	error = written < 0 ? -errno : (size_t)written < addition->length ? -ENOSPC : 0;
	syscall(SYS_close, fd);
	return error;
}

/* The file is opened each time, so that the program has no descriptor of ours to close. */
static int append(const char *path, int flags, const void *bytes, size_t length)
{
	return output_services->run_apart(add_to_file,
					  &(struct addition){ path, flags, bytes, length });
}

/* Without --check a finding is one line, though suppressions may have needed its backtrace. */
static const struct frame *shown_frames(struct diag_origin origin)
{
	return diag_options.check ? stack_frames(origin.stack) : NULL;
}

/* A line about folded findings has no origin. */
static bool shows_entry(const struct finding *finding)
{
	return diag_options.check && finding->origin.label;
}

#define LINE_FORMAT "softhca: %s: %.32s[%d]: %s\n"
#define LINE_VALUES(finding) \
	diag_rule_name((finding)->rule), program_invocation_short_name, getpid(), (finding)->message

static void format_backtrace(FILE *stream, struct diag_origin origin)
{
	const char *label = origin.label;

	for (const struct frame *frame = shown_frames(origin); frame; frame = frame->caller) {
		fprintf(stream, "%12s %s\n", label, frame->text);
		label = "by";
	}
}

static void format_text(FILE *stream, const struct finding *finding)
{
	char entry[SUPPRESSION_ENTRY_MAX];

	fprintf(stream, LINE_FORMAT, LINE_VALUES(finding));
	format_backtrace(stream, finding->origin);
	format_backtrace(stream, finding->earlier);
	suppression_suggest(finding->rule, finding->origin.stack, entry);
	fprintf(stream, "to suppress: %s\n", entry);
}

static void format_json_backtrace(FILE *stream, const char *key, struct diag_origin origin)
{
	const char *separator = "";

	fprintf(stream, ",\"%s\":[", key);
	for (const struct frame *frame = shown_frames(origin); frame; frame = frame->caller) {
		fputs(separator, stream);
		json_put_string(stream, frame->text, strlen(frame->text));
		separator = ",";
	}
	fputc(']', stream);
}

static void format_json(FILE *stream, const struct finding *finding)
{
	char entry[SUPPRESSION_ENTRY_MAX];
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	fprintf(stream,
		"{\"rule\":\"%s\",\"level\":\"%s\",\"count\":%lu,\"time\":%lld.%06ld,\"host\":%u,"
		"\"pid\":%d,\"program\":",
		diag_rule_name(finding->rule), level_names[finding->level], finding->count,
		(long long)now.tv_sec, now.tv_nsec / 1000, diag_options.host, getpid());
	json_put_string(stream, program_invocation_short_name,
			strlen(program_invocation_short_name));
	fputs(",\"message\":", stream);
	json_put_string(stream, finding->message, strlen(finding->message));
	format_json_backtrace(stream, "backtrace", finding->origin);
	if (finding->earlier.label)
		format_json_backtrace(stream, "earlier_backtrace", finding->earlier);
	if (shows_entry(finding)) {
		suppression_suggest(finding->rule, finding->origin.stack, entry);
		fputs(",\"suppression\":", stream);
		json_put_string(stream, entry, strlen(entry));
	}
	fputs("}\n", stream);
}

/* Returns text to be freed, or NULL. */
static char *render(void (*format)(FILE *stream, const struct finding *finding),
		    const struct finding *finding)
{
	char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	if (stream) {
		format(stream, finding);
		fclose(stream);
	}
	return text;
}

/* A finding may be about a lack of memory, so the bare line needs none. */
static void print(const struct finding *finding)
{
	char line[DIAG_MESSAGE_MAX + 100];
	char *text = shows_entry(finding) ? render(format_text, finding) : NULL;

	if (!text)
		snprintf(line, sizeof(line), LINE_FORMAT, LINE_VALUES(finding));
	standard_error_write(text ?: line);
	free(text);
}

void output_finding(const struct finding *finding)
{
	if (!diag_options.quiet)
		print(finding);
	if (diag_options.report) {
		char *text = render(format_json, finding);
		const int error =
			text ? append(diag_options.report, O_CREAT, text, strlen(text)) : -ENOMEM;

		if (error)
			complain(diag_options.report, error);
		free(text);
	}
}

/* The file has gone if the run has ended before this process. */
void diag_tally(const char *path, enum diag_rule rule)
{
	const unsigned char number = rule;
	const int error = path ? append(path, 0, &number, 1) : 0;

	if (error && error != -ENOENT)
		complain(path, error);
}

static unsigned long total(const unsigned long counts[RULE_COUNT])
{
	unsigned long sum = 0;

	for (enum diag_rule rule = 0; rule < RULE_COUNT; rule++)
		sum += counts[rule];
	return sum;
}

/* " 3 errors (limit 1, protection 2)" */
static void format_counts(FILE *stream, const char *name, const char *plural,
			  const unsigned long counts[RULE_COUNT])
{
	const char *separator = " (";

	fprintf(stream, " %lu %s%s", total(counts), name, total(counts) == 1 ? "" : plural);
	for (enum diag_rule rule = 0; rule < RULE_COUNT; rule++) {
		if (counts[rule]) {
			fprintf(stream, "%s%s %lu", separator, diag_rule_name(rule), counts[rule]);
			separator = ", ";
		}
	}
	fputs(total(counts) ? ")" : "", stream);
}

void output_summary(unsigned long counts[LEVEL_COUNT][RULE_COUNT],
		    const unsigned long suppressed[RULE_COUNT])
{
	char line[2048] = "";
	FILE *stream;

	if (diag_options.quiet || !(total(counts[LEVEL_ERROR]) + total(counts[LEVEL_WARNING]) +
				    total(counts[LEVEL_NOTE]) + total(suppressed)))
		return;
	stream = fmemopen(line, sizeof(line) - 1, "w");
	if (!stream)
		return;
	fprintf(stream, "softhca: summary of %.32s[%d]:", program_invocation_short_name, getpid());
	for (int level = LEVEL_ERROR; level >= LEVEL_NOTE; level--) {
		format_counts(stream, level_names[level], "s", counts[level]);
		if (level != LEVEL_NOTE || total(suppressed))
			fputc(',', stream);
	}
	if (total(suppressed))
		format_counts(stream, "suppressed", "", suppressed);
	fputc('\n', stream);
	fclose(stream);
	standard_error_write(line);
}
