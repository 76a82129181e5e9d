// SPDX-License-Identifier: MIT
/* Decodes the x86-64 instructions that write memory without needing what it held. */
#include <errno.h>
#include <string.h>

#include "simulator/bus/decode.h"
#include "simulator/observe/report/diag.h"

enum encoding {
	LEGACY = 1,
	VEX = 2,
	EVEX = 4,
	ANY_ENCODING = LEGACY | VEX | EVEX
};
enum opcode_map {
	MAP_PLAIN,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A
};
/* The prefix that selects among vector instructions, numbered as in VEX. */
enum selector {
	SELECT_NONE,
	SELECT_66,
	SELECT_F3,
	SELECT_F2
};

struct instruction {
	const uint8_t *code;
	size_t available;
	size_t length; /* read so far; above available if it is cut short */

	enum encoding encoding;
	enum opcode_map map;
	enum selector selector;
	uint8_t opcode;
	bool has_66, has_rex, wide, short_address;
	unsigned int vector_size;
	/* Each starts as the high bits that a prefix gives. */
	unsigned int reg, index, base;

	uint64_t address;
	bool ip_relative;
};

static uint8_t next_byte(struct instruction *in)
{
	const size_t at = in->length++;

	return at < in->available ? in->code[at] : 0;
}

static uint64_t next_signed(struct instruction *in, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint64_t)next_byte(in) << (8 * i);
	return sign_extend(value, 8 * size);
}

/* Takes R, X and B from bits 2, 1 and 0. */
static void extend_registers(struct instruction *in, unsigned int bits)
{
	in->reg = (bits & 4) << 1;
	in->index = (bits & 2) << 2;
	in->base = (bits & 1) << 3;
}

static void read_vex(struct instruction *in, bool two_bytes)
{
	uint8_t byte = next_byte(in);

	in->encoding = VEX;
	extend_registers(in, (~byte >> 5) & (two_bytes ? 4 : 7));
	in->map = two_bytes ? MAP_0F : byte & 0x1f;
	if (!two_bytes) {
		byte = next_byte(in);
		in->wide = byte & 0x80;
	}
	in->selector = byte & 3;
	in->vector_size = byte & 4 ? 32 : 16;
}

/* A masked store writes only some of its bytes, and is refused. */
static bool read_evex(struct instruction *in)
{
	const uint8_t first = next_byte(in), second = next_byte(in), third = next_byte(in);

	in->encoding = EVEX;
	extend_registers(in, (~first >> 5) & 7);
	in->reg |= ~first & 0x10;
	in->map = first & 0x0f;
	in->wide = second & 0x80;
	in->selector = second & 3;
	in->vector_size = 16U << ((third >> 5) & 3);
	return (second & 4) && !(third & 0x97) && in->vector_size <= STORE_MAX;
}

/* Returns the first byte that is not one. */
static uint8_t read_legacy_prefixes(struct instruction *in)
{
	for (;;) {
		const uint8_t byte = next_byte(in);

		switch (byte) {
		case 0x66:
			in->has_66 = true;
			in->selector = in->selector ?: SELECT_66;
			break;
		case 0xf2:
		case 0xf3:
			in->selector = byte == 0xf3 ? SELECT_F3 : SELECT_F2;
			break;
		case 0x67:
			in->short_address = true;
			break;
		case 0x26: /* segments that mean nothing, which assemblers use as padding */
		case 0x2e:
		case 0x36:
		case 0x3e:
			break;
		default:
			return byte;
		}
	}
}

static bool read_opcode(struct instruction *in)
{
	uint8_t byte = read_legacy_prefixes(in);

	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
		if (byte != 0x62)
			read_vex(in, byte == 0xc5);
		else if (!read_evex(in))
			return false;
		in->opcode = next_byte(in);
		return in->map != MAP_PLAIN;
	}
	if ((byte & 0xf0) == 0x40) {
		in->has_rex = true;
		in->wide = byte & 8;
		extend_registers(in, byte);
		byte = next_byte(in);
	}
	if (byte == 0x0f) {
		in->map = MAP_0F;
		byte = next_byte(in);
		if (byte == 0x38 || byte == 0x3a) {
			in->map = byte == 0x38 ? MAP_0F38 : MAP_0F3A;
			byte = next_byte(in);
		}
	}
	in->opcode = byte;
	return true;
}

