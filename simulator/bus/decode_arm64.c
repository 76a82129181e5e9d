// SPDX-License-Identifier: MIT
/* Decodes AArch64's plain, paired, releasing and structure stores. */
#include <errno.h>
#include <string.h>

#include "simulator/bus/decode.h"
#include "simulator/observe/report/diag.h"

/* As a source of data or an offset, the stack pointer's number means zero. */
enum {
	ZERO_REGISTER = ARM64_SP
};

/* The two-bit field of paired and unscaled stores. Other values leave the base register alone. */
enum indexing {
	PLAIN_OFFSET,
	POST_INDEX = 1,
	PRE_INDEX = 3
};

struct instruction {
	uint32_t word;
	const struct arm64_cpu *cpu;
	struct decoded_store *store;
	uint64_t offset;
	enum indexing indexing;
};

static unsigned int bits(const struct instruction *in, unsigned int high, unsigned int low)
{
	return (in->word >> low) & ((2U << (high - low)) - 1);
}

static bool is_vector(const struct instruction *in)
{
	return bits(in, 26, 26);
}

static uint64_t general(const struct instruction *in, unsigned int number)
{
	return number == ZERO_REGISTER ? 0 : in->cpu->general[number];
}

static void append_lane(struct instruction *in, unsigned int number, unsigned int start,
			unsigned int size)
{
	memcpy(in->store->bytes + in->store->length, in->cpu->vector[number % 32] + start, size);
	in->store->length += size;
}

static void append_register(struct instruction *in, unsigned int number, unsigned int size)
{
	in->store->piece = size;
	if (is_vector(in)) {
		append_lane(in, number, 0, size);
		return;
	}
	store_integer(in->store->bytes + in->store->length, general(in, number), size);
	in->store->length += size;
}

/* Takes the one register of an STR. Returns log2 of its size, or -1 if this is a load. */
static int take_single(struct instruction *in)
{
	const unsigned int size = bits(in, 31, 30), operation = bits(in, 23, 22);
	const bool is_quad = is_vector(in) && operation == 2 && size == 0;
	const int shift = is_quad ? 4 : (int)size;

	if (operation && !is_quad)
		return -1;
	append_register(in, bits(in, 4, 0), 1U << shift);
	return shift;
}

static bool store_scaled(struct instruction *in)
{
	const int shift = take_single(in);

	if (shift < 0)
		return false;
	in->offset = (uint64_t)bits(in, 21, 10) << shift;
	return true;
}

static bool store_unscaled(struct instruction *in)
{
	in->offset = sign_extend(bits(in, 20, 12), 9);
	in->indexing = bits(in, 11, 10);
	return take_single(in) >= 0;
}

static bool store_indexed(struct instruction *in)
{
	const unsigned int option = bits(in, 15, 13);
	const int shift = take_single(in);

	if (shift < 0 || !(option & 2))
		return false;
	in->offset = general(in, bits(in, 20, 16));
	if (!(option & 1))
		in->offset = option & 4 ? sign_extend(in->offset, 32) : (uint32_t)in->offset;
	in->offset <<= bits(in, 12, 12) ? shift : 0;
	return true;
}

static bool store_release(struct instruction *in)
{
	append_register(in, bits(in, 4, 0), 1U << bits(in, 31, 30));
	return true;
}

static bool store_pair(struct instruction *in)
{
	const unsigned int operation = bits(in, 31, 30);
	const unsigned int size = 4U << (is_vector(in) ? operation : operation / 2);

	if (operation == 3 || (operation == 1 && !is_vector(in)))
		return false;
	append_register(in, bits(in, 4, 0), size);
	append_register(in, bits(in, 14, 10), size);
	in->offset = sign_extend(bits(in, 21, 15), 7) * size;
	in->indexing = bits(in, 24, 23);
	return true;
}

static bool finish_structure(struct instruction *in)
{
	const unsigned int step = bits(in, 20, 16);

	in->store->piece = in->store->length;
	if (!bits(in, 23, 23))
		return step == 0;
	in->indexing = POST_INDEX;
	in->offset = step == ZERO_REGISTER ? in->store->length : general(in, step);
	return true;
}

/* ST1 stores whole registers in turn. ST2 to ST4 take an element from each in turn. */
static bool store_structures(struct instruction *in)
{
	static const struct {
		uint8_t registers;
		bool interleaved;
	} shapes[16] = {
		[0] = { 4, true },  [2] = { 4, false }, [4] = { 3, true },   [6] = { 3, false },
		[7] = { 1, false }, [8] = { 2, true },	[10] = { 2, false },
	};
	const unsigned int shape = bits(in, 15, 12), register_size = bits(in, 30, 30) ? 16 : 8;
	const unsigned int step =
		shapes[shape].interleaved ? 1U << bits(in, 11, 10) : register_size;

	for (unsigned int start = 0; start < register_size; start += step) {
		for (unsigned int i = 0; i < shapes[shape].registers; i++)
			append_lane(in, bits(in, 4, 0) + i, start, step);
	}
	return shapes[shape].registers && finish_structure(in);
}

static bool store_lane(struct instruction *in)
{
	const unsigned int registers = (bits(in, 13, 13) << 1 | bits(in, 21, 21)) + 1;
	unsigned int start = bits(in, 30, 30) << 3 | bits(in, 12, 10);
	unsigned int size = 1U << bits(in, 15, 14);

	if (size == 8)
		return false;
	if (size == 4 && (start & 1)) {
		size = 8;
		start--;
	}
	if (start % size)
		return false;
	for (unsigned int i = 0; i < registers; i++)
		append_lane(in, bits(in, 4, 0) + i, start, size);
	return finish_structure(in);
}

static const struct {
	uint32_t mask, value;
	bool (*decode)(struct instruction *in);
} classes[] = {
	{ 0x3b000000, 0x39000000, store_scaled },     /* str x0, [x1, #8] */
	{ 0x3b200000, 0x38000000, store_unscaled },   /* stur, and str with write-back */
	{ 0x3b200c00, 0x38200800, store_indexed },    /* str x0, [x1, x2] */
	{ 0x3fff7c00, 0x089f7c00, store_release },    /* stlr */
	{ 0x3fe00c00, 0x19000000, store_unscaled },   /* stlur */
	{ 0x3a400000, 0x28000000, store_pair },	      /* stp, stnp */
	{ 0xbf600000, 0x0c000000, store_structures }, /* st4 {v0.2d-v3.2d}, [x0] */
	{ 0xbf400000, 0x0d000000, store_lane },	      /* st1 {v0.d}[1], [x0] */
};

int decode_arm64(uint32_t instruction, struct arm64_cpu *cpu, struct decoded_store *store)
{
	struct instruction in = { .word = instruction, .cpu = cpu, .store = store };
	uint64_t *base = &cpu->general[bits(&in, 9, 5)];
	size_t i = 0;

	*store = (struct decoded_store){ 0 };
	while (i < ARRAY_SIZE(classes) && (instruction & classes[i].mask) != classes[i].value)
		i++;
	if (i == ARRAY_SIZE(classes) || (is_vector(&in) && !cpu->has_vectors) ||
	    !classes[i].decode(&in))
		return -EILSEQ;

	store->address = *base + (in.indexing == POST_INDEX ? 0 : in.offset);
	if (in.indexing == POST_INDEX || in.indexing == PRE_INDEX)
		*base += in.offset;
	cpu->pc += ARM64_INSTRUCTION_SIZE;
	return 0;
}
