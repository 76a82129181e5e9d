// SPDX-License-Identifier: MIT
/* RDMA_VERBS_IOCTL: finds the method, and sees to the objects that it names, makes and destroys. */
#include <fcntl.h>
#include <limits.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>

#include "simulator/kernel/uverbs/attributes.h"
#include "simulator/kernel/uverbs/dispatch.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/system.h"

enum {
	MAX_RAW_ATTRIBUTES =
		(4096 - sizeof(struct ib_uverbs_ioctl_hdr)) / sizeof(struct ib_uverbs_attr)
};

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared
#define FOR_EACH_ATTRIBUTE(each, call)                    \
	for (struct attribute *each = (call)->attributes; \
	     each < (call)->attributes + (call)->attribute_count; each++)
// NOLINTEND(bugprone-macro-parentheses)

static const struct method *find_method(const struct method_table *table,
					const struct ib_uverbs_ioctl_hdr *header)
{
	for (size_t i = 0; table && i < table->method_count; i++) {
		const struct method *method = &table->methods[i];

		if (method->object_id == header->object_id && method->id == header->method_id)
			return method;
	}
	return NULL;
}

static bool is_handle(const struct attribute *attribute, enum object_access access)
{
	return attribute->spec->type == ATTRIBUTE_IDR && attribute->spec->access == access;
}

static bool is_new(const struct attribute *attribute)
{
	return (attribute->spec->type == ATTRIBUTE_IDR || attribute->spec->type == ATTRIBUTE_FD) &&
	       attribute->spec->access == ACCESS_NEW;
}

static void show_object(struct attribute *attribute, const struct object *object)
{
	switch (object->kind) {
	case OBJECT_PD:
		attribute->pd = object->pd;
		break;
	case OBJECT_XRCD:
		attribute->xrc_domain = object->domain;
		break;
	case OBJECT_MR:
	case OBJECT_MW:
		attribute->region = object->region;
		break;
	case OBJECT_CQ:
		attribute->cq = object->cq;
		break;
	case OBJECT_SRQ:
		attribute->srq = object->srq;
		break;
	case OBJECT_QP:
		attribute->qp = object->qp;
		break;
	case OBJECT_OF_MODEL:
		attribute->state = object->state;
		break;
	default:
		break;
	}
}

static int check_descriptor(const struct call *call, const struct attribute *attribute)
{
	const int64_t fd = attribute->raw->data_s64;
	struct comp_channel *channel;

	if (fd < INT_MIN || fd > INT_MAX)
		return command_malformed(EINVAL, call->name, "has a descriptor that is no int");
	/* Through the wrapper, to which the simulator's own descriptors are not open. */
	if (attribute->spec->object_id != UVERBS_OBJECT_COMP_CHANNEL)
		return fcntl((int)fd, F_GETFD) >= 0
			       ? 0
			       : command_malformed(EBADF, call->name, "names a closed descriptor");
	channel = comp_channel_get(call, (int)fd);
	if (!channel)
		return -EBADF;
	file_put(&channel->file);
	return 0;
}

static int look_up(const struct call *call, struct method_call *method_call)
{
	FOR_EACH_ATTRIBUTE(attribute, method_call)
	{
		struct object *object;
		int error = 0;

		if (is_new(attribute))
			continue;
		if (attribute->spec->type == ATTRIBUTE_FD) {
			error = check_descriptor(call, attribute);
		} else if (attribute->spec->type == ATTRIBUTE_IDR) {
			error = object_get_by_id(call, attribute->spec->object_id, attribute->value,
						 &object);
			if (!error)
				show_object(attribute, object);
		}
		if (error)
			return error;
	}
	return 0;
}

static struct attribute *find_handle(struct method_call *call, enum object_access access)
{
	FOR_EACH_ATTRIBUTE(attribute, call)
	{
		if (is_handle(attribute, access))
			return attribute;
	}
	return NULL;
}

static int run_handler(struct method_call *call)
{
	return call->method->run ? call->method->run(call) : 0;
}

static int make_object(const struct call *call, struct attribute *made)
{
	struct object *object = object_new_of_model(call, made->spec->object_id);
	int error;

	if (!object)
		return -ENOMEM;
	made->value = object->handle;
	made->state = object->state;
	error = run_handler(call->method);
	if (error)
		return object_discard(call, object, error);
	FOR_EACH_ATTRIBUTE(attribute, call->method)
	{
		if (is_handle(attribute, ACCESS_KEEP))
			object_use(object, call->file->objects[attribute->value]);
	}
	return 0;
}

