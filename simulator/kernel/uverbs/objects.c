// SPDX-License-Identifier: MIT
/* A context's handles, and which objects keep which others alive. */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/kernel/uverbs/leaks.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/report/memcheck.h"

enum {
	MAX_HANDLES = 1 << 21
};

static int counts[HOST_MAX_ADAPTERS][OBJECT_KINDS];

static int end_by_class(struct uverbs_file *file, struct object *object)
{
	return object->class->end ? object->class->end(&file->context, object->state) : 0;
}

static const struct {
	const char *name, *destroyer;
	int (*end)(struct uverbs_file *file, struct object *object);
	uint16_t id;	   /* in the ioctl */
	bool is_inherited; /* by a forked child */
} kinds[OBJECT_KINDS] = {
	[OBJECT_FLOW] = { "flow", "ibv_destroy_flow", flow_end, UVERBS_OBJECT_FLOW, false },
	[OBJECT_MW] = { "window", "ibv_dealloc_mw", region_end, UVERBS_OBJECT_MW, false },
	[OBJECT_QP] = { "QP", "ibv_destroy_qp", qp_end, UVERBS_OBJECT_QP, false },
	[OBJECT_SRQ] = { "SRQ", "ibv_destroy_srq", srq_end, UVERBS_OBJECT_SRQ, false },
	[OBJECT_CQ] = { "CQ", "ibv_destroy_cq", cq_end, UVERBS_OBJECT_CQ, false },
	[OBJECT_MR] = { "region", "ibv_dereg_mr", region_end, UVERBS_OBJECT_MR, false },
	[OBJECT_AH] = { "address handle", "ibv_destroy_ah", ah_end, UVERBS_OBJECT_AH, true },
	[OBJECT_XRCD] = { "XRC domain", "ibv_close_xrcd", xrcd_end, UVERBS_OBJECT_XRCD, true },
	[OBJECT_PD] = { "PD", "ibv_dealloc_pd", pd_end, UVERBS_OBJECT_PD, true },
	[OBJECT_OF_MODEL] = { "object", NULL, end_by_class, UINT16_MAX, false },
};

/* For what the uses do not show: a window may be bound to a region, whose pages may hold a ring. */
static const enum object_kind closing_order[] = {
	OBJECT_FLOW, OBJECT_MW,	      OBJECT_QP, OBJECT_SRQ,  OBJECT_CQ,
	OBJECT_MR,   OBJECT_OF_MODEL, OBJECT_AH, OBJECT_XRCD, OBJECT_PD,
};
static_assert(ARRAY_SIZE(closing_order) == OBJECT_KINDS, "every kind");

static const char *name_of(const struct object *object)
{
	return object->kind == OBJECT_OF_MODEL ? object->class->name : kinds[object->kind].name;
}

const char *object_destroyer(const struct object *object)
{
	return object->kind == OBJECT_OF_MODEL ? object->class->destroyer
					       : kinds[object->kind].destroyer;
}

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
		if (object->region->backing == BACKING_DEVICE)
			snprintf(text, size, "the region of %" PRIu64 " bytes of device memory",
				 object->region->length);
		else
			snprintf(text, size, "the region of %" PRIu64 " bytes at %#" PRIx64,
				 object->region->length, object->region->address);
		break;
	default:
		snprintf(text, size, "the %s with handle %u", name_of(object), object->handle);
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
	object->site = creation_site_here();
	file->objects[handle] = object;
	return object;
}

static int *count_of(const struct uverbs_file *file, const struct object *object)
{
	return &counts[file->context.device.adapter->index][object->kind];
}

int object_count(const struct call *call, struct object *object, int limit)
{
	int *count = count_of(call->file, object);

	if (*count >= limit)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "%s() failed, as %s has room for %d %ss; call %s() on some",
				   call->name, call_device(call), limit, name_of(object),
				   object_destroyer(object));
	++*count;
	object->is_counted = true;
	return 0;
}

static const struct object_class *find_class(const struct call *call, uint16_t id)
{
	const struct method_table *table = call->file->context.model->methods;

	for (size_t i = 0; table && i < table->class_count; i++) {
		if (table->classes[i].id == id)
			return &table->classes[i];
	}
	return NULL;
}

struct object *object_new_of_model(const struct call *call, uint16_t class_id)
{
	const struct object_class *class = find_class(call, class_id);
	struct object *object = class ? object_new(call, OBJECT_OF_MODEL) : NULL;

