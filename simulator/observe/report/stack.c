// SPDX-License-Identifier: MIT
/* Captures backtraces with libc, and names their frames with libdw if that is installed. */
#include "simulator/observe/report/stack.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/observe/report/budget.h"

enum {
	MAX_FRAMES = 20,
	MAX_OWN_FRAMES = 24,
	MAX_STACKS = 16384,
	BUCKETS = 1021,
	/* What libc has below a thread's function, and so all that the service thread shows. */
	THREAD_FRAMES = 2,
	NAMING_STACK_BYTES = 4 << 20,
	SAMPLE_BURST = 32,
};

/* In nanoseconds: some tens of times what a backtrace takes. */
#define SAMPLE_INTERVAL UINT64_C(200000)

struct stack {
	uintptr_t frames[MAX_FRAMES]; /* each within a call instruction; the rest are 0 */
	char *text;
	struct stack *next;
};

/* The linker's name for the start of the simulator's own file. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static uintptr_t own_size;					/* 0 until started */
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct stack *table[BUCKETS];
static unsigned int stack_count;

static pthread_mutex_t naming_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the texts */

// clang-format off
#define LIBDW_FUNCTIONS(X)                                                                      \
	X(dwfl_begin) X(dwfl_end) X(dwfl_linux_proc_report) X(dwfl_linux_proc_find_elf) \
	X(dwfl_report_end) X(dwfl_addrmodule) X(dwfl_module_addrname) X(dwfl_module_getsrc)      \
	X(dwfl_lineinfo) X(dwfl_module_addrdie) X(dwarf_getscopes) X(dwarf_getscopes_die)        \
	X(dwarf_tag) X(dwarf_diename) X(dwarf_attr) X(dwarf_formudata) X(dwarf_getsrcfiles)      \
	X(dwarf_filesrc)
// clang-format on
#define DECLARE(name) __typeof__(name) *name; // NOLINT(*-parentheses)
#define LOAD(name) dw.name = dlsym(library, #name);

/* All NULL if the library is not installed. */
static struct {
	LIBDW_FUNCTIONS(DECLARE)
} dw;

/* libdw's own search for separate debug files may go to the network. */
static int no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			 const char *file, const char *link, GElf_Word crc, char **found)
{
	(void)module, (void)data, (void)name, (void)base;
	(void)file, (void)link, (void)crc, (void)found;
	return -1;
}

static void load_libdw(void)
{
	void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		dlerror(); /* it is not the program's error */
		return;
	}
	LIBDW_FUNCTIONS(LOAD)
}

void stacks_start(void)
{
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)__ehdr_start;
	const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(__ehdr_start + header->e_phoff);
	void *frame;

	backtrace(&frame, 1);
	load_libdw();
	for (unsigned int i = 0; i < header->e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			own_size = segments[i].p_vaddr + segments[i].p_memsz;
	}
}

void stacks_after_fork(void)
{
	pthread_mutex_init(&table_mutex, NULL);
	pthread_mutex_init(&naming_mutex, NULL);
}

/* Not tsearch(), whose tagged pointers look like leaks to memcheck. */
static struct stack *intern(const struct stack *wanted)
{
	struct stack **bucket, *stack;
	uintptr_t hash = 0;

	for (unsigned int i = 0; i < MAX_FRAMES; i++)
		hash = hash * 31 + wanted->frames[i];
	bucket = &table[hash % BUCKETS];
	pthread_mutex_lock(&table_mutex);
	stack = *bucket;
	while (stack && memcmp(stack->frames, wanted->frames, sizeof(stack->frames)) != 0)
		stack = stack->next;
	if (!stack && stack_count < MAX_STACKS && (stack = malloc(sizeof(*stack)))) {
		*stack = *wanted;
		stack->next = *bucket;
		atomic_signal_fence(
			memory_order_seq_cst); /* fork() may copy the table at any point */
		*bucket = stack;
		stack_count++;
	}
	pthread_mutex_unlock(&table_mutex);
	return stack;
}

struct stack *stack_capture(void)
{
	void *returns[MAX_OWN_FRAMES + MAX_FRAMES];
	const int count = own_size ? backtrace(returns, MAX_OWN_FRAMES + MAX_FRAMES) : 0;
	struct stack stack = { 0 };
	unsigned int kept = 0;

	for (int i = 0; i < count && kept < MAX_FRAMES; i++) {
		const uintptr_t address = (uintptr_t)returns[i] - 1;

		/* A sanitizer's wrapper of backtrace() comes before our own frames. */
		if (i && address - (uintptr_t)__ehdr_start >= own_size)
			stack.frames[kept++] = address;
	}
	return kept > THREAD_FRAMES ? intern(&stack) : NULL;
}

struct stack *stack_sample(uint64_t now)
{
	static struct budget budget;

