// SPDX-License-Identifier: MIT
/* Finds the functions that the wrappers hide. */
#include "simulator/preload/next.h"

#include <dlfcn.h>

/* The linker's names for the ends of the section. */
extern struct next_symbol __start_softhca_next[], __stop_softhca_next[];

/* Before glibc 2.36 dlsym() finds the oldest version. Another library's definition stands. */
static void *find_in_version(const char *name, const char *version)
{
	void *versioned = dlvsym(RTLD_NEXT, name, version), *plain = dlsym(RTLD_NEXT, name);
	Dl_info files[2];

	return versioned && versioned != plain && dladdr(versioned, &files[0]) &&
			       dladdr(plain, &files[1]) && files[0].dli_fbase == files[1].dli_fbase
		       ? versioned
		       : plain;
}

void *next_resolve(struct next_symbol *symbol)
{
	void *address = symbol->version ? find_in_version(symbol->name, symbol->version)
					: dlsym(RTLD_NEXT, symbol->name);

	atomic_store_explicit(&symbol->address, address, memory_order_relaxed);
	return address;
}

void next_resolve_all(void)
{
	for (struct next_symbol *symbol = __start_softhca_next; symbol < __stop_softhca_next;
	     symbol++)
		next_resolve(symbol);
}
