// SPDX-License-Identifier: MIT
/* A host's ids, and the files that show them and its name. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/faults/faults.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/sysfs/walk.h"

enum id_kind {
	BOOT_ID,
	MACHINE_ID,
	HOST_ID
};

/* A UUID of version 4. */
struct id {
	uint64_t high, low;
};

/* Every process of the host works out the same, and another cluster's gets another. */
static struct id id_of(unsigned int host, enum id_kind kind)
{
	uint64_t high = fault_mix(host, kind);

	for (const char *name = getenv(CLUSTER_VARIABLE) ?: ""; *name; name++)
		high = fault_mix(high, (unsigned char)*name);
	return (struct id){ .high = (high & ~UINT64_C(0xf000)) | 0x4000,
			    .low = fault_mix(high, host) >> 2 | UINT64_C(1) << 63 };
}

uint32_t host_id(unsigned int number)
{
	return id_of(number, HOST_ID).high >> 32;
}

static void describe_name(struct walk *walk, const char *file)
{
	walk_attribute(walk, file, "%s", host_name(walk->host->number).text);
}

static void describe_machine_id(struct walk *walk, const char *file)
{
	const struct id id = id_of(walk->host->number, MACHINE_ID);

	walk_attribute(walk, file, "%016" PRIx64 "%016" PRIx64, id.high, id.low);
}

static void describe_boot_id(struct walk *walk, const char *file)
{
	const struct id id = id_of(walk->host->number, BOOT_ID);

	walk_attribute(walk, file, "%08x-%04x-%04x-%04x-%012" PRIx64, (uint32_t)(id.high >> 32),
		       (uint16_t)(id.high >> 16), (uint16_t)id.high, (uint16_t)(id.low >> 48),
		       id.low << 16 >> 16);
}

static const struct identity_file {
	const char *directory, *name;
	void (*describe)(struct walk *walk, const char *file);
} files[] = {
	{ "etc", "hostname", describe_name },
	{ "etc", "machine-id", describe_machine_id },
	{ "proc/sys/kernel", "hostname", describe_name },
	{ "proc/sys/kernel/random", "boot_id", describe_boot_id },
	{ "var/lib/dbus", "machine-id", describe_machine_id },
};

void describe_identity(struct walk *walk)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (walk_enter(walk, "%s", files[i].directory))
			files[i].describe(walk, files[i].name);
	}
}

/* What follows "/NAME" in the path, or NULL. A sanitizer's string functions may not be ready. */
static const char *after(const char *path, const char *name)
{
	if (!path || *path++ != '/')
		return NULL;
	while (*name && *path == *name) {
		path++;
		name++;
	}
	return *name ? NULL : path;
}

static const struct identity_file *file_at(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const char *rest = after(after(path, files[i].directory), files[i].name);

		if (rest && !*rest)
			return &files[i];
	}
	return NULL;
}

bool is_identity_file(const char *path)
{
	return file_at(path) && cluster_own_host();
}

/* Each is one line, and the files of /proc have no size. */
off_t identity_file_size(const char *path, unsigned int host)
{
	const struct identity_file *file = file_at(path);

	if (!file)
		return -1;
	if (after(path, "proc"))
		return 0;
	if (file->describe == describe_name)
		return (off_t)strlen(host_name(host).text) + 1;
	return 2 * sizeof(struct id) + 1;
}
