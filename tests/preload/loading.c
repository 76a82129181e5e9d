// SPDX-License-Identifier: MIT
/* A program that is not linked with libibverbs, and loads it in the way that the argument names. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *result)
{
	if (!result)
		fprintf(stderr, "%s\n", dlerror());
	return result;
}

static int count_devices(void *library)
{
	void *(*list)(int *count) = checked(dlvsym(library, "ibv_get_device_list", "IBVERBS_1.1"));
	void (*release)(void *list) = checked(dlsym(library, "ibv_free_device_list"));
	int count = 0;
	void *devices = list && release ? list(&count) : NULL;

	if (devices)
		release(devices);
	return count;
}

int main(int argc, char **argv)
{
	const int flags = RTLD_NOW | (argc > 2 && !strcmp(argv[2], "deep") ? RTLD_DEEPBIND : 0);
	/* A bare name is found through this program's RUNPATH only if dlopen() sees its caller. */
	void *library = argc > 1 ? checked(dlopen(argv[1], flags)) : NULL;
	void (*prove)(void);

	if (!library)
		return 1;
	prove = dlsym(library, "loopback_prove");
	if (prove)
		prove();
	return count_devices(library) != 1;
}
