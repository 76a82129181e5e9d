// SPDX-License-Identifier: MIT
/* Gives the first model a table of methods, through the linker's --wrap=hca_model. */
#include "tests/uverbs/model.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/param.h>
#include <unistd.h>

#include "simulator/hca/method.h"

const struct hca_model *__real_hca_model(unsigned int id);
const struct hca_model *__wrap_hca_model(unsigned int id);

struct test_model softhca_test_model;

struct token {
	uint32_t number;
};

#define TOKEN(id, use) id, ATTRIBUTE_IDR, .object_id = TEST_OBJECT_TOKEN, .access = (use)

static int restart_if_held(void)
{
	if (!softhca_test_model.is_held)
		return 0;
	softhca_test_model.restarts++;
	return -ERESTART;
}

static const struct attribute_spec create_attributes[] = {
	{ TOKEN(TEST_ATTR_HANDLE, ACCESS_NEW), .is_mandatory = true },
	{ TEST_ATTR_NUMBER, ATTRIBUTE_PTR_IN, .is_mandatory = true, .size = SIZE_OF(uint32_t) },
	{ TOKEN(TEST_ATTR_PARENT, ACCESS_KEEP) },
	{ TEST_ATTR_PD, ATTRIBUTE_IDR, .object_id = UVERBS_OBJECT_PD, .access = ACCESS_KEEP },
};

static int create(struct method_call *call)
{
	struct token *token = method_attribute(call, TEST_ATTR_HANDLE)->state;

	token->number = method_value(call, TEST_ATTR_NUMBER);
	if (!token->number)
		return -EDOM;
	softhca_test_model.tokens++;
	return 0;
}

static const struct attribute_spec read_attributes[] = {
	{ TOKEN(TEST_ATTR_HANDLE, ACCESS_READ), .is_mandatory = true },
	{ TEST_ATTR_RESULT, ATTRIBUTE_PTR_OUT, .size = SIZE_OF(uint32_t) },
};

static int read_token(struct method_call *call)
{
	const struct token *token = method_attribute(call, TEST_ATTR_HANDLE)->state;

	return restart_if_held()
		       ?: method_output(call, TEST_ATTR_RESULT, &token->number,
					sizeof(token->number));
}

static const struct attribute_spec destroy_attributes[] = {
	{ TOKEN(TEST_ATTR_HANDLE, ACCESS_DESTROY), .is_mandatory = true },
};

static int end_token(struct hca_context *context, void *state)
{
	const int error = restart_if_held();

	(void)context;
	(void)state;
	softhca_test_model.tokens -= !error;
	return error;
}

static const struct attribute_spec other_attributes[] = {
	{ TEST_ATTR_HANDLE, ATTRIBUTE_IDR, .is_mandatory = true, .object_id = TEST_OBJECT_OTHER,
	  .access = ACCESS_NEW },
};

static const struct size_spec choices[] = { SIZE_OF(uint16_t), SIZE_OF(struct test_pair) };

static const struct attribute_spec echo_attributes[] = {
	{ TEST_ATTR_RESULT, ATTRIBUTE_PTR_OUT, .is_mandatory = true,
	  .size = SIZE_AT_LEAST(sizeof(uint64_t)) },
	{ TEST_ATTR_PAIR, ATTRIBUTE_PTR_IN,
	  .size = SIZE_GROWING(struct test_pair, offsetof(struct test_pair, second)) },
	{ .id = TEST_ATTR_CONSTANT, .type = ATTRIBUTE_CONST_IN },
	{ TEST_ATTR_FLAGS, ATTRIBUTE_FLAGS_IN, .allowed_flags = 3 },
	{ TEST_ATTR_CHOICE, ATTRIBUTE_ENUM_IN, .elements = choices,
	  .element_count = ARRAY_SIZE(choices) },
};

static int echo(struct method_call *call)
{
	const struct attribute *pair = method_attribute(call, TEST_ATTR_PAIR);
	const struct attribute *choice = method_attribute(call, TEST_ATTR_CHOICE);
	struct test_echo seen = { .constant = method_value(call, TEST_ATTR_CONSTANT),
				  .flags = method_value(call, TEST_ATTR_FLAGS) };

	if (pair)
		seen.pair = *(const struct test_pair *)pair->in;
	if (choice) {
		seen.element = choice->raw->attr_data.enum_data.elem_id;
		memcpy(seen.choice, choice->in, choice->raw->len);
	}
	for (size_t i = 0; i < MIN(call->driver.in_length, call->driver.out_length); i++)
		call->driver.out[i] = call->driver.in[i];
	return method_output(call, TEST_ATTR_RESULT, &seen, sizeof(seen));
}

static const struct attribute_spec duplicate_attributes[] = {
	{ TEST_ATTR_FD, ATTRIBUTE_FD, .is_mandatory = true },
	{ TEST_ATTR_NEW_FD, ATTRIBUTE_FD, .is_mandatory = true, .access = ACCESS_NEW },
};

static int duplicate(struct method_call *call)
{
	const int fd = dup((int)method_value(call, TEST_ATTR_FD));

	if (fd < 0)
		return -errno;
	method_attribute(call, TEST_ATTR_NEW_FD)->value = fd;
	return 0;
}

static int expect_page(struct method_call *call)
{
	hca_expect_page(call->context);
	return 0;
}

static const struct method methods[] = {
	{ TEST_OBJECT_TOKEN, TEST_METHOD_CREATE, "create_token", create,
	  METHOD_ATTRIBUTES(create_attributes) },
	{ TEST_OBJECT_TOKEN, TEST_METHOD_READ, "read_token", read_token,
	  METHOD_ATTRIBUTES(read_attributes) },
	{ TEST_OBJECT_TOKEN, TEST_METHOD_DESTROY, "destroy_token",
	  METHOD_ATTRIBUTES(destroy_attributes) },
	{ TEST_OBJECT_OTHER, TEST_METHOD_CREATE, "create_other",
	  METHOD_ATTRIBUTES(other_attributes) },
	{ UVERBS_OBJECT_DEVICE, TEST_METHOD_ECHO, "echo", echo, METHOD_ATTRIBUTES(echo_attributes),
	  .has_driver_data = true },
	{ UVERBS_OBJECT_DEVICE, TEST_METHOD_DUPLICATE, "duplicate", duplicate,
	  METHOD_ATTRIBUTES(duplicate_attributes) },
	{ UVERBS_OBJECT_DEVICE, TEST_METHOD_EXPECT_PAGE, "expect_page", .run = expect_page },
};

static const struct object_class classes[] = {
	{ TEST_OBJECT_TOKEN, "token", "destroy_token", sizeof(struct token), end_token },
	{ .id = TEST_OBJECT_OTHER, .name = "other", .destroyer = "ibv_close_device" },
};

static void count_doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
			   uint32_t length)
{
	softhca_test_model.doorbells++;
	__real_hca_model(HCA_MLX4)->registers->doorbell(context, offset, bytes, length);
}

const struct hca_model *__wrap_hca_model(unsigned int id)
{
	static const struct method_table table = { methods, ARRAY_SIZE(methods), classes,
						   ARRAY_SIZE(classes) };
	static const struct on_demand_caps on_demand = { .rc = IBV_ODP_SUPPORT_SEND };
	static struct register_ops registers;
	static struct hca_model model;

	if (id != HCA_MLX4)
		return __real_hca_model(id);
	if (!model.name) {
		model = *__real_hca_model(id);
		registers = *model.registers;
		registers.doorbell = count_doorbell;
		model.registers = &registers;
		model.methods = &table;
		model.on_demand = &on_demand;
	}
	return &model;
}
