// SPDX-License-Identifier: MIT
/* Finds the functions that the wrappers hide. */
#include "simulator/preload/next.h"

#include <dlfcn.h>

/* The linker's names for the ends of the section. */
extern struct next_symbol __start_softhca_next[], __stop_softhca_next[];

void *next_resolve(struct next_symbol *symbol)
{
	void *address = dlsym(RTLD_NEXT, symbol->name);

	atomic_store_explicit(&symbol->address, address, memory_order_relaxed);
	return address;
}

void next_resolve_all(void)
{
	for (struct next_symbol *symbol = __start_softhca_next; symbol < __stop_softhca_next;
	     symbol++)
		next_resolve(symbol);
}