/* Reads ModRM, SIB and displacement. EVEX counts a short displacement in units of the operand. */
static bool read_operands(struct instruction *in, const struct x86_cpu *cpu, unsigned int size)
{
	const uint8_t modrm = next_byte(in);
	const unsigned int mode = modrm >> 6;
	unsigned int base = modrm & 7;

	in->reg |= (modrm >> 3) & 7;
	if (mode == 3)
		return false;
	in->ip_relative = mode == 0 && base == X86_BP;
	if (base == X86_SP) {
		const uint8_t sib = next_byte(in);

		in->index |= (sib >> 3) & 7;
		if (in->index != X86_SP)
			in->address = cpu->general[in->index] << (sib >> 6);
		base = sib & 7;
	}
	if (mode != 0 || base != X86_BP)
		in->address += cpu->general[in->base | base];
	if (mode == 1)
		in->address += next_signed(in, 1) * (in->encoding == EVEX ? size : 1);
	else if (mode == 2 || base == X86_BP)
		in->address += next_signed(in, 4);
	return true;
}

/* Called when the whole instruction has been read. Nothing can fail after it. */
static bool retire(const struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store,
		   unsigned int size)
{
	if (in->length > in->available)
		return false;
	cpu->ip += in->length;
	store->address = in->address + (in->ip_relative ? cpu->ip : 0);
	if (in->short_address)
		store->address = (uint32_t)store->address;
	store->length = store->piece = size;
	return true;
}

static unsigned int integer_size(const struct instruction *in)
{
	if (in->map == MAP_PLAIN && !(in->opcode & 1))
		return 1;
	if (in->wide)
		return 8;
	return in->has_66 ? 2 : 4;
}

enum integer_form {
	MOVE,
	SWAP_BYTES,
	EXCHANGE
};

static bool store_register(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store,
			   enum integer_form form)
{
	const unsigned int size = integer_size(in);
	unsigned int shift = 0;
	uint64_t value;

	if (!read_operands(in, cpu, size) || !retire(in, cpu, store, size))
		return false;
	if (size == 1 && !in->has_rex && in->reg >= X86_SP) { /* ah, ch, dh, bh */
		in->reg -= X86_SP;
		shift = 8;
	}
	value = cpu->general[in->reg] >> shift;
	if (form == SWAP_BYTES)
		value = __builtin_bswap64(value) >> (64 - 8 * size);
	store_integer(store->bytes, value, size);
	/* Compilers use xchg for a store with a fence. Registers that are write-only read as 0. */
	if (form == EXCHANGE)
		cpu->general[in->reg] &=
			size >= 4 ? 0 : ~(((UINT64_C(1) << 8 * size) - 1) << shift);
	return true;
}

static bool store_immediate(struct instruction *in, struct x86_cpu *cpu,
			    struct decoded_store *store)
{
	const unsigned int size = integer_size(in);

	if (!read_operands(in, cpu, size) || (in->reg & 7))
		return false;
	store_integer(store->bytes, next_signed(in, size < 4 ? size : 4), size);
	return retire(in, cpu, store, size);
}

static bool store_absolute(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store)
{
	in->address = next_signed(in, in->short_address ? 4 : 8);
	store_integer(store->bytes, cpu->general[X86_AX], integer_size(in));
	return retire(in, cpu, store, integer_size(in));
}

static bool store_string(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store,
			 bool copies)
{
	const unsigned int size = integer_size(in);
	const uint64_t step = cpu->backwards ? -(uint64_t)size : size;
	const bool repeats = in->selector >= SELECT_F3;

	in->address = cpu->general[X86_DI];
	if (in->short_address || (repeats && !cpu->general[X86_CX]) ||
	    !retire(in, cpu, store, size))
		return false;
	cpu->general[X86_DI] += step;
	if (copies) {
		store->copies = true;
		store->source = cpu->general[X86_SI];
		cpu->general[X86_SI] += step;
	} else {
		store_integer(store->bytes, cpu->general[X86_AX], size);
	}
	if (repeats && --cpu->general[X86_CX])
		cpu->ip -= in->length;
	return true;
}

static bool store_plain(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store)
{
	switch (in->opcode & ~1) {
	case 0x86:
		return store_register(in, cpu, store, EXCHANGE);
	case 0x88:
		return store_register(in, cpu, store, MOVE);
	case 0xa2:
		return store_absolute(in, cpu, store);
	case 0xa4:
		return store_string(in, cpu, store, true);
	case 0xaa:
		return store_string(in, cpu, store, false);
	case 0xc6:
		return store_immediate(in, cpu, store);
	default:
		return false;
	}
}

enum {
	WHOLE_VECTOR = 0,
	FOUR_OR_EIGHT = 0xff
};

#define WITH(selector) (1U << SELECT_##selector)

