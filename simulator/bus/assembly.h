// SPDX-License-Identifier: MIT
/*
 * The rules of the bus. Single stores are put together into whole doorbells and BlueFlame copies;
 * those that a real adapter could misread get a finding and are not delivered.
 */
#pragma once

#include "simulator/bus/decode.h"
#include "simulator/hca/hca.h"

enum {
	REGISTER_WRITE_MAX = 1024
};

struct bus_store {
	pid_t thread;
	uint32_t offset; /* in the page */
	uint32_t width;
	uint8_t bytes[STORE_MAX];
};

/* A doorbell or a BlueFlame copy. */
struct register_write {
	uint32_t offset;
	uint32_t length;
	uint8_t bytes[REGISTER_WRITE_MAX];
};

/* One for a context's doorbells and one for its BlueFlame register. It starts out zeroed. */
struct assembly {
	struct register_write write; /* its length is 0 between writes */
	struct bus_store last;
	bool spoilt; /* the last store had a finding, which covers the rest of its write */
};

/* Returns true if the store completes a write, which is then in *whole. */
bool assemble(struct assembly *assembly, const struct register_ops *registers,
	      enum register_page kind, const struct bus_store *store, struct register_write *whole);

/* The thread, or with 0 every thread, has moved on: reports a write that it left unfinished. */
void assembly_abandon(struct assembly *assembly, enum register_page kind, pid_t thread);
