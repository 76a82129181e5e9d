// SPDX-License-Identifier: MIT
/* Judges the stores to a register page. */
#include "simulator/bus/assembly.h"

#include <stdio.h>
#include <string.h>

enum {
	WORD = 4,
	BYTES_SHOWN = 8,
	BLUEFLAME_HEADER = 8
};

#define DOORBELL_CURE "write a doorbell with one store, or as two ascending halves under a lock"
#define BLUEFLAME_CURE                                                                        \
	"copy whole 64-byte blocks with ascending word stores under the context's lock, and " \
	"never with memcpy()"

struct store_text {
	char text[96];
};

static struct store_text describe(const struct bus_store *store)
{
	struct store_text result;
	char hex[2 * BYTES_SHOWN + 1] = "";

	for (size_t i = 0; i < store->width && i < BYTES_SHOWN; i++)
		sprintf(hex + 2 * i, "%02x", store->bytes[i]);
	snprintf(result.text, sizeof(result.text), "%u byte%s (%s%s) at 0x%x by thread %d",
		 store->width, store->width == 1 ? "" : "s", hex,
		 store->width > BYTES_SHOWN ? "..." : "", store->offset, store->thread);
	return result;
}

static void append(struct assembly *assembly, const struct bus_store *store)
{
	struct register_write *write = &assembly->write;

	if (!write->length)
		write->offset = store->offset;
	memcpy(write->bytes + write->length, store->bytes, store->width);
	write->length += store->width;
}

static bool continues(const struct assembly *assembly, const struct bus_store *store)
{
	return store->thread == assembly->last.thread &&
	       store->offset == assembly->write.offset + assembly->write.length;
}

static void spoil(struct assembly *assembly)
{
	assembly->write.length = 0;
	assembly->spoilt = true;
}

static uint32_t doorbell_width(const struct register_ops *registers, enum register_page kind,
			       uint32_t offset)
{
	if (kind == PAGE_DOORBELL32)
		return offset % WORD ? 0 : WORD;
	return registers->doorbell_width(offset);
}

static void refuse_doorbell_store(const struct register_ops *registers, enum register_page kind,
				  const struct bus_store *store)
{
	for (uint32_t back = 0; back < 2 * WORD && back <= store->offset; back++) {
		const uint32_t width = doorbell_width(registers, kind, store->offset - back);

		if (back + store->width <= width) {
			diag_report(
				RULE_TORN_DOORBELL,
				"the %u-bit doorbell at 0x%x got a lone piece, %s; " DOORBELL_CURE,
				8 * width, store->offset - back, describe(store).text);
			return;
		}
	}
	diag_report(
		RULE_BAD_DOORBELL,
		"a store of %s fits no register of the doorbell page; check its offset and width",
		describe(store).text);
}

static bool assemble_doorbell(struct assembly *assembly, const struct register_ops *registers,
			      enum register_page kind, const struct bus_store *store)
{
	const uint32_t width = doorbell_width(registers, kind, store->offset);

	if (assembly->write.length) {
		if (continues(assembly, store) && store->width == WORD) {
			append(assembly, store);
			return true;
		}
		diag_report(RULE_TORN_DOORBELL,
			    "the first half of the doorbell at 0x%x, %s, was followed by "
			    "%s; " DOORBELL_CURE,
			    assembly->write.offset, describe(&assembly->last).text,
			    describe(store).text);
		spoil(assembly);
	}
	if (store->width == width || (store->width == WORD && width == 2 * WORD)) {
		assembly->spoilt = false;
		append(assembly, store);
		return store->width == width;
	}
	/* The other bytes of a doorbell that has had its finding need none of their own. */
	if (!assembly->spoilt || store->offset == assembly->last.offset ||
	    store->offset / (2 * WORD) != assembly->last.offset / (2 * WORD))
		refuse_doorbell_store(registers, kind, store);
	spoil(assembly);
	return false;
}

