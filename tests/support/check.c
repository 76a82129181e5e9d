// SPDX-License-Identifier: MIT
/* Failing, waiting, settings and byte patterns: the small things that every test uses. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/internal.h"

#define WAIT_SECONDS 15

const char *setting(const char *name, const char *fallback)
{
	const char *value = getenv(name);

	return value && *value ? value : fallback;
}

const char *end_setting(const char *name, unsigned index)
{
	char variable[64];

	snprintf(variable, sizeof(variable), "HARNESS_%s_%u", name, index);
	return setting(variable, NULL);
}

bool harness_native(void)
{
	return setting("HARNESS_NATIVE", NULL);
}

double harness_patience(void)
{
	return strtod(setting("HARNESS_PATIENCE", "1"), NULL);
}

void harness_fail(const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	print_error("%s\n", text);
	fail();
	abort();
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec * 1e-9;
}

void keep_waiting(struct wait *wait, const char *what)
{
	/* Spin only briefly: on a loaded machine the other end needs this CPU. */
	if (wait->rounds++ < 20)
		return;
	if (!wait->deadline)
		wait->deadline = seconds_now() + WAIT_SECONDS * harness_patience();
	if (seconds_now() > wait->deadline)
		harness_fail("gave up waiting for %s", what);
	usleep(wait->rounds < 100 ? 20 : 1000);
}

/* Depends on every bit of both arguments, so a shifted, repeated or stale block shows. */
static uint8_t pattern_byte(size_t position, uint32_t seed)
{
	uint32_t mixed = (uint32_t)position * 0x9e3779b1 + seed * 0x85ebca6b;
	uint8_t byte = ((mixed ^ mixed >> 15) * 0xc2b2ae35) >> 24;

	return byte == POISON ? 0 : byte;
}

void fill_pattern(uint8_t *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_byte(i, seed);
}

void check_pattern(const uint8_t *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern_byte(i, seed))
			harness_fail("byte %zu of %zu (pattern %u) is %#04x, not %#04x", i, length,
				     seed, bytes[i], pattern_byte(i, seed));
}

void await_pattern(const uint8_t *bytes, size_t length, uint32_t seed)
{
	if (!length)
		return;
	const uint8_t last = pattern_byte(length - 1, seed);

	/* The acquire keeps the check of the earlier bytes behind the sight of the last. */
	AWAIT(__atomic_load_n(&bytes[length - 1], __ATOMIC_ACQUIRE) == last);
	check_pattern(bytes, length, seed);
}

void check_poison(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != POISON)
			harness_fail("byte %zu of %zu should be untouched, but is %#04x", i, length,
				     bytes[i]);
}
