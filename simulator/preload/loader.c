// SPDX-License-Identifier: MIT
/*
 * Keeps the wrappers in effect, and the program running, however it loads its libraries.
 *
 * dlopen() takes the search path and $ORIGIN from its caller's address, so the wrapper must jump
 * to it, not call it. This file is therefore always optimised, and never instrumented.
 */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "simulator/kernel/session.h"
#include "simulator/observe/report/diag.h"
#include "simulator/preload/next.h"

const char *__asan_default_options(void);

/*
 * RTLD_DEEPBIND would bind the RDMA libraries straight to libc. Asked for by name they are loaded
 * without it. Anything else may depend on them, so they are loaded first, in the ordinary way.
 */
static __attribute__((noinline)) int without_bypass(const char *file, int flags)
{
	static const char *const libraries[] = { "libibverbs.so.1", "librdmacm.so.1" };
	const char *name = basename(file);

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		if (!strncmp(name, libraries[i], strcspn(libraries[i], ".") + 1))
			return flags & ~RTLD_DEEPBIND;
	}
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		NEXT(dlopen)(libraries[i], RTLD_LAZY | RTLD_LOCAL);
	return flags;
}

/* A plugin's name holds libibverbs' private ABI number. For an unknown one there is no file. */
static __attribute__((noinline)) void explain_missing_plugin(const char *file)
{
	if (file[0] == '/' && strstr(file, "/libsofthca_") && strstr(file, "-rdmav") &&
	    access(file, F_OK))
		diag_report(RULE_SETUP,
			    "there is no %s, so softhca's providers do not know this release of "
			    "libibverbs; use --provider stock",
			    file);
}

EXPORT void *dlopen(const char *file, int flags)
{
	if (file && session_is_near_tree())
		explain_missing_plugin(file);
	if (file && (flags & RTLD_DEEPBIND) && !(flags & RTLD_NOLOAD))
		flags = without_bypass(file, flags);
	return NEXT(dlopen)(file, flags);
}

/*
 * GCC's AddressSanitizer refuses to start behind a preload, for fear that it replaces malloc().
 * The command also says this in ASAN_OPTIONS, but test scripts often overwrite that.
 */
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
