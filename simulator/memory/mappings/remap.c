// SPDX-License-Identifier: MIT
/* mremap() of a mapping that the simulator has cut in pieces. */
#include "simulator/memory/mappings/remap.h"

#include <sys/param.h>

#include "simulator/memory/share/pages.h"
#include "simulator/runtime/system.h"

enum {
	MOVE_TO = MREMAP_MAYMOVE | MREMAP_FIXED,
	MARKS = VMA_RANDOM | VMA_SEQUENTIAL,
};

/* A request in whole pages. */
struct pieces {
	remap_function *remap;
	int flags;
	uint64_t start;
	uint64_t kept, added, dropped; /* bytes */
	struct vma last;	       /* that holds some of those kept, with its flags */
};

static atomic_bool has_split;

void remap_note_split(void)
{
	has_split = true;
}

static bool is_anonymous(const struct vma *vma)
{
	return !vma->inode || pages_segment(vma);
}

/* Whether the two would be one mapping, but for the simulator. */
static bool continues(const struct vma *vma, const struct vma *next)
{
	if (next->start != vma->end || next->protection != vma->protection ||
	    next->protection_key != vma->protection_key ||
	    ((pages_flags(next) ^ pages_flags(vma)) & ~MARKS))
		return false;
	if (is_anonymous(vma) || is_anonymous(next))
		return is_anonymous(vma) && is_anonymous(next);
	return next->inode == vma->inode && next->device == vma->device &&
	       next->shared == vma->shared &&
	       next->offset - vma->offset == next->start - vma->start;
}

static bool find_last(struct pieces *pieces)
{
	struct vma_reader reader;
	struct vma next;
	bool whole;

	vma_open_with_flags(&reader);
	whole = vma_next(&reader, pieces->start, &pieces->last) &&
		pieces->last.start <= pieces->start;
	while (whole && pieces->last.end < pieces->start + pieces->kept) {
		whole = vma_next(&reader, pieces->last.end, &next) &&
			continues(&pieces->last, &next);
		if (whole)
			pieces->last = next;
	}
	vma_close(&reader);
	return whole;
}

/* A segment must not grow: its file may hold other bytes there than zeros. */
static bool add_private_pages(const struct pieces *pieces, uint64_t start, int placement)
{
	struct vma added = pieces->last;

	added.start = start + pieces->kept;
	added.end = added.start + pieces->added;
	return pages_map_private(&added, placement);
}

static bool grow_in_place(const struct pieces *pieces)
{
	const uint64_t page = getpagesize();

	if (pages_segment(&pieces->last))
		return add_private_pages(pieces, pieces->start, MAP_FIXED_NOREPLACE);
	return pieces->remap(as_pointer(pieces->start + pieces->kept - page), page,
			     page + pieces->added, 0) != MAP_FAILED;
}

/* Returns how many bytes it has moved. The last piece grows by `added`. */
static uint64_t move_each(const struct pieces *pieces, uint64_t to, uint64_t from, uint64_t length,
			  uint64_t added)
{
	uint64_t done = 0;
	struct vma vma;

	while (done < length && vma_at(from + done, &vma)) {
		const uint64_t step = MIN(vma.end - from, length) - done;

		if (pieces->remap(as_pointer(from + done), step,
				  step + (done + step == length ? added : 0),
				  MOVE_TO | (pieces->flags & MREMAP_DONTUNMAP),
				  as_pointer(to + done)) == MAP_FAILED)
			break;
		done += step;
	}
	return done;
}

static void *move(const struct pieces *pieces, void *target)
{
	const uint64_t length = pieces->kept + pieces->added;
	const bool fixed = pieces->flags & MREMAP_FIXED;
	const bool add_apart = pieces->added && pages_segment(&pieces->last);
	uint8_t *place = sys_mmap(fixed ? (uintptr_t)target : 0, length, PROT_NONE,
				  MAP_PRIVATE | MAP_ANONYMOUS | (fixed ? MAP_FIXED : 0), -1, 0);
	uint64_t moved = 0;

	if (!place)
		return MAP_FAILED;
	if (!add_apart || add_private_pages(pieces, (uintptr_t)place, MAP_FIXED))
		moved = move_each(pieces, (uintptr_t)place, pieces->start, pieces->kept,
				  add_apart ? 0 : pieces->added);
	if (moved == pieces->kept) {
		if (pieces->dropped)
			sys_munmap(as_pointer(pieces->start + pieces->kept), pieces->dropped);
		return place;
	}
	if (move_each(pieces, pieces->start, (uintptr_t)place, moved, 0) == moved)
		sys_munmap(place, length);
	errno = ENOMEM;
	return MAP_FAILED;
}

static void *remap_pieces(struct pieces *pieces, void *target)
{
	if (!find_last(pieces)) {
		errno = EFAULT;
		return MAP_FAILED;
	}
	if (pieces->added && !(pieces->flags & MREMAP_FIXED) && grow_in_place(pieces))
		return as_pointer(pieces->start);
	if (pieces->flags & MREMAP_MAYMOVE)
		return move(pieces, target);
	errno = ENOMEM;
	return MAP_FAILED;
}

/* Of requests that Linux would refuse outright, it is left to say so. */
static bool grows_a_segment(const struct pieces *pieces, uint64_t target)
{
	const bool is_valid =
		pieces->flags == MOVE_TO
			? target == page_down(target) &&
				  (target >= pieces->start + pieces->kept ||
				   target + pieces->kept + pieces->added <= pieces->start)
			: !(pieces->flags & ~MREMAP_MAYMOVE);
	struct vma vma;

	return pieces->added && is_valid && pieces->start == page_down(pieces->start) &&
	       pages_are_started() && vma_at(pieces->start + pieces->kept - 1, &vma) &&
	       pages_segment(&vma);
}

static void *ask_linux(const struct remapping *request)
{
	return request->remap(request->start, request->old_length, request->new_length,
			      request->flags, request->target);
}

void *remap(const struct remapping *request)
{
	const int saved_errno = errno;
	const uint64_t old_length = page_up(request->old_length);
	const uint64_t new_length = page_up(request->new_length);
	const uint64_t kept = MIN(old_length, new_length);
	struct pieces pieces = { .remap = request->remap,
				 .flags = request->flags,
				 .start = (uintptr_t)request->start,
				 .kept = kept,
				 .added = new_length - kept,
				 .dropped = old_length - kept };
	void *result;

	if (!has_split || !kept)
		return ask_linux(request);
	if (!grows_a_segment(&pieces, (uintptr_t)request->target)) {
		result = ask_linux(request);
		if (result != MAP_FAILED || errno != EFAULT)
			return result;
	}
	result = remap_pieces(&pieces, request->target);
	if (result != MAP_FAILED)
		errno = saved_errno;
	return result;
}
