// SPDX-License-Identifier: MIT
// The hook through which a simulated adapter hears of a store to its register page.
#pragma once

#include <stdint.h>

struct kick_hook {
	/*
	 * Called after the real store, with its offset in the page and the bytes as stored: 4 or
	 * 8 of a doorbell, or the source and length of a BlueFlame copy. The adapter runs inside
	 * the call, on any thread, and never calls back into the provider.
	 */
	void (*kick)(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes,
		     uint32_t length);
};
