// SPDX-License-Identifier: MIT
/* What follows from pinning pages: the limit on locked memory, and what a child does not get. */
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "simulator/kernel/uverbs/faults.h"
#include "simulator/kernel/uverbs/leaks.h"
#include "simulator/memory/mappings/vma.h"
#include "simulator/observe/check/privilege.h"
#include "simulator/runtime/system.h"
#include "simulator/transport/faults.h"

/* At least what is pinned. Adding up all objects is left until this passes the limit. */
static uint64_t pinned_at_most;
static bool has_warned_of_limit;

static atomic_bool library_hides_pages;

static uint64_t whole_pages(uint64_t address, uint64_t length)
{
	const uint64_t page = getpagesize();

	return length ? (address % page + length + page - 1) / page * page : 0;
}

static uint64_t pinned_by(const struct object *object)
{
	if (!object)
		return 0;
	switch (object->kind) {
	case OBJECT_MR:
		return object->region->backing == BACKING_PINNED
			       ? whole_pages(object->region->address, object->region->length)
			       : 0;
	case OBJECT_CQ:
		return whole_pages(0, object->cq->memory.buffer.charge);
	case OBJECT_SRQ:
		return whole_pages(0, object->srq->memory.buffer.charge);
	case OBJECT_QP:
		return object->qp ? whole_pages(0, object->qp->memory.buffer.charge) : 0;
	default:
		return 0;
	}
}

static const struct uverbs_file *next_file(const struct uverbs_file *file)
{
	const struct device_context *device =
		faults_next_context(file ? &file->context.device : NULL);

	return device ? container_of(device, struct uverbs_file, context.device) : NULL;
}

/* As in Linux, a page counts once for each object that has it. */
static uint64_t pinned_by_others(const struct object *object)
{
	uint64_t bytes = 0;

	for (const struct uverbs_file *file = NULL; (file = next_file(file));) {
		for (uint32_t handle = 0; handle < file->handles.issued; handle++)
			bytes += file->objects[handle] == object ? 0
								 : pinned_by(file->objects[handle]);
	}
	return bytes;
}

static int check_real_limit(const struct call *call, const struct object *object, uint64_t wanted)
{
	struct rlimit limit;

	if (!diag_options.check || has_warned_of_limit || getrlimit(RLIMIT_MEMLOCK, &limit))
		return 0;
	pinned_at_most += wanted;
	if (pinned_at_most <= limit.rlim_cur || process_is_capable(CAP_IPC_LOCK))
		return 0;
	pinned_at_most = pinned_by_others(object) + wanted;
	if (pinned_at_most <= limit.rlim_cur)
		return 0;
	diag_report(RULE_LOCKED_MEMORY,
		    "%s() gets %s from Linux, as it pins %" PRIu64 " KiB on top of %" PRIu64
		    " KiB, RLIMIT_MEMLOCK is %" PRIu64 " KiB and this process lacks CAP_IPC_LOCK; "
		    "raise `ulimit -l`, or register less",
		    call->name, limit.rlim_cur ? "ENOMEM" : "EPERM", wanted >> 10,
		    (pinned_at_most - wanted) >> 10, (uint64_t)limit.rlim_cur >> 10);
	has_warned_of_limit = !diag_is_strict();
	if (!diag_is_strict())
		return 0;
	return limit.rlim_cur ? -ENOMEM : -EPERM;
}

/* The object, unless it is NULL, is to have the wanted bytes in place of its own. */
static int check_memlock(const struct call *call, const struct object *object, uint64_t wanted)
{
	const unsigned int host = call->file->context.device.adapter->host;

	if (faults_exist() && faults_limit_pinning(host))
		return fault_refuses_pinning(call->name, host, pinned_by_others(object), wanted);
	return check_real_limit(call, object, wanted);
}

static int check_registration(const struct call *call, command_function *run)
{
	const struct ib_uverbs_reg_mr *first = call->in;
	const struct ib_uverbs_rereg_mr *again = call->in;
	struct object *old;
	unsigned int access;
	int error;

	if (run == command_reg_mr && !(first->access_flags & IBV_ACCESS_ON_DEMAND))
		return check_memlock(call, NULL, whole_pages(first->start, first->length));
	if (run != command_rereg_mr || !(again->flags & IBV_REREG_MR_CHANGE_TRANSLATION))
		return 0;
	error = object_get(call, OBJECT_MR, again->mr_handle, &old);
	if (error)
		return error;
	access = again->flags & IBV_REREG_MR_CHANGE_ACCESS ? again->access_flags
							   : old->region->access;
	return access & IBV_ACCESS_ON_DEMAND
		       ? 0
		       : check_memlock(call, old, whole_pages(again->start, again->length));
}

