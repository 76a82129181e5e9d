// SPDX-License-Identifier: MIT
/* Reads suppression files, matches findings against their entries, and suggests new ones. */
#include "simulator/observe/report/suppressions.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "simulator/observe/report/output.h"
#include "simulator/observe/report/stack.h"

#define DEFAULT_FILE "default.supp"
#define BLANKS " \t\r\n\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SHAPE "write RULE, then function, library or program, then a name"

enum {
	LONGEST_LINE = 4096
};

enum scope {
	SCOPE_FUNCTION,
	SCOPE_LIBRARY,
	SCOPE_PROGRAM,
	SCOPES
};

static const char *const scope_names[SCOPES] = { "function", "library", "program" };

struct entry {
	struct entry *next;
	enum scope scope;
	char pattern[]; /* for fnmatch() */
};

/* Written before there are findings, so they need no lock. */
static struct entry *entries[RULE_COUNT];
static bool need_stacks;

bool suppression_list_add(char list[static SUPPRESSION_LIST_MAX], const char *path)
{
	size_t used = strlen(list);

	if (used + 2 * strlen(path) + 2 > SUPPRESSION_LIST_MAX)
		return false;
	if (used)
		list[used++] = ':';
	for (; *path; path++) {
		if (*path == ':' || *path == '\\')
			list[used++] = '\\';
		list[used++] = *path;
	}
	list[used] = '\0';
	return true;
}

bool suppression_list_take(const char **list, char path[static PATH_MAX])
{
	const char *text = *list;
	size_t used = 0;

	for (; *text && *text != ':' && used < PATH_MAX - 1; text++) {
		if (text[0] == '\\' && (text[1] == ':' || text[1] == '\\'))
			text++;
		path[used++] = *text;
	}
	path[used] = '\0';
	*list = text + (*text == ':');
	return !*text || *text == ':';
}

struct reader {
	const char *path;
	bool is_default;
	unsigned int line; /* 0 while the whole file is at fault */
	char *error;
};

