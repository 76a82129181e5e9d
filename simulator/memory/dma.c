// SPDX-License-Identifier: MIT
/* The general copy: cuts both lists into runs that are wholly mapped or not, and moves each pair.
 */
#include "simulator/memory/dma.h"

#include <sys/param.h>
#include <sys/uio.h>

#include "simulator/memory/assist.h"
#include "simulator/memory/shareable/slices.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/system.h"

/* Below this, the two more system calls cost what the peer's help saves. */
enum {
	LEAST_ASSISTED = 64 << 10
};

struct cursor {
	const struct dma_list *list;
	const struct dma_piece *piece;
	uint64_t offset; /* in the piece */
};

struct run {
	const struct dma_list *list;
	uint8_t *mapped;
	uint8_t *guarded; /* a peer's shareable memory, which may fault */
	uint64_t address;
	uint32_t length;
};

static bool must_be_seen(const struct dma_list *list)
{
	return list->unannounced && list->space->process->under_valgrind;
}

/* Under --check, a copy by address finds memory that its owner has unmapped or protected. */
static bool may_use_offers(const struct dma_list *list, const struct region *region)
{
	return list->space != own_space && region->has_shared_memory && region->offers.count &&
	       !must_be_seen(list) && !diag_checks(RULE_STALE_REGISTRATION) &&
	       guarded_copy_is_possible();
}

/* Some byte must remain. */
static struct run next_run(struct cursor *cursor)
{
	struct space *space = cursor->list->space;
	const struct dma_piece *piece;
	const struct shared_span *span;
	struct run run;

	while (cursor->offset >= cursor->piece->length)
		cursor->offset -= cursor->piece++->length;
	piece = cursor->piece;
	run = (struct run){ .list = cursor->list,
			    .address = piece->address + cursor->offset,
			    .length = piece->length - cursor->offset };
	if (piece->mapped) {
		run.mapped = piece->mapped + cursor->offset;
		return run;
	}
	span = &piece->region->span;
	if (run.address < span->start) {
		run.length = MIN(run.length, span->start - run.address);
	} else if (run.address < span->end) {
		run.length = MIN(run.length, span->end - run.address);
		run.mapped = span_at(space, span, run.address);
	}
	if (!run.mapped && may_use_offers(run.list, piece->region))
		run.guarded = slice_at(space, piece->region->offers, run.address, &run.length);
	return run;
}

static enum dma_result failure(int error, enum dma_result fault)
{
	if (error == -EAGAIN)
		return DMA_PEER_BUSY;
	return error == -ESRCH ? DMA_PEER_DEAD : fault;
}

/* A run that is mapped has no bounce buffer. Within one space, both have the same. */
static enum dma_result copy_through(const struct run *to, struct bounce *target,
				    const struct run *from, struct bounce *source, uint32_t length)
{
	for (uint32_t done = 0, step; done < length; done += step) {
		const uint8_t *bytes =
			source ? bounce_buffer(from->list->space, source) : from->mapped + done;
		int error = 0;

		step = MIN(length - done, BOUNCE_BYTES);
		if (source)
			error = bounce_copy(from->list->space, source, false, from->address + done,
					    step);
		if (error)
			return failure(error, DMA_SOURCE_GONE);
		if (!target) {
			copy_in_order(to->mapped + done, bytes, step);
			continue;
		}
		if (target != source)
			memcpy(bounce_buffer(to->list->space, target), bytes, step);
		error = bounce_copy(to->list->space, target, true, to->address + done, step);
		if (error)
			return failure(error, DMA_TARGET_GONE);
	}
	return DMA_DONE;
}

/* The own space's buffers are held only by this process's threads, so they are waited for. */
static struct bounce *bounce_for(const struct run *run)
{
	struct bounce *bounce = NULL;

	while (!run->mapped && !(bounce = bounce_get(run->list->space)) &&
	       run->list->space == own_space)
		continue;
	return bounce;
}

static enum dma_result copy_by_owners(const struct run *to, const struct run *from, uint32_t length)
{
	struct bounce *source = bounce_for(from);
	struct bounce *target = source && !to->mapped && to->list->space == from->list->space
					? source
					: bounce_for(to);
	enum dma_result result = DMA_PEER_BUSY;

	if ((source || from->mapped) && (target || to->mapped))
		result = copy_through(to, target, from, source, length);
	if (source)
		bounce_put(source);
	if (target && target != source)
		bounce_put(target);
	return result;
}

