// SPDX-License-Identifier: MIT
// Fuzzes the trap bus: its decoders of store instructions, and its assembly of stores into writes.
#include "fuzz/fuzz.h"
#include "simulator/bus/assembly.h"

static void check_store(const struct decoded_store *store)
{
	CHECK(store->length >= 1 && store->length <= STORE_MAX);
	CHECK(store->piece && store->length % store->piece == 0);
}

/* The code is copied to a block of exactly its size, so that ASan sees a read past it. */
static int decode_exactly(const uint8_t *code, size_t size, struct x86_cpu *cpu,
			  struct decoded_store *store)
{
	uint8_t *copy = malloc(size);
	int error;

	CHECK(copy);
	memcpy(copy, code, size);
	error = decode_x86(copy, size, cpu, store);
	free(copy);
	return error;
}

static void fuzz_x86(struct input *in)
{
	struct x86_cpu before = { .ip = 0x1000 }, after, again;
	struct decoded_store store = { 0 }, same = { 0 };
	uint8_t code[X86_INSTRUCTION_MAX];
	size_t size = 1 + take_below(in, sizeof(code)), used;

	take_bytes(in, code, size);
	before.backwards = take_bool(in);
	before.has_vectors = !take_rarely(in);
	take_bytes(in, before.general, sizeof(before.general));
	after = before;
	if (decode_exactly(code, size, &after, &store)) {
		CHECK(after.ip == before.ip);
		CHECK(!memcmp(after.general, before.general, sizeof(after.general)));
		return;
	}
	check_store(&store);

	/* A repeated string instruction stays where it is until its last element. */
	used = after.ip - before.ip;
	CHECK(used <= size);
	if (!used)
		return;
	again = before;
	CHECK(!decode_exactly(code, used, &again, &same));
	CHECK(again.ip == after.ip && same.address == store.address && same.length == store.length);
	again = before;
	CHECK(used == 1 || decode_exactly(code, used - 1, &again, &same));
}

static void fuzz_arm64(struct input *in)
{
	struct arm64_cpu before = { .pc = 0x1000 }, after;
	struct decoded_store store = { 0 };
	uint32_t instruction;

	take_bytes(in, &instruction, sizeof(instruction));
	before.has_vectors = !take_rarely(in);
	take_bytes(in, before.general, sizeof(before.general));
	after = before;
	if (decode_arm64(instruction, &after, &store)) {
		CHECK(after.pc == before.pc);
		CHECK(!memcmp(after.general, before.general, sizeof(after.general)));
		return;
	}
	check_store(&store);
	CHECK(after.pc == before.pc + ARM64_INSTRUCTION_SIZE);
}

static void fuzz_assembly(struct input *in)
{
	const struct register_ops *registers = hca_model(take_below(in, HCA_MODELS))->registers;
	const enum register_page kind =
		registers->blueflame && take_bool(in) ? PAGE_BLUEFLAME : registers->page(NULL, 0) ?: PAGE_DOORBELL;
	struct bus_store store = { .thread = 1 };
	struct assembly assembly = { 0 };
	struct register_write whole;

	while (in->size) {
		store.offset = take_rarely(in) ? take_below(in, 4096 - STORE_MAX)
					       : (store.offset + store.width) % (4096 - STORE_MAX);
		store.width = 1U << take_below(in, 7);
		store.thread = 1 + take_rarely(in);
		take_edits(in, store.bytes, sizeof(uint64_t));
		if (assemble(&assembly, registers, kind, &store, &whole))
			CHECK(whole.length && whole.length <= REGISTER_WRITE_MAX);
	}
	assembly_abandon(&assembly, kind, 0);
}

void fuzz_setup(char *const *argv)
{
	(void)argv;
	diag_configure(&(struct diag_options){ .quiet = true });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const parts[])(struct input * in) = { fuzz_x86, fuzz_arm64, fuzz_assembly };
	struct input in = { data, size };

	parts[take_below(&in, COUNT_OF(parts))](&in);
	return 0;
}
