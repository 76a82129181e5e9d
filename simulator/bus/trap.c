// SPDX-License-Identifier: MIT
/* The trap bus: keeps register pages read-only, and turns their faults into calls of the model. */
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "simulator/bus/assembly.h"
#include "simulator/bus/bus.h"
#include "simulator/bus/fault.h"
#include "simulator/bus/machine.h"
#include "simulator/fabric/process.h"
#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/threads/thread.h"

struct trapped_page {
	uintptr_t address;
	enum register_page kind;
	bool is_transient; /* may be unmapped before its context is closed */
	struct trapped_context *owner;
	LIST_ENTRY(trapped_page) link;
};

struct trapped_context {
	struct hca_context *context;
	struct assembly doorbell, blueflame;
	LIST_HEAD(, trapped_page) pages;
	LIST_ENTRY(trapped_context) link;
};

/*
 * Guards the two tables, and gives stores the one order that they would have on a real bus. The
 * SIGSEGV handler has signals blocked already, and takes the bare mutex.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, trapped_context) contexts;
static void *pages; /* a tsearch() tree, by address */

/* One search of the mappings at a time, so that a page is found once. Comes before the other. */
static pthread_mutex_t search_mutex = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local pid_t own_id __attribute__((tls_model("initial-exec")));

/* Spares each store a system call. */
static pid_t this_thread(void)
{
	if (!own_id)
		own_id = gettid();
	return own_id;
}

static uintptr_t page_offset(uintptr_t address)
{
	return address & (getpagesize() - 1U);
}