/* In map 0F3A an immediate chooses which part of the register is stored. */
static const struct vector_form {
	uint8_t map, opcode, selectors, encodings, size, start;
} vector_forms[] = {
	{ MAP_0F, 0x11, WITH(NONE) | WITH(66), ANY_ENCODING, WHOLE_VECTOR, 0 }, /* movups */
	{ MAP_0F, 0x11, WITH(F3), ANY_ENCODING, 4, 0 },				/* movss */
	{ MAP_0F, 0x11, WITH(F2), ANY_ENCODING, 8, 0 },				/* movsd */
	{ MAP_0F, 0x13, WITH(NONE) | WITH(66), ANY_ENCODING, 8, 0 },		/* movlps */
	{ MAP_0F, 0x17, WITH(NONE) | WITH(66), ANY_ENCODING, 8, 8 },		/* movhps */
	{ MAP_0F, 0x29, WITH(NONE) | WITH(66), ANY_ENCODING, WHOLE_VECTOR, 0 }, /* movaps */
	{ MAP_0F, 0x2b, WITH(NONE) | WITH(66), ANY_ENCODING, WHOLE_VECTOR, 0 }, /* movntps */
	{ MAP_0F, 0x7e, WITH(66), ANY_ENCODING, FOUR_OR_EIGHT, 0 },		/* movd */
	{ MAP_0F, 0x7f, WITH(66) | WITH(F3), ANY_ENCODING, WHOLE_VECTOR, 0 },	/* movdqa */
	{ MAP_0F, 0x7f, WITH(F2), EVEX, WHOLE_VECTOR, 0 },			/* vmovdqu8 */
	{ MAP_0F, 0xd6, WITH(66), ANY_ENCODING, 8, 0 },				/* movq */
	{ MAP_0F, 0xe7, WITH(66), ANY_ENCODING, WHOLE_VECTOR, 0 },		/* movntdq */
	{ MAP_0F3A, 0x14, WITH(66), ANY_ENCODING, 1, 0 },			/* pextrb */
	{ MAP_0F3A, 0x15, WITH(66), ANY_ENCODING, 2, 0 },			/* pextrw */
	{ MAP_0F3A, 0x16, WITH(66), ANY_ENCODING, FOUR_OR_EIGHT, 0 },		/* pextrd */
	{ MAP_0F3A, 0x17, WITH(66), ANY_ENCODING, 4, 0 },			/* extractps */
	{ MAP_0F3A, 0x19, WITH(66), VEX | EVEX, 16, 0 },			/* vextractf128 */
	{ MAP_0F3A, 0x39, WITH(66), VEX | EVEX, 16, 0 },			/* vextracti128 */
	{ MAP_0F3A, 0x1b, WITH(66), EVEX, 32, 0 },				/* vextractf64x4 */
	{ MAP_0F3A, 0x3b, WITH(66), EVEX, 32, 0 },				/* vextracti64x4 */
};

static bool store_vector(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store,
			 const struct vector_form *form)
{
	unsigned int size = form->size, start = form->start;

	if (size == WHOLE_VECTOR)
		size = in->vector_size;
	else if (size == FOUR_OR_EIGHT)
		size = in->wide ? 8 : 4;
	if (!cpu->has_vectors || size > in->vector_size || !read_operands(in, cpu, size))
		return false;
	if (in->map == MAP_0F3A)
		start = next_byte(in) * size % in->vector_size;
	memcpy(store->bytes, cpu->vector[in->reg] + start, size);
	return retire(in, cpu, store, size);
}

static bool store_escaped(struct instruction *in, struct x86_cpu *cpu, struct decoded_store *store)
{
	if (in->encoding == LEGACY && in->selector <= SELECT_66) {
		if (in->map == MAP_0F38 && in->opcode == 0xf1) /* movbe */
			return store_register(in, cpu, store, SWAP_BYTES);
		if ((in->map == MAP_0F && in->opcode == 0xc3) || /* movnti */
		    (in->map == MAP_0F38 && in->opcode == 0xf9)) /* movdiri */
			return !in->has_66 && store_register(in, cpu, store, MOVE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(vector_forms); i++) {
		const struct vector_form *form = &vector_forms[i];

		if (form->map == in->map && form->opcode == in->opcode &&
		    (form->selectors & (1U << in->selector)) && (form->encodings & in->encoding))
			return store_vector(in, cpu, store, form);
	}
	return false;
}

int decode_x86(const uint8_t *code, size_t available, struct x86_cpu *cpu,
	       struct decoded_store *store)
{
	struct instruction in = {
		.code = code,
		.available = available < X86_INSTRUCTION_MAX ? available : X86_INSTRUCTION_MAX,
		.encoding = LEGACY,
		.vector_size = 16,
	};

	*store = (struct decoded_store){ 0 };
	if (!read_opcode(&in))
		return -EILSEQ;
	if (in.map == MAP_PLAIN)
		return store_plain(&in, cpu, store) ? 0 : -EILSEQ;
	return store_escaped(&in, cpu, store) ? 0 : -EILSEQ;
}
