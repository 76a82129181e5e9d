// SPDX-License-Identifier: MIT
/* Injects faults for a test, and reads the counters of its port. */
#include "tests/faults/common.h"

#include <stdio.h>

int inject(const char *format, ...)
{
	char fault[128];
	va_list arguments;
	int handle;

	va_start(arguments, format);
	vsnprintf(fault, sizeof(fault), format, arguments);
	va_end(arguments);
	handle = softhca_fault_inject(fault);
	if (handle <= 0)
		harness_fail("%s", softhca_error());
	return handle;
}

int inject_between(struct end *e, const char *fault)
{
	int handle;

	end_sync(e);
	handle = e->active ? inject("%s", fault) : 0;
	end_sync(e);
	return handle;
}

uint64_t port_number(const struct end *e, const char *file)
{
	char path[256], text[32];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%d/%s",
		 ibv_get_device_name(e->context->device), END_PORT, file);
	FILE *stream = MUST(fopen(path, "re"));

	MUST(fgets(text, sizeof(text), stream));
	OK(fclose(stream));
	return strtoull(text, NULL, 0);
}