	if (!budget_allows(&budget, now, SAMPLE_BURST * SAMPLE_INTERVAL))
		return NULL;
	budget_charge(&budget, now, SAMPLE_INTERVAL);
	return stack_capture();
}

struct naming {
	struct stack *stack;
	Dl_info objects[MAX_FRAMES];
};

struct place {
	const char *file; /* NULL if it is not known */
	int line;
};

/* A session holds descriptors, so none is kept. Returns NULL without libdw. */
static Dwfl *begin_session(void)
{
	static Dwfl_Callbacks callbacks = { .find_debuginfo = no_debug_file };
	Dwfl *session;

	callbacks.find_elf = dw.dwfl_linux_proc_find_elf;
	session = dw.dwfl_begin ? dw.dwfl_begin(&callbacks) : NULL;
	if (session) {
		dw.dwfl_linux_proc_report(session, getpid());
		dw.dwfl_report_end(session, NULL, NULL);
	}
	return session;
}

static struct place call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dw.dwarf_formudata(dw.dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dw.dwarf_formudata(dw.dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dw.dwarf_getsrcfiles(unit, &files, NULL))
		return (struct place){ 0 };
	return (struct place){ dw.dwarf_filesrc(files, file, NULL, NULL), (int)line };
}

/*
 * Most verbs are inline, so an address alone leads to a line of <infiniband/verbs.h>. Returns the
 * place in the function that the others were inlined into, and writes those unless stream is NULL.
 */
static struct place leave_inlined(FILE *stream, Dwfl_Module *module, uintptr_t address)
{
	Dwarf_Addr bias;
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Die *unit = dw.dwfl_module_addrdie(module, address, &bias);
	struct place place = { 0 };
	int count = 0;

	place.file = dw.dwfl_lineinfo(dw.dwfl_module_getsrc(module, address), NULL, &place.line,
				      NULL, NULL, NULL);
	if (unit && dw.dwarf_getscopes(unit, address - bias, &innermost) > 0)
		count = dw.dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count && place.file; i++) {
		if (dw.dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
			continue;
		if (stream)
			fprintf(stream, "%s (%s:%d)\n", dw.dwarf_diename(&scopes[i]) ?: "??",
				place.file, place.line);
		place = call_site(unit, &scopes[i]);
	}
	free(innermost);
	free(scopes);
	return place;
}

static bool is_provider(const Dl_info *object)
{
	return object->dli_fname && strstr(object->dli_fname, "/libsofthca_");
}

/* Returns the function's name. */
static const char *write_frame(FILE *stream, Dwfl *session, uintptr_t address,
			       const Dl_info *object)
{
	Dwfl_Module *module = session ? dw.dwfl_addrmodule(session, address) : NULL;
	const char *function = object->dli_sname ?: "??";
	struct place place = { 0 };

	if (module) {
		function = dw.dwfl_module_addrname(module, address) ?: function;
		place = leave_inlined(is_provider(object) ? NULL : stream, module, address);
	}
	if (place.file)
		fprintf(stream, "%s (%s:%d)\n", function, place.file, place.line);
	else
		fprintf(stream, "%s (%s+%#zx)\n", function, object->dli_fname ?: "??",
			address - (uintptr_t)object->dli_fbase);
	return function;
}

static void *write_text(void *argument)
{
	const struct naming *naming = argument;
	const uintptr_t *frames = naming->stack->frames;
	Dwfl *session;
	size_t size;
	FILE *stream = open_memstream(&naming->stack->text, &size);

	if (!stream)
		return NULL;
	session = begin_session();
	for (unsigned int i = 0; i < MAX_FRAMES && frames[i]; i++) {
		const Dl_info *object = &naming->objects[i];

		/* Of our provider only the outermost frame tells something: which verb it was. */
		if (is_provider(object) && i + 1 < MAX_FRAMES && is_provider(object + 1))
			continue;
		if (!strcmp(write_frame(stream, session, frames[i], object), "main"))
			break;
	}
	if (session)
		dw.dwfl_end(session);
	fclose(stream);
	return NULL;
}

/* libdw needs more stack than a small thread or a signal handler has. */
static void write_text_in_thread(struct naming *naming)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, NAMING_STACK_BYTES);
	pthread_attr_setsigmask_np(&attributes, &all);
	if (!pthread_create(&thread, &attributes, write_text, naming))
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

const char *stack_text(struct stack *stack)
{
	struct naming naming = { .stack = stack };
	const char *text;

	/* Before the mutex, since a thread that holds the loader's lock may want that too. */
	for (unsigned int i = 0; i < MAX_FRAMES && stack->frames[i]; i++)
		dladdr((void *)stack->frames[i], &naming.objects[i]);
	pthread_mutex_lock(&naming_mutex);
	if (!stack->text)
		write_text_in_thread(&naming);
	text = stack->text ?: "";
	pthread_mutex_unlock(&naming_mutex);
	return text;
}