	if (!object)
		return NULL;
	object->class = class;
	object->state = calloc(1, MAX(class->state_size, 1));
	if (object->state)
		return object;
	object_discard(call, object, 0);
	return NULL;
}

/* The class is NULL unless the kind is the model's. */
static int get(const struct call *call, enum object_kind kind, const struct object_class *class,
	       uint64_t handle, struct object **found)
{
	const struct uverbs_file *file = call->file;
	struct object *object = handle < file->handles.issued ? file->objects[handle] : NULL;

	/* On hardware a request is under way before a system call could stop its QP. */
	if (kind == OBJECT_QP)
		check_release_sends();
	if (object && object->kind == kind && (kind != OBJECT_OF_MODEL || object->class == class)) {
		*found = object;
		return 0;
	}
	return diag_refuse(object || handle > INT64_MAX ? EINVAL : ENOENT, RULE_BAD_COMMAND,
			   "%s() was given a %s (handle %" PRIu64 ") that this context of %s does "
			   "not have; was it destroyed, or made in another context or before a "
			   "fork()?",
			   call->name, class ? class->name : kinds[kind].name, handle,
			   call_device(call));
}

int object_get(const struct call *call, enum object_kind kind, uint32_t handle,
	       struct object **object)
{
	return get(call, kind, NULL, handle, object);
}

int object_get_by_id(const struct call *call, uint16_t id, uint64_t handle, struct object **object)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		if (kinds[kind].id == id)
			return get(call, kind, NULL, handle, object);
	}
	return get(call, OBJECT_OF_MODEL, find_class(call, id), handle, object);
}

void object_list(const struct call *call, struct object *object, enum resource_kind kind,
		 uint32_t number)
{
	const struct uverbs_file *file = call->file;

	object->resource =
		resource_add(kind, number, file->context.device.adapter, file->resource.number);
}

void object_use(struct object *user, struct object *used)
{
	struct object **entry = user->uses;

	if (!used)
		return;
	while (*entry)
		entry++;
	*entry = used;
	resource_set_users(used->resource, ++used->users);
}

void object_stop_using(struct object *user)
{
	for (unsigned int i = 0; i < OBJECT_MAX_USES && user->uses[i]; i++) {
		resource_set_users(user->uses[i]->resource, --user->uses[i]->users);
		user->uses[i] = NULL;
	}
}

static void forget(struct uverbs_file *file, struct object *object)
{
	object_stop_using(object);
	resource_remove(object->resource);
	*count_of(file, object) -= object->is_counted;
	file->objects[object->handle] = NULL;
	if (object->kind == OBJECT_OF_MODEL)
		free(object->state);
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

		for (unsigned int i = 0; object && i < OBJECT_MAX_USES; i++) {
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
	struct object *object;

	return object_get(call, kind, handle, &object) ?: object_end(call, object, events);
}

int object_end(const struct call *call, struct object *object, uint32_t events[2])
{
	const uint64_t user_handle = user_handle_of(object);
	const int error = object->users ? refuse_in_use(call, object)
					: kinds[object->kind].end(call->file, object);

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

/* Returns whether any is left because another uses it. */
static bool destroy_unused(struct uverbs_file *file, enum object_kind kind)
{
	bool some_are_left = false;

	for (uint32_t handle = 0; handle < file->handles.issued; handle++) {
		const struct object *object = file->objects[handle];

		if (object && object->kind == kind && object->users)
			some_are_left = true;
		else if (object && object->kind == kind)
			destroy_on_close(file, handle);
	}
	return some_are_left;
}

void objects_destroy_all(struct uverbs_file *file)
{
	check_release_sends();
	objects_report_leaks(file, "when its device was closed");
	/* A model's objects may use any others, so one pass is not always enough. */
	for (bool some_are_left = true; some_are_left;) {
		some_are_left = false;
		for (size_t i = 0; i < ARRAY_SIZE(closing_order); i++)
			some_are_left |= destroy_unused(file, closing_order[i]);
	}
	free(file->objects);
	ids_clear(&file->handles);
}

/* The provider's own, such as a UAR, belong to the context, and it frees them on closing. */
static bool is_inherited(const struct uverbs_file *file, const struct object *object)
{
	return object->kind == OBJECT_OF_MODEL ? object_is_the_providers(file, object)
					       : kinds[object->kind].is_inherited;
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

		if (object && !is_inherited(file, object)) {
			file->objects[handle] = NULL;
			*count_of(file, object) -= object->is_counted;
			abandon(object);
		}
	}
}
