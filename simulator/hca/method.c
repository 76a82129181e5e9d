// SPDX-License-Identifier: MIT
/* How a method's handler reaches its attributes. */
#include "simulator/hca/method.h"

#include <errno.h>
#include <sys/param.h>

#include "simulator/memory/user.h"

struct attribute *method_attribute(struct method_call *call, uint16_t id)
{
	for (size_t i = 0; i < call->attribute_count; i++) {
		if (call->attributes[i].spec->id == id)
			return &call->attributes[i];
	}
	return NULL;
}

uint64_t method_value(struct method_call *call, uint16_t id)
{
	const struct attribute *attribute = method_attribute(call, id);

	return attribute ? attribute->value : 0;
}

int method_output(struct method_call *call, uint16_t id, const void *bytes, size_t length)
{
	const struct attribute *attribute = method_attribute(call, id);

	if (!attribute)
		return 0;
	if (copy_to_user(attribute->raw->data, bytes, MIN(length, attribute->raw->len)))
		return diag_refuse(EFAULT, RULE_BAD_COMMAND,
				   "the uverbs command for %s has a bad address; the provider is "
				   "at fault",
				   call->method->name);
	attribute->raw->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	return 0;
}
