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
	MAX_FRAMES = 32,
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
	const struct frame *named;
	struct stack *next;
};

/* The linker's name for the start of the simulator's own file. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static uintptr_t own_size;					/* 0 until started */
static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct stack *table[BUCKETS];
static unsigned int stack_count;
static bool samples_all;

static pthread_mutex_t naming_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards all names */

/* __cxa_demangle(), once a C++ name has been met. */
static char *(*_Atomic demangle)(const char *name, char *buffer, size_t *size, int *status);

// clang-format off
#define LIBDW_FUNCTIONS(X)                                                                      \
	X(dwfl_begin) X(dwfl_end) X(dwfl_linux_proc_report) X(dwfl_linux_proc_find_elf) \
	X(dwfl_report_end) X(dwfl_addrmodule) X(dwfl_module_addrname) X(dwfl_module_getsrc)      \
	X(dwfl_lineinfo) X(dwfl_module_addrdie) X(dwarf_getscopes) X(dwarf_getscopes_die)        \
	X(dwarf_tag) X(dwarf_diename) X(dwarf_attr) X(dwarf_formudata) X(dwarf_getsrcfiles)      \
	X(dwarf_filesrc) X(dwarf_attr_integrate) X(dwarf_formstring)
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

	if (own_size)
		return;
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

	if (!samples_all && !budget_allows(&budget, now, SAMPLE_BURST * SAMPLE_INTERVAL))
		return NULL;
	budget_charge(&budget, now, SAMPLE_INTERVAL);
	return stack_capture();
}

void stacks_stop_sampling(void)
{
	samples_all = true;
}

bool stacks_are_sampled(void)
{
	return !samples_all;
}

struct naming {
	struct stack *stack;
	Dl_info objects[MAX_FRAMES];
	bool may_give_up; /* on meeting a C++ name without the means to demangle it */
	bool has_given_up;
	struct frame *first, *last;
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

/* Cuts "f.isra.0" and "f@@V1" to "f", and "A::f(int) const [clone .cold]" to "A::f". */
static void cut_to_function(char *name)
{
	char *end = strrchr(name, ')');
	unsigned int depth = 0;

	if (!end) {
		name[strcspn(name, ".@")] = '\0';
		return;
	}
	for (; end > name; end--) {
		depth += (*end == ')') - (*end == '(');
		if (!depth) {
			*end = '\0';
			return;
		}
	}
}

/* Returns a name to be freed, or NULL. */
static char *readable_name(struct naming *naming, const char *symbol)
{
	char *bare, *name;
	int status;

	if (strncmp(symbol, "_Z", 2) != 0)
		return strdup(symbol);
	naming->has_given_up |= !demangle && naming->may_give_up;
	bare = strndup(symbol, strcspn(symbol, "@"));
	name = bare && demangle ? demangle(bare, NULL, NULL, &status) : NULL;
	if (!name)
		return bare;
	free(bare);
	return name;
}

static void free_frames(struct frame *frame)
{
	for (struct frame *caller; frame; frame = caller) {
		caller = (struct frame *)frame->caller;
		free((char *)frame->text);
		free((char *)frame->signature);
		free((char *)frame->function);
		free((char *)frame->object);
		free(frame);
	}
}

/* The symbol may be NULL. A frame for which there is no memory is left out. */
static void add_frame(struct naming *naming, unsigned int index, const char *symbol,
		      struct place place)
{
	const Dl_info *object = &naming->objects[index];
	struct frame *frame = calloc(1, sizeof(*frame));
	char *function, *text;
	int length;