/* One system call, between a run of any process and one that has an address in ours. */
static bool copy_by_call(const struct run *far, const struct run *near, bool to_far, uint32_t start,
			 uint32_t end)
{
	struct space *space = far->list->space;
	uint8_t *here = (near->mapped ?: as_pointer(near->address)) + start;
	const uint64_t there = far->address + start;
	const uint32_t length = end - start;
	const uint32_t body = length - last_store_size(to_far ? there : (uintptr_t)here, length);
	const struct iovec local[] = { { here, body }, { here + body, length - body } };
	/* Linux copies one local vector after the other, which puts the last store last. */
	const struct iovec remote = { as_pointer(there), length };
	long copied;

	VALGRIND_DISABLE_ERROR_REPORTING;
	copied = syscall(to_far ? SYS_process_vm_writev : SYS_process_vm_readv, (long)space->task,
			 local + !body, 2L - !body, &remote, 1L, 0L);
	VALGRIND_ENABLE_ERROR_REPORTING;
	if (copied < 0 && (errno == EPERM || errno == ENOSYS || errno == EACCES))
		space->task = 0;
	return copied == length;
}

/* The far side takes the first half if it is polling. The last store must wait for both. */
static bool copy_in_halves(const struct run *far, const struct run *near, bool to_far,
			   uint32_t length)
{
	struct space *space = far->list->space;
	const uint32_t half = page_down(far->address + length / 2) - far->address;
	const uint32_t end = length - sizeof(uint64_t);
	bool copied;

	if (length < LEAST_ASSISTED || space == own_space ||
	    !assist_begin(space, to_far, far->address, near->mapped ?: as_pointer(near->address),
			  half))
		return copy_by_call(far, near, to_far, 0, length);
	copied = copy_by_call(far, near, to_far, half, end);
	return (assist_end(space) || (copied && copy_by_call(far, near, to_far, 0, half))) &&
	       copied && copy_by_call(far, near, to_far, end, length);
}

static uint8_t *address_here(const struct run *run)
{
	if (run->mapped)
		return run->mapped;
	return run->list->space == own_space ? as_pointer(run->address) : run->guarded;
}

static enum dma_result copy_run(const struct run *to, const struct run *from, uint32_t length)
{
	const bool to_far = !to->mapped && (from->mapped || from->list->space == own_space);
	const struct run *far = to_far ? to : from, *near = to_far ? from : to;

	if (to->mapped && from->mapped) {
		copy_in_order(to->mapped, from->mapped, length);
		return DMA_DONE;
	}
	if (address_here(to) && address_here(from) && guarded_copy_is_possible() &&
	    guarded_copy(address_here(to), address_here(from), length,
			 last_store_size((uintptr_t)address_here(to), length)))
		return DMA_DONE;
	if (far->list->space->task && !must_be_seen(to->list) &&
	    copy_in_halves(far, near, to_far, length))
		return DMA_DONE;
	/* After a failed call too, since this way tells which side is at fault. */
	return copy_by_owners(to, from, length);
}

enum dma_result dma_copy_slowly(const struct dma_list *to, uint64_t to_offset,
				const struct dma_list *from, uint64_t from_offset, uint64_t length)
{
	struct cursor target = { to, to->pieces, to_offset };
	struct cursor source = { from, from->pieces, from_offset };
	const int saved_errno = errno;
	enum dma_result result = DMA_DONE;

	while (length && result == DMA_DONE) {
		const struct run to_run = next_run(&target), from_run = next_run(&source);
		const uint32_t step =
			MIN(MIN(to_run.length, from_run.length), MIN(length, 1U << 30));

		result = copy_run(&to_run, &from_run, step);
		target.offset += step;
		source.offset += step;
		length -= step;
	}
	errno = saved_errno;
	return result;
}

/* Our address for the bytes, if they lie in a list's first piece and the CPU may touch that. */
static inline uint8_t *first_piece_here(const struct dma_list *list, uint64_t offset,
					uint32_t length)
{
	const struct dma_piece *piece = list->pieces;

	return likely(length && list->space == own_space && offset + length <= piece->length &&
		      !piece->mapped && !piece->region->span.segment && guarded_copy_is_possible())
		       ? as_pointer(piece->address + offset)
		       : NULL;
}

enum dma_result dma_read(void *to, const struct dma_list *from, uint64_t offset, uint32_t length)
{
	const uint8_t *source = first_piece_here(from, offset, length);
	struct dma_list bytes;

	if (source && likely(guarded_copy(to, source, length, 0)))
		return DMA_DONE;
	dma_begin(&bytes, own_space);
	dma_add_bytes(&bytes, to, length);
	return dma_copy(&bytes, 0, from, offset, length);
}

enum dma_result dma_write(const struct dma_list *to, uint64_t offset, const void *from,
			  uint32_t length)
{
	uint8_t *target = first_piece_here(to, offset, length);
	struct dma_list bytes;

	if (target &&
	    likely(guarded_copy(target, from, length, last_store_size((uintptr_t)target, length))))
		return DMA_DONE;
	dma_begin(&bytes, own_space);
	dma_add_bytes(&bytes, from, length);
	return dma_copy(to, offset, &bytes, 0, length);
}
