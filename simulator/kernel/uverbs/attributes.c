// SPDX-License-Identifier: MIT
/* Parses the attributes of an ioctl, and refuses with the errno that Linux has for each mistake. */
#include "simulator/kernel/uverbs/attributes.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/memory/user.h"

static const struct attribute_spec driver_specs[] = {
	{ UVERBS_ATTR_UHW_IN, ATTRIBUTE_PTR_IN, .size = SIZE_AT_LEAST(0) },
	{ UVERBS_ATTR_UHW_OUT, ATTRIBUTE_PTR_OUT, .size = SIZE_AT_LEAST(0) },
};

static int refuse(int error, const struct method_call *call, uint16_t id, const char *what)
{
	return diag_refuse(
		error, RULE_BAD_COMMAND,
		"attribute %#x of the uverbs command for %s %s; the provider is at fault", id,
		call->method->name, what);
}

static const struct attribute_spec *find_spec(const struct method *method, uint16_t id)
{
	for (size_t i = 0; i < MIN(method->attribute_count, METHOD_MAX_ATTRIBUTES); i++) {
		if (method->attributes[i].id == id)
			return &method->attributes[i];
	}
	for (size_t i = 0; method->has_driver_data && i < ARRAY_SIZE(driver_specs); i++) {
		if (driver_specs[i].id == id)
			return &driver_specs[i];
	}
	return NULL;
}

static int check_length(const struct method_call *call, const struct ib_uverbs_attr *raw,
			const struct size_spec *size)
{
	if (raw->len < size->least || (raw->len > size->most && !size->zero_trailing))
		return refuse(EINVAL, call, raw->attr_id, "has the wrong length");
	return 0;
}

static uint64_t inline_value(const struct ib_uverbs_attr *raw)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} value = { .u64 = 0 };

	memcpy(&value, &raw->data, raw->len);
	switch (raw->len) {
	case sizeof(value.u8):
		return value.u8;
	case sizeof(value.u16):
		return value.u16;
	case sizeof(value.u32):
		return value.u32;
	default:
		return value.u64;
	}
}

/* An input of up to 8 bytes lies in its attribute. */
static int take_input(const struct method_call *call, struct attribute *attribute,
		      const struct size_spec *size)
{
	const struct ib_uverbs_attr *raw = attribute->raw;
	const size_t known = size->zero_trailing ? size->most : raw->len;
	const int error = check_length(call, raw, size);
	uint8_t *bytes;

	if (error)
		return error;
	attribute->in = bytes = calloc(1, MAX(MAX(known, raw->len), sizeof(raw->data)));
	if (!bytes)
		return -ENOMEM;
	if (raw->len <= sizeof(raw->data)) {
		memcpy(bytes, &raw->data, raw->len);
		attribute->value = inline_value(raw);
	} else if (copy_from_user(bytes, raw->data, raw->len)) {
		return refuse(EFAULT, call, raw->attr_id, "has a bad address");
	}
	for (size_t i = known; i < raw->len; i++) {
		if (bytes[i])
			return refuse(EOPNOTSUPP, call, raw->attr_id,
				      "sets fields that are unknown");
	}
	return 0;
}

static int take_element(const struct method_call *call, struct attribute *attribute)
{
	const struct ib_uverbs_attr *raw = attribute->raw;
	const uint8_t element = raw->attr_data.enum_data.elem_id;

	if (element >= attribute->spec->element_count)
		return refuse(EOPNOTSUPP, call, raw->attr_id, "chooses an unknown element");
	if (raw->attr_data.enum_data.reserved)
		return refuse(EINVAL, call, raw->attr_id, "sets a reserved field");
	return take_input(call, attribute, &attribute->spec->elements[element]);
}

static int take_flags(const struct method_call *call, struct attribute *attribute)
{
	const struct ib_uverbs_attr *raw = attribute->raw;

	if (raw->len != sizeof(uint32_t) && raw->len != sizeof(uint64_t))
		return refuse(EINVAL, call, raw->attr_id, "has the wrong length");
	attribute->value = inline_value(raw);
	if (attribute->value & ~attribute->spec->allowed_flags)
		return refuse(EINVAL, call, raw->attr_id, "has unknown flags");
	return 0;
}

static int take_number(const struct method_call *call, struct attribute *attribute, uint16_t length)
{
	attribute->value = attribute->raw->data;
	return check_length(call, attribute->raw, &(struct size_spec){ length, length, false });
}

static int take(const struct method_call *call, struct attribute *attribute)
{
	const struct attribute_spec *spec = attribute->spec;

	if (spec->type != ATTRIBUTE_ENUM_IN && attribute->raw->attr_data.reserved)
		return refuse(EINVAL, call, spec->id, "sets a reserved field");
	switch (spec->type) {
	case ATTRIBUTE_PTR_IN:
		return take_input(call, attribute, &spec->size);
	case ATTRIBUTE_PTR_OUT:
		return check_length(call, attribute->raw, &spec->size);
	case ATTRIBUTE_CONST_IN:
		return take_number(call, attribute, sizeof(uint64_t));
	case ATTRIBUTE_FLAGS_IN:
		return take_flags(call, attribute);
	case ATTRIBUTE_ENUM_IN:
		return take_element(call, attribute);
	case ATTRIBUTE_IDR:
	case ATTRIBUTE_FD:
		return take_number(call, attribute, 0);
	}
	return -EOPNOTSUPP;
}

static int take_driver_data(struct method_call *call)
{
	const struct attribute *in = method_attribute(call, UVERBS_ATTR_UHW_IN);
	const struct attribute *out = method_attribute(call, UVERBS_ATTR_UHW_OUT);

	if (in) {
		call->driver.in = in->in;
		call->driver.in_length = in->raw->len;
	}
	if (!out || !out->raw->len)
		return 0;
	call->driver.out = calloc(1, out->raw->len);
	call->driver.out_length = out->raw->len;
	return call->driver.out ? 0 : -ENOMEM;
}

int attributes_parse(struct method_call *call, struct ib_uverbs_attr *raw, size_t count)
{
	const struct method *method = call->method;

	for (size_t i = 0; i < count; i++) {
		const struct attribute_spec *spec = find_spec(method, raw[i].attr_id);
		struct attribute *attribute = &call->attributes[call->attribute_count];
		int error;

		/* No finding: by this answer libibverbs learns what to do without. */
		if (!spec && (raw[i].flags & UVERBS_ATTR_F_MANDATORY))
			return -EPROTONOSUPPORT;
		if (!spec)
			continue;
		if (method_attribute(call, spec->id))
			return refuse(EINVAL, call, spec->id, "comes twice");
		*attribute = (struct attribute){ .spec = spec, .raw = &raw[i] };
		call->attribute_count++;
		error = take(call, attribute);
		if (error)
			return error;
	}
	for (size_t i = 0; i < method->attribute_count; i++) {
		const struct attribute_spec *spec = &method->attributes[i];

		if (spec->is_mandatory && !method_attribute(call, spec->id))
			return refuse(EINVAL, call, spec->id, "is missing");
	}
	return method->has_driver_data ? take_driver_data(call) : 0;
}

void attributes_free(struct method_call *call)
{
	for (size_t i = 0; i < call->attribute_count; i++)
		free(call->attributes[i].in);
	free(call->driver.out);
}