static int destroy_named(const struct call *call, uint32_t handle)
{
	return object_end(call, call->file->objects[handle], NULL);
}

/* All of this is done again after -ERESTART, since the objects may have gone meanwhile. */
static int run_models_method(const struct call *call)
{
	struct attribute *made = find_handle(call->method, ACCESS_NEW);
	const struct attribute *doomed = find_handle(call->method, ACCESS_DESTROY);
	const int error = look_up(call, call->method);

	if (error)
		return error;
	if (made)
		return make_object(call, made);
	return run_handler(call->method) ?: doomed ? destroy_named(call, doomed->value) : 0;
}

/* The caller cannot be told of what the method has made. */
static void undo(const struct call *call)
{
	FOR_EACH_ATTRIBUTE(attribute, call->method)
	{
		if (is_handle(attribute, ACCESS_NEW))
			destroy_named(call, attribute->value);
		else if (is_new(attribute))
			sys_close((int)attribute->value);
	}
}

/* New handles, and the flags that say which outputs are valid, go back in the attributes. */
static int answer(struct method_call *call, const struct ib_uverbs_attr *raw, size_t count,
		  uint64_t address)
{
	bool has_changed = false;
	const int error = call->method->has_driver_data
				  ? method_output(call, UVERBS_ATTR_UHW_OUT, call->driver.out,
						  call->driver.out_length)
				  : 0;

	if (error)
		return error;
	FOR_EACH_ATTRIBUTE(attribute, call)
	{
		if (is_new(attribute))
			attribute->raw->data = attribute->value;
		has_changed |= is_new(attribute) || attribute->spec->type == ATTRIBUTE_PTR_OUT;
	}
	if (has_changed && copy_to_user(address, raw, count * sizeof(*raw)))
		return command_malformed(EFAULT, call->method->name, "cannot be written to");
	return 0;
}

/* The core's methods pass their handles on to a command, which looks them up and may restart. */
static int run_method(struct call *call, bool is_the_models)
{
	if (!is_the_models)
		return look_up(call, call->method) ?: run_handler(call->method);
	if (!call->file->has_context)
		return command_malformed(EINVAL, call->name, "comes before there is a context");
	return call_dispatch(call, run_models_method);
}

static int invoke(struct uverbs_file *file, const struct method *method, bool is_the_models,
		  uint64_t address, size_t count)
{
	struct ib_uverbs_attr raw[MAX_RAW_ATTRIBUTES];
	struct method_call method_call = { .context = &file->context, .method = method };
	struct call call = { .file = file, .name = method->name, .method = &method_call };
	int error;

	if (copy_from_user(raw, address, count * sizeof(raw[0])))
		return command_malformed(EFAULT, method->name, "has a bad address");
	error = attributes_parse(&method_call, raw, count) ?: run_method(&call, is_the_models);
	if (!error) {
		error = answer(&method_call, raw, count, address);
		if (error)
			undo(&call);
	}
	attributes_free(&method_call);
	return error;
}

int uverbs_ioctl(struct uverbs_file *file, unsigned long request, uint64_t address)
{
	const struct hca_model *model = file->context.model;
	const struct method *core, *method;
	struct ib_uverbs_ioctl_hdr header;

	if ((uint32_t)request != RDMA_VERBS_IOCTL)
		return -ENOTTY;
	if (copy_from_user(&header, address, sizeof(header)))
		return command_malformed(EFAULT, "a verb", "has a bad address");
	if (header.num_attrs > MAX_RAW_ATTRIBUTES ||
	    header.length != sizeof(header) + header.num_attrs * sizeof(header.attrs[0]))
		return command_malformed(EINVAL, "a verb", "is not as long as its header says");
	if (header.reserved1 || header.reserved2)
		return -EPROTONOSUPPORT;
	if (header.driver_id != model->identity.driver_id)
		return command_malformed(EINVAL, "a verb", "is meant for another driver");
	core = find_method(&core_methods, &header);
	method = core ? core : find_method(model->methods, &header);
	/* libibverbs tries the native methods first, and falls back on this answer. */
	if (!method)
		return -EPROTONOSUPPORT;
	return invoke(file, method, !core, address + sizeof(header), header.num_attrs);
}