static int compare_pages(const void *left, const void *right)
{
	const struct trapped_page *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static struct trapped_page *find_page(uintptr_t address)
{
	const struct trapped_page key = { .address = address - page_offset(address) };
	struct trapped_page *const *node = tfind(&key, &pages, compare_pages);

	return node ? *node : NULL;
}

static void forget_page(struct trapped_page *page)
{
	tdelete(page, &pages, compare_pages);
	LIST_REMOVE(page, link);
	free(page);
}

/*
 * A transient page may have been unmapped unseen, and its address reused. So it carries this in
 * its last word, by which to know it again.
 */
#define PAGE_MARK UINT64_C(0x736f667468636121)

static uint64_t *mark_of(const struct trapped_page *page)
{
	return page->is_transient ? (uint64_t *)(page->address + getpagesize()) - 1 : NULL;
}

static bool is_still_mapped(const struct trapped_page *page)
{
	uint64_t mark;

	return !mark_of(page) || (!copy_from_user(&mark, (uintptr_t)mark_of(page), sizeof(mark)) &&
				  mark == PAGE_MARK);
}

/* Read-only rather than inaccessible, because valgrind reports each store to the latter. */
static int protect(const struct trapped_page *page)
{
	if (mark_of(page)) {
		if (mprotect((void *)page->address, getpagesize(), PROT_READ | PROT_WRITE))
			return -errno;
		*mark_of(page) = PAGE_MARK;
	}
	return mprotect((void *)page->address, getpagesize(), PROT_READ) ? -errno : 0;
}

static int add_page(const struct trapped_page *wanted)
{
	struct trapped_page *page = find_page(wanted->address);

	if (page)
		forget_page(page);
	page = wanted->owner ? malloc(sizeof(*page)) : NULL;
	if (!page)
		return -ENOMEM;
	*page = *wanted;
	if (!tsearch(page, &pages, compare_pages)) {
		free(page);
		return -ENOMEM;
	}
	LIST_INSERT_HEAD(&page->owner->pages, page, link);
	return protect(page);
}

static struct trapped_context *find_context(const struct hca_context *context)
{
	struct trapped_context *trapped;

	LIST_FOREACH(trapped, &contexts, link) {
		if (trapped->context == context)
			break;
	}
	return trapped;
}

static struct trapped_context *find_or_add_context(struct hca_context *context)
{
	struct trapped_context *trapped = find_context(context);

	if (trapped)
		return trapped;
	trapped = calloc(1, sizeof(*trapped));
	if (trapped) {
		trapped->context = context;
		LIST_INSERT_HEAD(&contexts, trapped, link);
	}
	return trapped;
}

static void trap_page(struct hca_context *context, uint64_t mmap_offset, uintptr_t address)
{
	struct trapped_page page = {
		.address = address, .kind = context->model->registers->page(context, mmap_offset)
	};
	int error;

	if (page.kind == PAGE_MEMORY)
		return;
	/* A page of 32-bit doorbells belongs to one QP. */
	page.is_transient = page.kind == PAGE_DOORBELL32;
	lock_masked(&mutex);
	page.owner = find_or_add_context(context);
	error = add_page(&page);
	unlock_masked(&mutex);
	/* Only now, or another thread could stop looking and ring a page that is not trapped. */
	hca_page_settled(context);
	if (error)
		diag_report(RULE_SETUP,
			    "cannot trap the register page at %#" PRIxPTR
			    ": %s, so its doorbells are lost; use --bus kick",
			    address, strerror(-error));
}

/*
 * A stock provider does not say what it has mapped, and a wrapper of mmap() would not survive
 * UCX's hooks. But it maps register pages write-only, and gives some command before it uses them.
 */
static void search_mappings(struct hca_context *context, ino_t inode)
{
	struct vma_reader reader;
	struct vma vma = { 0 };

	vma_open(&reader);
	while (vma_next(&reader, vma.end, &vma)) {
		if (vma.inode != inode || vma.device != context->file_system || !vma.shared ||
		    vma.protection != PROT_WRITE)
			continue;
		for (uintptr_t address = vma.start; address < vma.end; address += getpagesize())
			trap_page(context, vma.offset + (address - vma.start), address);
	}
	vma_close(&reader);
	if (reader.error)
		diag_report(RULE_SETUP,
			    "cannot read /proc/self/maps: %s, so doorbells are lost; mount /proc",
			    strerror(-reader.error));
}

static bool claims(uintptr_t address)
{
	bool found;

	pthread_mutex_lock(&mutex);
	found = find_page(address);
	pthread_mutex_unlock(&mutex);
	return found;
}

static void report_undecoded(const ucontext_t *frame, uintptr_t address, bool under_valgrind)
{
	const uintptr_t instruction = machine_instruction_address(frame);
	char hex[3 * X86_INSTRUCTION_MAX + 1] = "";
	uint8_t byte;

	for (size_t i = 0; i < X86_INSTRUCTION_MAX && !copy_from_user(&byte, instruction + i, 1);
	     i++)
		sprintf(hex + 3 * i, " %02x", byte);
	diag_report(
		RULE_UNDECODED_STORE,
		"the instruction at %#" PRIxPTR " (bytes%s) writes offset %#" PRIxPTR
		" of a register page in a way that the trap bus cannot follow, so it faults; use "
		"plain stores%s",
		instruction, hex, page_offset(address),
		under_valgrind ? " of general registers, as valgrind hides the vector ones" : "");
}

static void deliver(struct hca_context *context, enum register_page kind,
		    const struct register_write *write)
{
	const struct register_ops *registers = context->model->registers;

	if (kind != PAGE_BLUEFLAME)
		registers->doorbell(context, write->offset, write->bytes, write->length);
	else if (registers->blueflame_matches(context, write->bytes, write->length))
		registers->blueflame(context, write->offset, write->bytes, write->length);
	else
		diag_report(
			RULE_BAD_BLUEFLAME,
			"the copy of %u bytes to 0x%x, which begins %016" PRIx64
			", is unlike the WQE in the ring; finish the WQE first, and copy exactly "
			"that",
			write->length, write->offset,
			be64toh(*(const __be64 *)(const void *)write->bytes));
}

static void take_store(uintptr_t page_address, const struct bus_store *store)
{
	struct hca_context *context = NULL;
	const struct trapped_page *page;
	struct register_write whole;
	enum register_page kind = PAGE_MEMORY;

	pthread_mutex_lock(&mutex);
	page = find_page(page_address);
	if (page) {
		struct trapped_context *owner = page->owner;

		kind = page->kind;
		if (assemble(kind == PAGE_BLUEFLAME ? &owner->blueflame : &owner->doorbell,
			     owner->context->model->registers, kind, store, &whole))
			context = owner->context;
	}
	pthread_mutex_unlock(&mutex);
	if (context)
		deliver(context, kind, &whole);
}

static bool is_register_page(uintptr_t address)
{
	const struct trapped_page *page;
	struct trapped_page copy = { .kind = PAGE_MEMORY };

	pthread_mutex_lock(&mutex);
	page = find_page(address);
	if (page)
		copy = *page;
	pthread_mutex_unlock(&mutex);
	return copy.kind != PAGE_MEMORY && is_still_mapped(&copy);
}

static bool serve(uintptr_t address, ucontext_t *frame)
{
	const bool under_valgrind = process_slot(process_self)->under_valgrind;
	struct bus_store store = { .thread = this_thread() };
	struct decoded_store decoded;

	if (!is_register_page(address))
		return false;
	if (machine_take_store(frame, address, !under_valgrind, &decoded)) {
		report_undecoded(frame, address, under_valgrind);
		return false;
	}
	/* The CPU has read these bytes already, or the fault would have been theirs. */
	if (decoded.copies)
		memcpy(decoded.bytes, (const void *)decoded.source, decoded.length);
	for (uint32_t done = 0; done < decoded.length; done += decoded.piece) {
		store.offset = page_offset(decoded.address) + done;
		store.width = decoded.piece;
		memcpy(store.bytes, decoded.bytes + done, decoded.piece);
		take_store(address, &store);
	}
	return true;
}

static const struct fault_client client = { .claims = claims, .serve = serve };

static void abandon_writes(struct trapped_context *trapped, pid_t thread)
{
	assembly_abandon(&trapped->doorbell, PAGE_DOORBELL, thread);
	assembly_abandon(&trapped->blueflame, PAGE_BLUEFLAME, thread);
}

static void before_command(struct hca_context *context, ino_t inode)
{
	struct trapped_context *trapped;
	bool lacks_first_pages = false;

	fault_install(&client);
	lock_masked(&mutex);
	trapped = find_context(context);
	if (trapped) {
		abandon_writes(trapped, this_thread());
		lacks_first_pages = LIST_EMPTY(&trapped->pages);
	} else {
		/* Nothing can be mapped before a context's first command. */
		find_or_add_context(context);
	}
	unlock_masked(&mutex);
	if (context->model->identity.has_stock_provider &&
	    (lacks_first_pages || context->expected_pages)) {
		lock_masked(&search_mutex);
		search_mappings(context, inode);
		unlock_masked(&search_mutex);
	}
}

static struct kick_hook *attach(struct hca_context *context, uint64_t mmap_offset, void *page)
{
	fault_install(&client);
	trap_page(context, mmap_offset, (uintptr_t)page);
	return NULL;
}

static void context_closed(struct hca_context *context)
{
	struct trapped_context *trapped;

	lock_masked(&mutex);
	trapped = find_context(context);
	if (trapped) {
		abandon_writes(trapped, 0);
		for (struct trapped_page *page = LIST_FIRST(&trapped->pages), *next; page;
		     page = next) {
			next = LIST_NEXT(page, link);
			forget_page(page);
		}
		LIST_REMOVE(trapped, link);
		free(trapped);
	}
	unlock_masked(&mutex);
}

static void before_fork(void)
{
	lock_masked(&mutex);
}

static void after_fork_in_parent(void)
{
	unlock_masked(&mutex);
}

/* A write in progress belongs to a thread that the child does not have. */
static void after_fork_in_child(void)
{
	struct trapped_context *trapped;

	LIST_FOREACH(trapped, &contexts, link)
		trapped->doorbell.write.length = trapped->blueflame.write.length = 0;
	own_id = 0;
	pthread_mutex_init(&search_mutex, NULL);
	unlock_masked(&mutex);
}

const struct bus trap_bus = {
	.ops = { .before_command = before_command, .context_closed = context_closed },
	.is_supported = TRAP_BUS_SUPPORTED,
	.attach = attach,
	.before_fork = before_fork,
	.after_fork_in_parent = after_fork_in_parent,
	.after_fork_in_child = after_fork_in_child,
};
