// SPDX-License-Identifier: MIT
/* A context's handles, and which objects keep which others alive. */
#include <stdio.h>
#include <stdlib.h>

#include "simulator/kernel/uverbs/leaks.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/report/memcheck.h"

enum {
	MAX_HANDLES = 1 << 21
};

static const struct {
	const char *name;
	int (*end)(struct uverbs_file *file, struct object *object);
} kinds[OBJECT_KINDS] = {
	[OBJECT_MW] = { "window", region_end }, [OBJECT_QP] = { "QP", qp_end },
	[OBJECT_SRQ] = { "SRQ", srq_end },	[OBJECT_CQ] = { "CQ", cq_end },
	[OBJECT_MR] = { "region", region_end }, [OBJECT_XRCD] = { "XRC domain", xrcd_end },
	[OBJECT_PD] = { "PD", pd_end },		[OBJECT_FLOW] = { "flow", flow_end },
};

void object_identify(const struct object *object, char *text, size_t size)
{
	switch (object->kind) {
	case OBJECT_QP:
		snprintf(text, size, "QP %#x", object->qpn);
		break;
	case OBJECT_CQ:
		snprintf(text, size, "CQ %#x", object->cq->state->number);
		break;
	case OBJECT_MR:
		snprintf(text, size, "the region of %llu bytes at %#llx",
			 (unsigned long long)object->region->length,
			 (unsigned long long)object->region->address);
		break;
	default:
		snprintf(text, size, "the %s with handle %u", kinds[object->kind].name,
			 object->handle);
	}
}

static bool make_room(struct uverbs_file *file)
{
	const uint32_t room = 2 * file->object_room + 64;
	struct object **objects;

	if (file->handles.issued < file->object_room)
		return true;
	objects = reallocarray(file->objects, room, sizeof(struct object *));
	if (!objects)
		return false;
	file->objects = objects;
	file->object_room = room;
	return true;
}

struct object *object_new(const struct call *call, enum object_kind kind)
{
	struct uverbs_file *file = call->file;
	struct object *object = make_room(file) ? calloc(1, sizeof(*object)) : NULL;
	const int handle = object ? ids_take(&file->handles, MAX_HANDLES) : -ENOMEM;

	if (handle < 0) {
		free(object);
		diag_report(RULE_LIMIT, "%s() found no room for another %s; destroy some objects",
			    call->name, kinds[kind].name);
		return NULL;
	}
	object->kind = kind;
	object->handle = handle;
	object->birth = birth_note();
	file->objects[handle] = object;
	return object;
}

struct object *object_find(const struct call *call, enum object_kind kind, uint32_t handle)
{
	const struct uverbs_file *file = call->file;
	struct object *object = handle < file->handles.issued ? file->objects[handle] : NULL;

	/* On hardware a request is under way before a system call could stop its QP. */
	if (kind == OBJECT_QP)
		check_release_sends();
	if (object && object->kind == kind)
		return object;
	diag_report(RULE_BAD_COMMAND,
		    "%s() was given a %s (handle %u) that this context of %s does not have; was it "
		    "destroyed, or made in another context or before a fork()?",
		    call->name, kinds[kind].name, handle, call_device(call));
	return NULL;
}

void object_use(struct object *user, struct object *used)
{
	struct object **entry = user->uses;

	if (!used)
		return;
	while (*entry)
		entry++;
	*entry = used;
	used->users++;
}

void object_stop_using(struct object *user)
{
	for (unsigned int i = 0; i < MAX_USES && user->uses[i]; i++) {
		user->uses[i]->users--;
		user->uses[i] = NULL;
	}
}

static void forget(struct uverbs_file *file, struct object *object)
{
	object_stop_using(object);
	file->objects[object->handle] = NULL;
	free(object);
}

int object_discard(const struct call *call, struct object *object, int error)
{
	ids_give(&call->file->handles, object->handle);
	forget(call->file, object);
	return error;
}

static int refuse_in_use(const struct call *call, const struct object *used)
{
	const struct uverbs_file *file = call->file;
	const struct object *example = used;
	char name[80], user[80];
	bool others = false;

	/* The stock mthca provider tries this on closing, and any leak is listed just after. */
	if (used->kind == OBJECT_PD && object_is_the_providers(file, used))
		return -EBUSY;
	for (uint32_t handle = 0; handle < file->handles.issued && !others; handle++) {
		const struct object *object = file->objects[handle];

		for (unsigned int i = 0; object && i < MAX_USES; i++) {
			if (object->uses[i] == used && example == used)
				example = object;
			others |= object->uses[i] == used && example != object;
		}
	}
	object_identify(used, name, sizeof(name));
	object_identify(example, user, sizeof(user));
	return diag_refuse(
		EBUSY, RULE_IN_USE,
		"%s() failed, as %s on %s is still used by %s%s; destroy what uses it first",
		call->name, name, call_device(call), user, others ? " and others" : "");
}

/* What the provider called the object, and so what its events say; 0 if it has none. */
static uint64_t user_handle_of(const struct object *object)
{
	switch (object->kind) {
	case OBJECT_QP:
		return object->is_creator ? object->qp->state->async.handle : 0;
	case OBJECT_SRQ:
		return object->srq->state->async.handle;
	case OBJECT_CQ:
		return object->cq->state->async.handle;
	default:
		return 0;
	}
}

int object_destroy(const struct call *call, enum object_kind kind, uint32_t handle,
		   uint32_t events[2])
{
	struct object *object = object_find(call, kind, handle);
	uint64_t user_handle;
	int error;

	if (!object)
		return -EINVAL;
	user_handle = user_handle_of(object);
	error = object->users ? refuse_in_use(call, object) : kinds[kind].end(call->file, object);
	if (error)
		return error;
	if (diag_checks(RULE_MISSED_EVENT))
		wait_for_acknowledgements(call, object, user_handle);
	if (events)
		memcpy(events, object->events, sizeof(object->events));
	return object_discard(call, object, 0);
}

/* The handle is looked up for each attempt, since a fork() in between drops the object. */
static void destroy_on_close(struct uverbs_file *file, uint32_t handle)
{
	for (unsigned int attempt = 0; file->objects[handle]; attempt++) {
		struct object *object = file->objects[handle];

		if (kinds[object->kind].end(file, object) == -ERESTART)
			uverbs_back_off(attempt);
		else
			forget(file, object);
	}
}

void objects_destroy_all(struct uverbs_file *file)
{
	check_release_sends();
	objects_report_leaks(file, "when its device was closed");
	for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
		for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
			if (file->objects[handle] && file->objects[handle]->kind == kind)
				destroy_on_close(file, handle);
		}
	}
	free(file->objects);
	ids_clear(&file->handles);
}

/* Queues and regions stay with the parent. Their handles are not given out again. */
void objects_after_fork(struct uverbs_file *file)
{
	for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
		if (file->objects[handle])
			object_stop_using(file->objects[handle]);
	}
	for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
		struct object *object = file->objects[handle];

		if (object && object->kind < OBJECT_XRCD) {
			file->objects[handle] = NULL;
			abandon(object);
		}
	}
}
