// SPDX-License-Identifier: MIT
/*
 * Hands out small numbers. Freed ones rest for a while before they return, so that a stale key or
 * handle is recognised as such. The caller does the locking.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed before first use. */
struct ids {
	uint32_t issued; /* all numbers in use are below this */
	bool need_no_rest;
	uint32_t capacity;
	uint32_t *next_free;
	uint32_t oldest_free, newest_free, free_count;
};

/* Returns a number below limit, or -ENOMEM. */
int ids_take(struct ids *ids, uint32_t limit);
void ids_give(struct ids *ids, uint32_t id);
void ids_clear(struct ids *ids);
