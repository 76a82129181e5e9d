// SPDX-License-Identifier: MIT
/* The general copy: cuts both lists into runs that are wholly mapped or not, and moves each pair.
 */
#include "simulator/memory/dma.h"

#include <sys/param.h>
#include <sys/uio.h>

#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/system.h"

/* About as many as cost what moving a small region does. */
enum {
	HOT_COPIES = 64
};

struct cursor {
	const struct dma_list *list;
	const struct dma_piece *piece;
	uint64_t offset; /* in the piece */
};

struct run {
	const struct dma_list *list;
	uint8_t *mapped;
	uint64_t address;
	uint32_t length;
};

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
	if (!run.mapped && piece->region->wants_sharing && ++piece->region->copies >= HOT_COPIES)
		space->file->hot_region = piece->region - space->file->regions + 1;
	return run;
}

static enum dma_result failure(int error, enum dma_result fault)
{
	return error == -ESRCH ? DMA_PEER_DEAD : fault;
}

static enum dma_result copy_by_errand(const struct run *to, const struct run *from, uint32_t length)
{
	uint8_t *source_bounce = from->list->space->file->bounce[from->list->lane];
	uint8_t *target_bounce = to->list->space->file->bounce[to->list->lane];

	for (uint32_t done = 0, step; done < length; done += step) {
		const uint8_t *source = from->mapped ? from->mapped + done : source_bounce;
		int error = 0;

		step = MIN(length - done, BOUNCE_BYTES);
		if (!from->mapped)
			error = errand_copy(from->list->space, from->list->lane, false,
					    from->address + done, step);
		if (error)
			return failure(error, DMA_SOURCE_GONE);
		if (to->mapped) {
			copy_in_order(to->mapped + done, source, step);
			continue;
		}
		memmove(target_bounce, source, step);
		error = errand_copy(to->list->space, to->list->lane, true, to->address + done,
				    step);
		if (error)
			return failure(error, DMA_TARGET_GONE);
	}
	return DMA_DONE;
}

/* One system call, between a run of any process and one that has an address in ours. */
static bool copy_by_call(const struct run *far, const struct run *near, bool to_far,
			 uint32_t length)
{
	struct space *space = far->list->space;
	uint8_t *here = near->mapped ? near->mapped : as_pointer(near->address);
	const uint32_t body =
		length - last_store_size(to_far ? far->address : (uintptr_t)here, length);
	const struct iovec local[] = { { here, body }, { here + body, length - body } };
	/* Linux copies one local vector after the other, which puts the last store last. */
	const struct iovec remote = { as_pointer(far->address), length };
	long copied;

	VALGRIND_DISABLE_ERROR_REPORTING;
	copied = syscall(to_far ? SYS_process_vm_writev : SYS_process_vm_readv, space->process->pid,
			 local + !body, 2L - !body, &remote, 1L, 0L);
	VALGRIND_ENABLE_ERROR_REPORTING;
	if (copied < 0 && (errno == EPERM || errno == ENOSYS || errno == EACCES))
		space->copy_by_owner = true;
	return copied == length;
}

static enum dma_result copy_run(const struct run *to, const struct run *from, uint32_t length)
{
	const bool to_far = !to->mapped && (from->mapped || from->list->space == own_space);
	const struct run *far = to_far ? to : from, *near = to_far ? from : to;
	const bool must_be_seen = to->list->unannounced && to->list->space->process->under_valgrind;

	if (to->mapped && from->mapped) {
		copy_in_order(to->mapped, from->mapped, length);
		return DMA_DONE;
	}
	if (!far->list->space->copy_by_owner && !must_be_seen &&
	    copy_by_call(far, near, to_far, length))
		return DMA_DONE;
	/* After a failed call too, since this way tells which side is at fault. */
	return copy_by_errand(to, from, length);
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

enum dma_result dma_read(void *to, const struct dma_list *from, uint64_t offset, uint32_t length)
{
	struct dma_list bytes;

	dma_begin(&bytes, own_space, 0);
	dma_add_bytes(&bytes, to, length);
	return dma_copy(&bytes, 0, from, offset, length);
}

enum dma_result dma_write(const struct dma_list *to, uint64_t offset, const void *from,
			  uint32_t length)
{
	struct dma_list bytes;

	dma_begin(&bytes, own_space, 0);
	dma_add_bytes(&bytes, from, length);
	return dma_copy(to, offset, &bytes, 0, length);
}