	if (!frame)
		return;
	frame->signature = symbol ? readable_name(naming, symbol) : NULL;
	frame->function = function = frame->signature ? strdup(frame->signature) : NULL;
	if (function)
		cut_to_function(function);
	frame->object = strdup(object->dli_fname ?: "??");
	frame->is_in_system_header = place.file && strstr(place.file, "/usr/include/");
	if (place.file)
		length = asprintf(&text, "%s (%s:%d)", frame->signature ?: "??", place.file,
				  place.line);
	else
		length = asprintf(&text, "%s (%s+%#zx)", frame->signature ?: "??",
				  object->dli_fname ?: "??",
				  naming->stack->frames[index] - (uintptr_t)object->dli_fbase);
	frame->text = length < 0 ? NULL : text;
	if (!frame->text || !frame->object) {
		free_frames(frame);
		return;
	}
	if (naming->last)
		naming->last->caller = frame;
	else
		naming->first = frame;
	naming->last = frame;
}

static const char *inlined_symbol(Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;

	return dw.dwarf_formstring(dw.dwarf_attr_integrate(inlined, DW_AT_linkage_name, &attribute))
		       ?: dw.dwarf_diename(inlined);
}

static bool is_provider(const Dl_info *object)
{
	return object->dli_fname && strstr(object->dli_fname, "/libsofthca_");
}

/*
 * Most verbs are inline, so an address alone leads to a line of <infiniband/verbs.h>. Returns the
 * place in the function that the others were inlined into, and adds those but for our provider's.
 */
static struct place leave_inlined(struct naming *naming, unsigned int index, Dwfl_Module *module)
{
	const uintptr_t address = naming->stack->frames[index];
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
		if (!is_provider(&naming->objects[index]))
			add_frame(naming, index, inlined_symbol(&scopes[i]), place);
		place = call_site(unit, &scopes[i]);
	}
	free(innermost);
	free(scopes);
	return place;
}

/* Returns whether it is that of main(). */
static bool name_address(struct naming *naming, unsigned int index, Dwfl *session)
{
	const uintptr_t address = naming->stack->frames[index];
	Dwfl_Module *module = session ? dw.dwfl_addrmodule(session, address) : NULL;
	const char *symbol = naming->objects[index].dli_sname;
	struct place place = { 0 };

	if (module) {
		symbol = dw.dwfl_module_addrname(module, address) ?: symbol;
		place = leave_inlined(naming, index, module);
	}
	add_frame(naming, index, symbol, place);
	return symbol && !strcmp(symbol, "main");
}

static void *name_addresses(void *argument)
{
	struct naming *naming = argument;
	Dwfl *session = begin_session();

	for (unsigned int i = 0; i < MAX_FRAMES && naming->stack->frames[i]; i++) {
		const Dl_info *object = &naming->objects[i];

		/* Of our provider only the outermost frame tells something: which verb it was. */
		if (is_provider(object) && i + 1 < MAX_FRAMES && is_provider(object + 1))
			continue;
		if (name_address(naming, i, session) || naming->has_given_up)
			break;
	}
	if (session)
		dw.dwfl_end(session);
	if (naming->has_given_up)
		free_frames(naming->first);
	else
		naming->stack->named = naming->first;
	return NULL;
}

/* libdw and the demangler need more stack than a small thread or a signal handler has. */
static const struct frame *name_in_thread(struct naming *naming)
{
	const struct frame *named;
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	naming->first = naming->last = NULL;
	naming->has_given_up = false;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, NAMING_STACK_BYTES);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_mutex_lock(&naming_mutex);
	if (!naming->stack->named && !pthread_create(&thread, &attributes, name_addresses, naming))
		pthread_join(thread, NULL);
	named = naming->stack->named;
	pthread_mutex_unlock(&naming_mutex);
	pthread_attr_destroy(&attributes);
	return named;
}

/* A C++ program nearly always has the library already, though perhaps not in the global scope. */
static void find_demangler(void)
{
	void *library, *function = dlsym(RTLD_DEFAULT, "__cxa_demangle");

	if (!function && (library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL)))
		function = dlsym(library, "__cxa_demangle");
	dlerror(); /* it is not the program's error */
	demangle = (__typeof__(*demangle) *)function;
}

/* The loader is asked without the mutex, since a thread that holds its lock may want that too. */
const struct frame *stack_frames(struct stack *stack)
{
	struct naming naming = { .stack = stack, .may_give_up = true };
	const struct frame *named;

	if (!stack)
		return NULL;
	pthread_mutex_lock(&naming_mutex);
	named = stack->named;
	pthread_mutex_unlock(&naming_mutex);
	if (named)
		return named;
	for (unsigned int i = 0; i < MAX_FRAMES && stack->frames[i]; i++)
		dladdr((void *)stack->frames[i], &naming.objects[i]);
	named = name_in_thread(&naming);
	if (!naming.has_given_up)
		return named;
	find_demangler();
	naming.may_give_up = false;
	return name_in_thread(&naming);
}
