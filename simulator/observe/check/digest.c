// SPDX-License-Identifier: MIT
/* Digests of registered buffers, which tell whether they have changed. */
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/memcheck.h"

enum {
	CHUNK = 4096,
	LEAST_FOR_BLOCKS = 128,
};

static uint64_t mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

/* Fletcher's two sums, several at a time, which keeps up with a copy. Returns the bytes used. */
static uint32_t digest_blocks(uint64_t *digest, const uint8_t *bytes, uint32_t length)
{
	typedef uint64_t pair __attribute__((vector_size(16)));
	pair sums[4] = { 0 }, sums_of_sums[4] = { 0 }, words;
	uint32_t done = 0;

	while (length - done >= sizeof(sums)) {
#pragma GCC unroll 4
		for (unsigned int i = 0; i < ARRAY_SIZE(sums); i++, done += sizeof(words)) {
			memcpy(&words, bytes + done, sizeof(words));
			sums[i] += words;
			sums_of_sums[i] += sums[i];
		}
	}
#pragma GCC unroll 4
	for (unsigned int i = 0; i < ARRAY_SIZE(sums); i++)
		*digest = mix(*digest, mix(sums[i][0], 0) + mix(sums_of_sums[i][0], 1)) +
			  mix(mix(sums[i][1], 2), sums_of_sums[i][1]);
	return done;
}

static uint64_t digest_bytes(uint64_t digest, const uint8_t *bytes, uint32_t length)
{
	uint32_t done = length >= LEAST_FOR_BLOCKS ? digest_blocks(&digest, bytes, length) : 0;
	uint64_t word;

	for (; length - done >= sizeof(word); done += sizeof(word)) {
		memcpy(&word, bytes + done, sizeof(word));
		digest = mix(digest, word);
	}
	while (done < length)
		digest = mix(digest, bytes[done++]);
	return digest;
}

/* The chunks are the same whichever way the memory is reached, and that can change. */
static bool digest_access(struct space *space, const struct access *access, uint64_t *digest)
{
	DMA_LIST(list, space);

	if (dma_add(&list, access) != ACCESS_GRANTED)
		return false;
	for (uint64_t done = 0; done < access->length; done += CHUNK) {
		const uint32_t step = MIN(access->length - done, CHUNK);
		const uint8_t *mapped = list.pieces[0].mapped;
		uint8_t copy[CHUNK];

		if (!mapped && dma_read(copy, &list, done, step) != DMA_DONE)
			return false;
		*digest = digest_bytes(*digest, mapped ? mapped + done : copy, step);
	}
	return true;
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
