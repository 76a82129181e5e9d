// SPDX-License-Identifier: MIT
/* Captures backtraces with libc, and names their frames with libdw if that is installed. */
#include "simulator/diag/stack.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/diag/budget.h"

enum {
	MAX_FRAMES = 20,
	MAX_OWN_FRAMES = 24,
	MAX_STACKS = 16384,
	/* What libc has below a thread's function, and so all that the service thread shows. */
	THREAD_FRAMES = 2,
	NAMING_STACK_BYTES = 4 << 20,
	SAMPLE_BURST = 64,
};

/* In nanoseconds: some tens of times what a backtrace takes. */
#define SAMPLE_INTERVAL UINT64_C(50000)

struct stack {
	uintptr_t frames[MAX_FRAMES]; /* each within a call instruction; the rest are 0 */
	char *text;
};

/* The linker's name for the start of the simulator's own file. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static uintptr_t own_size;					/* 0 until started */
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static void *table;
static unsigned int stack_count;

static pthread_mutex_t naming_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards texts and the session */
static Dwfl *session;
static struct {
	__typeof__(dwfl_begin) *begin;
	__typeof__(dwfl_report_begin) *report_begin;
	__typeof__(dwfl_linux_proc_report) *linux_proc_report;
	__typeof__(dwfl_report_end) *report_end;
	__typeof__(dwfl_addrmodule) *addrmodule;
	__typeof__(dwfl_module_addrname) *module_addrname;
	__typeof__(dwfl_module_getsrc) *module_getsrc;
	__typeof__(dwfl_lineinfo) *lineinfo;
	Dwfl_Callbacks callbacks;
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
	dw.begin = dlsym(library, "dwfl_begin");
	dw.report_begin = dlsym(library, "dwfl_report_begin");
	dw.linux_proc_report = dlsym(library, "dwfl_linux_proc_report");
	dw.report_end = dlsym(library, "dwfl_report_end");
	dw.addrmodule = dlsym(library, "dwfl_addrmodule");
	dw.module_addrname = dlsym(library, "dwfl_module_addrname");
	dw.module_getsrc = dlsym(library, "dwfl_module_getsrc");
	dw.lineinfo = dlsym(library, "dwfl_lineinfo");
	dw.callbacks.find_elf = dlsym(library, "dwfl_linux_proc_find_elf");
	dw.callbacks.find_debuginfo = no_debug_file;
}

void stacks_start(void)
{
	const ElfW(Phdr) *segments =
		(const ElfW(Phdr) *)((const char *)&__ehdr_start + __ehdr_start.e_phoff);
	void *frame;

	backtrace(&frame, 1);
	load_libdw();
	for (unsigned int i = 0; i < __ehdr_start.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			own_size = segments[i].p_vaddr + segments[i].p_memsz;
	}
}

/* Another thread may have been in the middle of changing either. */
void stacks_after_fork(void)
{
	if (pthread_mutex_trylock(&table_mutex))
		table = NULL;
	if (pthread_mutex_trylock(&naming_mutex))
		session = NULL;
	pthread_mutex_init(&table_mutex, NULL);
	pthread_mutex_init(&naming_mutex, NULL);
}

static int compare(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(((struct stack *)0)->frames));
}

static struct stack *intern(const struct stack *wanted)
{
	struct stack **known, *stack = NULL;

	pthread_mutex_lock(&table_mutex);
	known = tfind(wanted, &table, compare);
	if (known) {
		stack = *known;
	} else if (stack_count < MAX_STACKS && (stack = malloc(sizeof(*stack)))) {
		*stack = *wanted;
		stack_count++;
		tsearch(stack, &table, compare);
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

		if (address - (uintptr_t)&__ehdr_start >= own_size)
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
	const struct stack *stack;
	struct frame {
		Dl_info object;
		const char *function, *file;
		int line;
	} frames[MAX_FRAMES];
};

static void *look_up_lines(void *argument)
{
	struct naming *naming = argument;

	if (!session && !(session = dw.begin(&dw.callbacks)))
		return NULL;
	dw.report_begin(session);
	dw.linux_proc_report(session, getpid());
	dw.report_end(session, NULL, NULL);
	for (unsigned int i = 0; i < MAX_FRAMES && naming->stack->frames[i]; i++) {
		const uintptr_t address = naming->stack->frames[i];
		Dwfl_Module *module = dw.addrmodule(session, address);
		Dwfl_Line *line = dw.module_getsrc(module, address);
		struct frame *frame = &naming->frames[i];

		frame->function = dw.module_addrname(module, address);
		frame->file = dw.lineinfo(line, NULL, &frame->line, NULL, NULL, NULL);
	}
	return NULL;
}

/* libdw needs more stack than a small thread or a signal handler has. */
static void look_up_lines_in_thread(struct naming *naming)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, NAMING_STACK_BYTES);
	pthread_attr_setsigmask_np(&attributes, &all);
	if (!pthread_create(&thread, &attributes, look_up_lines, naming))
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

static bool is_provider(const struct frame *frame)
{
	return frame->object.dli_fname && strstr(frame->object.dli_fname, "/libsofthca_");
}

static char *describe(const struct naming *naming)
{
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	for (unsigned int i = 0; stream && i < MAX_FRAMES && naming->stack->frames[i]; i++) {
		const struct frame *frame = &naming->frames[i];
		const char *function = frame->function ?: frame->object.dli_sname ?: "??";

		/* Of our provider only the outermost frame tells something: which verb it was. */
		if (is_provider(frame) && i + 1 < MAX_FRAMES && is_provider(frame + 1))
			continue;
		if (frame->file)
			fprintf(stream, "%s (%s:%d)\n", function, frame->file, frame->line);
		else
			fprintf(stream, "%s (%s+%#zx)\n", function, frame->object.dli_fname ?: "??",
				naming->stack->frames[i] - (uintptr_t)frame->object.dli_fbase);
		if (!strcmp(function, "main"))
			break;
	}
	if (stream)
		fclose(stream);
	return text;
}

const char *stack_text(struct stack *stack)
{
	struct naming naming = { .stack = stack };
	const char *text;

	/* Before the mutex, since a thread that holds the loader's lock may want that too. */
	for (unsigned int i = 0; i < MAX_FRAMES && stack->frames[i]; i++)
		dladdr((void *)stack->frames[i], &naming.frames[i].object);
	pthread_mutex_lock(&naming_mutex);
	if (!stack->text) {
		if (dw.begin)
			look_up_lines_in_thread(&naming);
		stack->text = describe(&naming);
	}
	text = stack->text ?: "";
	pthread_mutex_unlock(&naming_mutex);
	return text;
}
