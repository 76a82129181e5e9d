// SPDX-License-Identifier: MIT
// What every target has: libFuzzer's entry points, a check, and a reader for the input.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Runs once, before the first input. */
void fuzz_setup(char *const *argv);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define CHECK(condition)                                                                        \
	((condition) ? (void)0                                                                  \
		     : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), \
			abort()))

/*
 * Past its end an input reads as zeros. No call or initializer takes two choices: compilers differ
 * on their order, and a seed must mean the same in every build.
 */
struct input {
	const uint8_t *data;
	size_t size;
};

static inline uint8_t take_byte(struct input *in)
{
	if (!in->size)
		return 0;
	in->size--;
	return *in->data++;
}

static inline void take_bytes(struct input *in, void *to, size_t count)
{
	for (size_t i = 0; i < count; i++)
		((uint8_t *)to)[i] = take_byte(in);
}

/* The bound is from 1 to 65536. */
static inline uint32_t take_below(struct input *in, uint32_t bound)
{
	uint32_t value = take_byte(in);

	if (bound > 256)
		value = value << 8 | take_byte(in);
	return value % bound;
}

static inline bool take_bool(struct input *in)
{
	return take_byte(in) & 1;
}

/* True for one byte in sixteen, and never for 0. */
static inline bool take_rarely(struct input *in)
{
	return take_byte(in) >= 0xf0;
}

/* Mostly a small number, or one at or beside a power of two, but any is possible. */
static inline uint32_t take_number(struct input *in)
{
	uint32_t code = take_byte(in), value = 0;

	if (code < 0x80)
		return code % 16;
	if (code < 0xa0)
		return 1U << code % 32;
	if (code < 0xc0)
		return UINT32_MAX >> code % 32;
	if (code < 0xe0)
		return take_byte(in);
	for (int i = 0; i < 4; i++)
		value = value << 8 | take_byte(in);
	return value;
}

/* Changes a few bytes or words of something valid, which gets much further than noise does. */
static inline void take_edits(struct input *in, void *object, size_t size)
{
	for (uint32_t edits = size >= sizeof(uint32_t) ? take_below(in, 8) : 0; edits; edits--) {
		uint32_t kind = take_below(in, 3), value = take_number(in);
		size_t at = take_below(in, size);

		if (kind == 2) {
			((uint8_t *)object)[at] = value;
		} else if (at / 4 < size / 4) {
			value = kind ? __builtin_bswap32(value) : value;
			memcpy((uint8_t *)object + at / 4 * 4, &value, sizeof(value));
		}
	}
}
