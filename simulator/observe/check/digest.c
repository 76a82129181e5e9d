// SPDX-License-Identifier: MIT
/* Digests of registered buffers, which tell whether they have changed. */
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/system.h"

/* No sanitizer sees an adapter read. */
#define UNSEEN __attribute__((no_sanitize("address", "thread")))

enum {
	CHUNK = 4096,
	LEAST_FOR_BLOCKS = 128,
};

/* A call would make the compiler keep the sums below in memory. */
static inline __attribute__((always_inline)) uint64_t mix(uint64_t digest, uint64_t value)
{
	digest = (digest ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word __attribute__((aligned(1), may_alias));

static inline __attribute__((always_inline)) uint64_t mix_sums(uint64_t digest, pair sum,
							       pair sum_of_sums)
{
	return mix(digest, mix(sum[0], 0) + mix(sum_of_sums[0], 1)) +
	       mix(mix(sum[1], 2), sum_of_sums[1]);
}

/* Fletcher's two sums, several at a time, which keeps up with a copy. Returns the bytes used. */
static UNSEEN uint32_t digest_blocks(uint64_t *digest, const uint8_t *bytes, uint32_t length)
{
	const uint32_t count = length / (4 * sizeof(pair)) * 4;
	const pair *pairs = (const pair *)bytes;
	pair a = { 0 }, b = a, c = a, d = a, all_a = a, all_b = a, all_c = a, all_d = a;

	for (const pair *next = pairs; next != pairs + count; next += 4) {
		all_a += a += next[0];
		all_b += b += next[1];
		all_c += c += next[2];
		all_d += d += next[3];
	}
	*digest = mix_sums(mix_sums(*digest, a, all_a), b, all_b);
	*digest = mix_sums(mix_sums(*digest, c, all_c), d, all_d);
	return count * sizeof(pair);
}

static UNSEEN void digest_chunk(const uint8_t *bytes, uint32_t length, uint64_t *digest)
{
	uint32_t done = length >= LEAST_FOR_BLOCKS ? digest_blocks(digest, bytes, length) : 0;

	for (; length - done >= sizeof(word); done += sizeof(word))
		*digest = mix(*digest, *(const word *)(bytes + done));
	while (done < length)
		*digest = mix(*digest, bytes[done++]);
}

/* The chunks are the same whichever way the memory is reached, and that can change. */
static void digest_in_place(const uint8_t *bytes, uint32_t length, uint64_t *digest)
{
	for (uint64_t done = 0; done < length; done += CHUNK)
		digest_chunk(bytes + done, MIN(length - done, CHUNK), digest);
}

static bool digest_by_copy(const struct dma_list *list, uint64_t *digest)
{
	for (uint64_t done = 0; done < list->length; done += CHUNK) {
		const uint32_t step = MIN(list->length - done, CHUNK);
		uint8_t copy[CHUNK];

		if (dma_read(copy, list, done, step) != DMA_DONE)
			return false;
		digest_chunk(copy, step, digest);
	}
	return true;
}

static bool digest_access(struct space *space, const struct access *access, uint64_t *digest)
{
	DMA_LIST(list, space);
	const struct dma_piece *piece = list.pieces;

	if (dma_add(&list, access) != ACCESS_GRANTED)
		return false;
	if (piece->mapped) {
		digest_in_place(piece->mapped, piece->length, digest);
		return true;
	}
	if (space == own_space && !piece->region->span.segment && guarded_copy_is_possible())
		return guarded_read(as_pointer(piece->address), piece->length, digest_in_place,
				    digest);
	return digest_by_copy(&list, digest);
}

bool digest_list(struct space *space, uint32_t pd, const struct buffer_list *list, uint64_t most,
		 uint64_t *digest)
{
	uint64_t done = 0;

	*digest = 0;
	for (uint32_t i = 0; i < list->count && done < most; i++) {
		const struct buffer *buffer = &list->buffers[i];
		const struct access access = { .key = buffer->key,
					       .pd = pd,
					       .iova = buffer->address,
					       .length = MIN(buffer->length, most - done) };

		if (buffer->inline_data || !buffer->length)
			continue;
		if (!digest_access(space, &access, digest))
			return false;
		done += access.length;
	}
	/* A buffer may hold bytes that were never set. */
	VALGRIND_MAKE_MEM_DEFINED(digest, sizeof(*digest));
	return done;
}