static const char *how_broken(const struct assembly *assembly, const struct bus_store *store,
			      bool starts_buffer)
{
	if (store->thread != assembly->last.thread)
		return "interleaved between threads";
	if (starts_buffer)
		return "partial";
	return store->offset < assembly->last.offset ? "descending" : "out of order";
}

/* Returns false, with a finding where one is due, if the store belongs to no good copy. */
static bool admit_blueflame(struct assembly *assembly, uint32_t buffer,
			    const struct bus_store *store)
{
	const bool starts_buffer = store->offset % buffer == 0;
	const bool descends = store->offset + store->width == assembly->last.offset;

	if (assembly->write.length && !continues(assembly, store)) {
		diag_report(RULE_BAD_BLUEFLAME,
			    "the copy to 0x%x is %s: after %u bytes, %s was followed by "
			    "%s; " BLUEFLAME_CURE,
			    assembly->write.offset, how_broken(assembly, store, starts_buffer),
			    assembly->write.length, describe(&assembly->last).text,
			    describe(store).text);
		spoil(assembly);
	}
	if (assembly->spoilt && (!starts_buffer || descends))
		return false;
	if (store->width % WORD) {
		diag_report(RULE_BAD_BLUEFLAME,
			    "the copy is byte-wise: it has a store of %s; " BLUEFLAME_CURE,
			    describe(store).text);
		return false;
	}
	if (!assembly->write.length && !starts_buffer) {
		diag_report(RULE_BAD_BLUEFLAME,
			    "the copy is descending or misplaced: it begins with %s, not at a "
			    "multiple of 0x%x; " BLUEFLAME_CURE,
			    describe(store).text, buffer);
		return false;
	}
	return true;
}

static bool assemble_blueflame(struct assembly *assembly, const struct register_ops *registers,
			       const struct bus_store *store)
{
	const uint32_t buffer = registers->blueflame_buffer;
	struct register_write *write = &assembly->write;
	uint32_t expected;

	if (!admit_blueflame(assembly, buffer, store)) {
		spoil(assembly);
		return false;
	}
	assembly->spoilt = false;
	append(assembly, store);
	if (write->length < BLUEFLAME_HEADER)
		return false;
	expected = registers->blueflame_length(write->bytes);
	if (write->length <= expected && expected <= buffer &&
	    expected <= REGISTER_WRITE_MAX - STORE_MAX)
		return write->length == expected;
	diag_report(RULE_BAD_BLUEFLAME,
		    "the copy to 0x%x gives its size as %u bytes, and has %u after %s; a request "
		    "must give its true size, and fit the buffer's %u bytes",
		    write->offset, expected, write->length, describe(store).text, buffer);
	spoil(assembly);
	return false;
}

bool assemble(struct assembly *assembly, const struct register_ops *registers,
	      enum register_page kind, const struct bus_store *store, struct register_write *whole)
{
	const bool complete = kind == PAGE_BLUEFLAME
				      ? assemble_blueflame(assembly, registers, store)
				      : assemble_doorbell(assembly, registers, kind, store);

	assembly->last = *store;
	if (complete) {
		memcpy(whole, &assembly->write,
		       offsetof(struct register_write, bytes) + assembly->write.length);
		assembly->write.length = 0;
	}
	return complete;
}

void assembly_abandon(struct assembly *assembly, enum register_page kind, pid_t thread)
{
	if (thread && thread != assembly->last.thread)
		return;
	if (assembly->write.length && kind == PAGE_BLUEFLAME)
		diag_report(RULE_BAD_BLUEFLAME,
			    "the copy to 0x%x is partial: it ends after %u bytes, with "
			    "%s; " BLUEFLAME_CURE,
			    assembly->write.offset, assembly->write.length,
			    describe(&assembly->last).text);
	else if (assembly->write.length)
		diag_report(
			RULE_TORN_DOORBELL,
			"the first half of the doorbell at 0x%x, %s, got no second; " DOORBELL_CURE,
			assembly->write.offset, describe(&assembly->last).text);
	assembly->write.length = 0;
	assembly->spoilt = false;
}