/* Only the model knows how large a ring is, so the queue is made first and taken apart again. */
static int check_queue(const struct call *call, command_function *run)
{
	static command_function *const makers[] = { command_create_cq,	command_create_cq_ex,
						    command_create_qp,	command_create_qp_ex,
						    command_create_srq, command_create_xsrq };
	const uint32_t *handle = call->out; /* with which each of their responses starts */

	for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
		const struct object *object =
			run == makers[i] ? call->file->objects[*handle] : NULL;
		const uint64_t wanted = pinned_by(object);
		const int error = wanted ? check_memlock(call, object, wanted) : 0;

		if (object && error) {
			object_destroy(call, object->kind, *handle, NULL);
			return error;
		}
	}
	return 0;
}

int run_within_memlock(const struct call *call, command_function *run)
{
	return check_registration(call, run) ?: run(call) ?: check_queue(call, run);
}

static int is_libibverbs_at(struct dl_phdr_info *file, size_t size, void *address)
{
	(void)size;
	for (unsigned int i = 0; i < file->dlpi_phnum && strstr(file->dlpi_name, "libibverbs");
	     i++) {
		const ElfW(Phdr) *segment = &file->dlpi_phdr[i];

		if ((uintptr_t)address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

/*
 * A program that hides pages by itself means to. libibverbs holds a mutex here, so dladdr() will
 * not do: it would wait for any constructor, which may be registering memory too.
 */
void uverbs_note_hidden_pages(const void *caller)
{
	if (!library_hides_pages && diag_checks(RULE_HIDDEN_FROM_CHILD) &&
	    dl_iterate_phdr(is_libibverbs_at, (void *)caller))
		library_hides_pages = true;
}

static int compare_addresses(const void *left, const void *right)
{
	const uint64_t a = (*(const struct object *const *)left)->region->address;
	const uint64_t b = (*(const struct object *const *)right)->region->address;

	return (a > b) - (a < b);
}

/* The program's pinned regions, by address, in an array for free(). */
static const struct object **list_regions(size_t *count)
{
	const struct object **regions;
	size_t room = 1;

	*count = 0;
	for (const struct uverbs_file *file = NULL; (file = next_file(file));)
		room += file->handles.issued;
	regions = calloc(room, sizeof(struct object *));
	if (!regions)
		return NULL;
	for (const struct uverbs_file *file = NULL; (file = next_file(file));) {
		for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
			const struct object *object = file->objects[handle];

			if (object && object->kind == OBJECT_MR && pinned_by(object) &&
			    !object_is_the_providers(file, object))
				regions[(*count)++] = object;
		}
	}
	qsort(regions, *count, sizeof(struct object *), compare_addresses);
	return regions;
}

/* Unregistered bytes in a page of a region. */
struct gap {
	const struct object *beside;
	uint64_t start, end;
};

static bool is_hidden(struct vma_reader *reader, const struct gap *gap)
{
	struct vma vma;

	return gap->start < gap->end && vma_next(reader, gap->start, &vma) &&
	       vma.start <= gap->start && (vma.flags & VMA_DONT_FORK);
}

static bool find_hidden_gap(struct vma_reader *reader, const struct object **regions, size_t count,
			    struct gap *gap)
{
	uint64_t covered = 0; /* where the regions so far end */

	for (size_t i = 0; i < count; i++) {
		const struct region *region = regions[i]->region;
		const uint64_t next = i + 1 < count ? regions[i + 1]->region->address : UINT64_MAX;

		*gap = (struct gap){ regions[i], MAX(covered, page_down(region->address)),
				     region->address };
		if (is_hidden(reader, gap))
			return true;
		covered = MAX(covered, region->address + region->length);
		*gap = (struct gap){ regions[i], covered, MIN(page_up(covered), next) };
		if (is_hidden(reader, gap))
			return true;
	}
	return false;
}

void uverbs_check_fork(void)
{
	const struct object **regions;
	struct vma_reader reader;
	struct gap gap;
	char name[80];
	size_t count;
	bool found;

	if (!library_hides_pages || !diag_checks(RULE_HIDDEN_FROM_CHILD))
		return;
	regions = list_regions(&count);
	vma_open_with_flags(&reader);
	found = find_hidden_gap(&reader, regions, count, &gap);
	vma_close(&reader);
	free(regions);
	if (!found)
		return;
	object_identify(gap.beside, name, sizeof(name));
	diag_report_after(
		(struct diag_origin){ "region from", gap.beside->site.stack },
		RULE_HIDDEN_FROM_CHILD,
		"the child of this fork() lacks the %" PRIu64 " unregistered bytes at %#" PRIx64
		", as ibv_fork_init() hides the whole pages of %s; give registered memory "
		"pages of its own, or start children with posix_spawn()",
		gap.end - gap.start, gap.start, name);
}
