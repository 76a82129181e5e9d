// SPDX-License-Identifier: MIT
/* The rule leak: remembers where each object was made, and lists those that nobody destroyed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/kernel/uverbs/leaks.h"
#include "simulator/observe/report/stack.h"

struct creation_site creation_site_here(void)
{
	if (!diag_checks(RULE_LEAK))
		return (struct creation_site){ 0 };
	return (struct creation_site){ getpid(), stack_capture() };
}

bool was_made_by_this_process(const struct creation_site *site)
{
	return site->process && site->process == getpid();
}

/* An mthca provider starts with a PD for itself, and registers each ring at I/O address 0. */
bool object_is_the_providers(const struct uverbs_file *file, const struct object *object)
{
	if (object->kind == OBJECT_OF_MODEL)
		return !object->class->destroyer;
	if (strcmp(file->context.model->identity.provider, "mthca") != 0)
		return false;
	if (object->kind == OBJECT_MR)
		return !object->region->iova;
	return object->kind == OBJECT_PD && !object->handle;
}

/* Those of one kind from one place come together. */
static int compare_groups(const struct object *left, const struct object *right)
{
	const uintptr_t a = (uintptr_t)left->site.stack, b = (uintptr_t)right->site.stack;

	return left->kind != right->kind ? (int)left->kind - (int)right->kind : (a > b) - (a < b);
}

static int compare(const void *left, const void *right)
{
	const struct object *a = *(const struct object *const *)left;
	const struct object *b = *(const struct object *const *)right;

	return compare_groups(a, b) ?: (int)a->handle - (int)b->handle;
}

static void report_group(const struct uverbs_file *file, const struct object *first, size_t count,
			 const char *when)
{
	char name[80], others[60] = "";

	object_identify(first, name, sizeof(name));
	if (count > 1)
		snprintf(others, sizeof(others), ", with %zu more from the same place", count - 1);
	diag_report_from((struct diag_origin){ "made at", first->site.stack }, RULE_LEAK,
			 "%s on %s was still alive %s%s; call %s()", name,
			 file->context.device.adapter->name, when, others, object_destroyer(first));
}

void objects_report_leaks(struct uverbs_file *file, const char *when)
{
	struct object **alive;
	size_t count = 0;

	if (!diag_checks(RULE_LEAK) || !file->handles.issued)
		return;
	alive = calloc(file->handles.issued, sizeof(struct object *));
	if (!alive)
		return;
	for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
		struct object *object = file->objects[handle];

		if (object && was_made_by_this_process(&object->site) &&
		    !object_is_the_providers(file, object))
			alive[count++] = object;
	}
	qsort(alive, count, sizeof(struct object *), compare);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && !compare_groups(alive[first], alive[end]))
			end++;
		report_group(file, alive[first], end - first, when);
	}
	free(alive);
}
