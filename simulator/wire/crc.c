// SPDX-License-Identifier: MIT
/* Loads ISA-L on demand, so that programs which never see a packet need nothing but libc. */
#include "simulator/wire/crc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/descriptor.h"

#define LIBRARY "libisal.so.2"

static __typeof__(crc32_gzip_refl) *ieee;
static __typeof__(crc32_iscsi) *castagnoli;
static void *library;

static int open_library(void *unused)
{
	(void)unused;
	library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	return library ? 0 : -ELIBACC;
}

/* dlopen() sets no errno. Linux takes a number before it looks at the path, which opens nothing. */
static bool table_is_full(void)
{
	return syscall(SYS_openat, AT_FDCWD, "/dev/null/", O_PATH) < 0 && errno == EMFILE;
}

static void load(void)
{
	/* Only if it must: a caller in a constructor holds the loader's lock against other threads.
	 */
	if (open_library(NULL) && table_is_full())
		descriptors_run_apart(open_library, NULL);
	if (library) {
		ieee = dlsym(library, "crc32_gzip_refl");
		castagnoli = dlsym(library, "crc32_iscsi");
	}
	if (!ieee || !castagnoli)
		diag_report(RULE_SETUP, "packets need the CRCs of ISA-L: %s; install " LIBRARY,
			    dlerror() ?: "it cannot be loaded");
}

int crc_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return ieee && castagnoli ? 0 : -ELIBACC;
}

uint32_t crc_32(uint32_t crc, const void *bytes, size_t length)
{
	return ieee(crc, bytes, length);
}

uint32_t crc_32c(uint32_t crc, const void *bytes, size_t length)
{
	return ~castagnoli((unsigned char *)bytes, (int)length, ~crc);
}

uint16_t internet_sum(uint32_t sum, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i += sizeof(uint16_t)) {
		uint16_t word;

		memcpy(&word, (const uint8_t *)bytes + i, sizeof(word));
		sum += word;
	}
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}