static __attribute__((format(printf, 2, 3))) int refuse(const struct reader *reader,
							const char *format, ...)
{
	const int used =
		snprintf(reader->error, DIAG_MESSAGE_MAX,
			 reader->line ? "%.500s:%u: " : "%.500s: ", reader->path, reader->line);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reader->error + used, DIAG_MESSAGE_MAX - used, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

/* Returns NULL at the end of the line, or at a comment. */
static char *next_word(char **rest)
{
	char *word = strtok_r(*rest, BLANKS, rest);

	return word && word[0] != '#' ? word : NULL;
}

/* Whether the rule's findings have the backtrace of the call that drew them, and never a sample. */
static bool is_about_a_call(enum diag_rule rule)
{
	switch (rule) {
	case RULE_BAD_COMMAND:
	case RULE_BAD_QP_ATTR:
	case RULE_HIDDEN_FROM_CHILD:
	case RULE_IN_USE:
	case RULE_LEAK:
	case RULE_LOCKED_MEMORY:
	case RULE_PRIVILEGE:
	case RULE_RQ_OVERFLOW:
	case RULE_SQ_OVERFLOW:
	case RULE_UNPINNABLE:
	case RULE_USE_AFTER_DESTROY:
		return true;
	default:
		return false;
	}
}

/* A C++ name may have several words. Brackets are part of names, so only * and ? are wild. */
static int add_entry(const struct reader *reader, enum diag_rule rule, enum scope scope, char *rest)
{
	struct entry *entry = calloc(1, sizeof(*entry) + 2 * strlen(rest) + 1);
	size_t used = 0;

	if (!entry)
		return refuse(reader, "%s", strerror(ENOMEM));
	for (const char *word; (word = next_word(&rest));) {
		if (used)
			entry->pattern[used++] = ' ';
		for (; *word; word++) {
			if (*word == '[' || *word == '\\')
				entry->pattern[used++] = '\\';
			entry->pattern[used++] = *word;
		}
	}
	if (!used) {
		free(entry);
		return refuse(reader, "the %s has no name; " SHAPE, scope_names[scope]);
	}
	entry->scope = scope;
	entry->next = entries[rule];
	entries[rule] = entry;
	need_stacks |= scope != SCOPE_PROGRAM;
	/* A gate must not depend on which posts were sampled. */
	if (scope != SCOPE_PROGRAM && !reader->is_default && !is_about_a_call(rule))
		stacks_stop_sampling();
	return 0;
}

static int parse_line(const struct reader *reader, char *rest)
{
	const char *word = next_word(&rest);
	enum diag_rule rule;

	if (!word)
		return 0;
	rule = diag_rule_by_name(word);
	if (rule == RULE_COUNT)
		return refuse(reader,
			      "\"%.80s\" is not a rule; use the word that follows \"softhca:\" in "
			      "the finding",
			      word);
	word = next_word(&rest);
	if (!word)
		return refuse(reader, "the rule stands alone; " SHAPE ", or use --ignore");
	for (enum scope scope = 0; scope < SCOPES; scope++) {
		if (!strcmp(word, scope_names[scope]))
			return add_entry(reader, rule, scope, rest);
	}
	return refuse(reader, "\"%.80s\" cannot follow the rule; " SHAPE, word);
}

static int parse_file(struct reader *reader, FILE *file)
{
	char line[LONGEST_LINE + 1];
	size_t used = 0;
	int byte, previous = 0;

	reader->line = 1;
	do {
		byte = getc(file);
		if (byte == EOF && ferror(file))
			return refuse(reader, "%s", strerror(errno));
		if (!byte || byte == 0xff)
			return refuse(reader, "this is not plain text; save the file as UTF-8");
		if (byte == EOF || byte == '\r' || (byte == '\n' && previous != '\r')) {
			const size_t mark = strlen(BYTE_ORDER_MARK);

			line[used] = '\0';
			if (parse_line(reader,
				       strncmp(line, BYTE_ORDER_MARK, mark) ? line : line + mark))
				return -EINVAL;
			reader->line++;
			used = 0;
		} else if (used && previous == 0xc2 && byte == 0xa0) {
			/* A no-break space, as in an entry that was copied from a job's web page.
			 */
			line[used - 1] = ' ';
		} else if (used == LONGEST_LINE) {
			return refuse(reader, "the line has over %d bytes; shorten it with *",
				      LONGEST_LINE);
		} else if (byte != '\n') {
			line[used++] = (char)byte;
		}
		previous = byte;
	} while (byte != EOF);
	return 0;
}

static int read_file(void *argument)
{
	struct reader *reader = argument;
	struct stat status;
	FILE *file;
	int error;

	if (stat(reader->path, &status))
		return reader->is_default ? 0 : refuse(reader, "%s", strerror(errno));
	if (S_ISFIFO(status.st_mode))
		return refuse(reader, "a pipe will not do, since each process reads the "
				      "suppressions; put them in a file");
	if (S_ISDIR(status.st_mode))
		return refuse(reader, "%s", strerror(EISDIR));
	file = fopen(reader->path, "re");
	if (!file)
		return refuse(reader, "%s", strerror(errno));
	error = parse_file(reader, file);
	fclose(file);
	return error;
}

int suppressions_load(const char *list, char error[static DIAG_MESSAGE_MAX])
{
	char path[PATH_MAX];
	int result = 0;

	while (!result && *list && suppression_list_take(&list, path))
		result = output_services->run_apart(
			read_file, &(struct reader){ .path = path, .error = error });
	return result;
}

int suppressions_load_default(char error[static DIAG_MESSAGE_MAX])
{
	char path[PATH_MAX];
	Dl_info own;
	const char *slash = dladdr(entries, &own) ? strrchr(own.dli_fname, '/') : NULL;

	if (!slash)
		return 0;
	snprintf(path, sizeof(path), "%.*s/" DEFAULT_FILE, (int)(slash - own.dli_fname),
		 own.dli_fname);
	return output_services->run_apart(
		read_file, &(struct reader){ .path = path, .is_default = true, .error = error });
}

bool suppressions_need_stacks(void)
{
	return need_stacks;
}

static bool matches(const char *pattern, const char *name)
{
	return !fnmatch(pattern, name, 0);
}

static const char *last_component(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* libfoo.so.1.2 also goes by libfoo.so.1, libfoo.so and libfoo. */
static bool matches_library(const char *pattern, const char *path)
{
	char name[NAME_MAX + 1];

	if (strchr(pattern, '/'))
		return matches(pattern, path);
	snprintf(name, sizeof(name), "%s", last_component(path));
	while (!matches(pattern, name)) {
		if (!strstr(name, ".so"))
			return false;
		*strrchr(name, '.') = '\0';
	}
	return true;
}

static bool entry_matches(const struct entry *entry, struct stack *stack)
{
	const char *pattern = entry->pattern;

	if (entry->scope == SCOPE_PROGRAM)
		return matches(pattern, strchr(pattern, '/') ? program_invocation_name
							     : program_invocation_short_name);
	for (const struct frame *frame = stack_frames(stack); frame; frame = frame->caller) {
		if (entry->scope == SCOPE_LIBRARY
			    ? matches_library(pattern, frame->object)
			    : frame->function && (matches(pattern, frame->function) ||
						  matches(pattern, frame->signature)))
			return true;
	}
	return false;
}

bool suppressions_match(enum diag_rule rule, struct stack *stack)
{
	for (const struct entry *entry = entries[rule]; entry; entry = entry->next) {
		if (entry_matches(entry, stack))
			return true;
	}
	return false;
}

/* Every program goes through these, so an entry for one would silence the rule for all. */
static bool is_on_the_way(const struct frame *frame)
{
	static const char *const libraries[] = {
		"libsofthca*", "libibverbs", "librdmacm", "lib*-rdmav*", "libmlx?",
		"libc",	       "ld-linux*",  "lib?san",	  "vgpreload_*",
	};

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		if (matches_library(libraries[i], frame->object))
			return true;
	}
	return frame->is_in_system_header ||
	       (frame->function &&
		(matches("ibv_*", frame->function) || matches("__ibv_*", frame->function)));
}

/* What a line cannot hold, or has no room for, becomes a wildcard. */
static void write_entry(char entry[static SUPPRESSION_ENTRY_MAX], enum diag_rule rule,
			enum scope scope, const char *name)
{
	size_t used = snprintf(entry, SUPPRESSION_ENTRY_MAX, "%s %s ", diag_rule_name(rule),
			       scope_names[scope]);
	const size_t start = used;

	for (; *name && used < SUPPRESSION_ENTRY_MAX - 2; name++) {
		const bool starts_word = entry[used - 1] == ' ';

		if ((unsigned char)*name > '~' || *name < ' ')
			entry[used++] = '*';
		else if ((*name == ' ' && !name[1]) || (starts_word && strchr(" #", *name)))
			entry[used++] = '?';
		else
			entry[used++] = *name;
	}
	if (*name || used == start)
		entry[used++] = '*';
	entry[used] = '\0';
}

void suppression_suggest(enum diag_rule rule, struct stack *stack,
			 char entry[static SUPPRESSION_ENTRY_MAX])
{
	const struct frame *frame = stack_frames(stack);

	while (frame && is_on_the_way(frame))
		frame = frame->caller;
	if (frame && frame->function)
		write_entry(entry, rule, SCOPE_FUNCTION, frame->function);
	else if (frame && strstr(last_component(frame->object), ".so"))
		write_entry(entry, rule, SCOPE_LIBRARY, last_component(frame->object));
	else
		write_entry(entry, rule, SCOPE_PROGRAM, program_invocation_short_name);
}
