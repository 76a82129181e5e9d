// SPDX-License-Identifier: MIT
/* RDMA_VERBS_IOCTL, called directly, on an adapter that has the methods of model.c. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernel-abi/mlx4.h"
#include "tests/preload/loopback.h"
#include "tests/uverbs/model.h"

enum {
	MAX_ATTRIBUTES = 8,
	UNKNOWN = 0x1777,
	BAD_ADDRESS = 8,
};

union request {
	struct ib_uverbs_ioctl_hdr header;
	uint8_t room[sizeof(struct ib_uverbs_ioctl_hdr) +
		     MAX_ATTRIBUTES * sizeof(struct ib_uverbs_attr)];
};

static struct test_model *model;
static struct ibv_device *device;
static struct ibv_context *context;
/* The latest, as it came back. */
static _Thread_local union request request;
static struct test_echo echoed;

#define ATTR(...) ((struct ib_uverbs_attr){ __VA_ARGS__ })
#define NAMING(id, handle) ATTR(.attr_id = (id), .data = (handle))
#define AT(id, pointer, size) ATTR(.attr_id = (id), .len = (size), .data = (uintptr_t)(pointer))
#define IN(id, type, value) input(id, &(type){ value }, sizeof(type))
#define RESULT AT(TEST_ATTR_RESULT, &echoed, sizeof(echoed))

#define PREPARE(object, method, ...)                                      \
	prepare(object, method, (struct ib_uverbs_attr[]){ __VA_ARGS__ }, \
		sizeof((struct ib_uverbs_attr[]){ __VA_ARGS__ }))
#define CALL(...) submit(PREPARE(__VA_ARGS__))
#define ECHO(...) CALL(UVERBS_OBJECT_DEVICE, TEST_METHOD_ECHO, __VA_ARGS__)
#define TOKEN(method, handle, ...) \
	CALL(TEST_OBJECT_TOKEN, method, NAMING(TEST_ATTR_HANDLE, handle), __VA_ARGS__)
#define NUMBER(value) IN(TEST_ATTR_NUMBER, uint32_t, value)

static struct ib_uverbs_attr input(uint16_t id, const void *bytes, size_t size)
{
	struct ib_uverbs_attr attribute = AT(id, bytes, size);

	/* What follows a short value is left as it is, and must not matter. */
	if (size <= sizeof(attribute.data))
		memcpy(&attribute.data, bytes, size);
	return attribute;
}

static union request *prepare(uint16_t object, uint16_t method,
			      const struct ib_uverbs_attr *attributes, size_t size)
{
	request.header = (struct ib_uverbs_ioctl_hdr){ .length = sizeof(request.header) + size,
						       .object_id = object,
						       .method_id = method,
						       .num_attrs = size / sizeof(*attributes),
						       .driver_id = RDMA_DRIVER_MLX4 };
	memcpy(request.header.attrs, attributes, size);
	return &request;
}

static int submit(union request *prepared)
{
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, prepared) ? errno : 0;
}

static bool is_valid_output(unsigned int index)
{
	return request.header.attrs[index].flags & UVERBS_ATTR_F_VALID_OUTPUT;
}

static uint64_t new_token(uint32_t number)
{
	assert_int_equal(TOKEN(TEST_METHOD_CREATE, UINT64_MAX, NUMBER(number)), 0);
	return request.header.attrs[0].data;
}

static void the_header_is_checked(void **state)
{
	struct ib_uverbs_ioctl_hdr *header = &request.header;

	(void)state;
	assert_int_equal(ECHO(RESULT), 0);
	header->length--;
	assert_int_equal(submit(&request), EINVAL);
	header->length++;
	header->reserved2 = 1;
	assert_int_equal(submit(&request), EPROTONOSUPPORT);
	header->reserved2 = 0;
	header->driver_id = RDMA_DRIVER_MLX5;
	assert_int_equal(submit(&request), EINVAL);
	assert_int_equal(submit((union request *)BAD_ADDRESS), EFAULT);
	assert_int_equal(CALL(UNKNOWN, TEST_METHOD_ECHO, RESULT), EPROTONOSUPPORT);
	assert_int_equal(CALL(UVERBS_OBJECT_DEVICE, UNKNOWN, RESULT), EPROTONOSUPPORT);
}

static void attributes_are_mandatory_or_optional(void **state)
{
	(void)state;
	assert_int_equal(ECHO(RESULT, NAMING(UNKNOWN, 1)), 0);
	assert_int_equal(ECHO(RESULT, ATTR(.attr_id = UNKNOWN, .flags = UVERBS_ATTR_F_MANDATORY)),
			 EPROTONOSUPPORT);
	assert_int_equal(ECHO(IN(TEST_ATTR_CONSTANT, uint64_t, 1)), EINVAL);
	assert_int_equal(ECHO(RESULT, RESULT), EINVAL);
	assert_int_equal(ECHO(RESULT, ATTR(.attr_id = TEST_ATTR_CONSTANT, .len = 8,
					   .attr_data.reserved = 1)),
			 EINVAL);
}

static void a_structure_may_be_older_or_newer(void **state)
{
	uint64_t words[3] = { 5, 6, 0 };

	(void)state;
	for (size_t count = 1; count <= 3; count++) {
		assert_int_equal(ECHO(RESULT, input(TEST_ATTR_PAIR, words, count * 8)), 0);
		assert_int_equal(echoed.pair.first, 5);
		assert_int_equal(echoed.pair.second, count > 1 ? 6 : 0);
	}
	words[2] = 7;
	assert_int_equal(ECHO(RESULT, input(TEST_ATTR_PAIR, words, 24)), EOPNOTSUPP);
	assert_int_equal(ECHO(RESULT, input(TEST_ATTR_PAIR, words, 4)), EINVAL);
	assert_int_equal(ECHO(RESULT, AT(TEST_ATTR_PAIR, BAD_ADDRESS, 16)), EFAULT);
	assert_int_equal(TOKEN(TEST_METHOD_CREATE, 0, IN(TEST_ATTR_NUMBER, uint64_t, 1)), EINVAL);
}

static void constants_and_flags_lie_in_the_attribute(void **state)
{
	(void)state;
	assert_int_equal(ECHO(RESULT, IN(TEST_ATTR_CONSTANT, uint64_t, UINT64_MAX - 1),
			      IN(TEST_ATTR_FLAGS, uint32_t, 2)),
			 0);
	assert_int_equal(echoed.constant, UINT64_MAX - 1);
	assert_int_equal(echoed.flags, 2);
	assert_int_equal(ECHO(RESULT, IN(TEST_ATTR_FLAGS, uint64_t, 3)), 0);
	assert_int_equal(echoed.flags, 3);
	assert_int_equal(ECHO(RESULT, IN(TEST_ATTR_FLAGS, uint64_t, UINT64_C(1) << 32)), EINVAL);
	assert_int_equal(ECHO(RESULT, IN(TEST_ATTR_FLAGS, uint16_t, 1)), EINVAL);
	assert_int_equal(ECHO(RESULT, IN(TEST_ATTR_CONSTANT, uint32_t, 1)), EINVAL);
}

static void an_element_chooses_its_size(void **state)
{
	const uint64_t words[2] = { 8, 9 };
	struct ib_uverbs_attr choice = input(TEST_ATTR_CHOICE, words, sizeof(words));

	(void)state;
	assert_int_equal(ECHO(RESULT, choice), EINVAL);
	choice.attr_data.enum_data.elem_id = 1;
	assert_int_equal(ECHO(RESULT, choice), 0);
	assert_int_equal(echoed.element, 1);
	assert_memory_equal(echoed.choice, words, sizeof(words));
	choice.attr_data.enum_data.reserved = 1;
	assert_int_equal(ECHO(RESULT, choice), EINVAL);
	choice.attr_data.enum_data.elem_id = 2;
	assert_int_equal(ECHO(RESULT, choice), EOPNOTSUPP);
}

static void outputs_are_cut_to_fit_and_marked(void **state)
{
	const uint64_t words[2] = { 1, 2 };
	char copy[16];

	(void)state;
	echoed.pair.second = 99;
	assert_int_equal(ECHO(AT(TEST_ATTR_RESULT, &echoed, 8), input(TEST_ATTR_PAIR, words, 16),
			      input(UVERBS_ATTR_UHW_IN, "for the driver.", sizeof(copy)),
			      AT(UVERBS_ATTR_UHW_OUT, copy, sizeof(copy))),
			 0);
	assert_true(echoed.pair.first == 1 && echoed.pair.second == 99);
	assert_string_equal(copy, "for the driver.");
	assert_true(is_valid_output(0) && is_valid_output(3));
	assert_false(is_valid_output(1) || is_valid_output(2));
	assert_int_equal(ECHO(AT(TEST_ATTR_RESULT, &echoed, 7)), EINVAL);
	assert_int_equal(ECHO(AT(TEST_ATTR_RESULT, BAD_ADDRESS, 8)), EFAULT);
	assert_false(is_valid_output(0));
}

static void a_models_object_has_a_handle(void **state)
{
	const uint64_t first = new_token(11), second = new_token(12);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	uint32_t number = 0;

	(void)state;
	assert_int_equal(TOKEN(TEST_METHOD_READ, second, AT(TEST_ATTR_RESULT, &number, 4)), 0);
	assert_int_equal(number, 12);
	assert_int_equal(TOKEN(TEST_METHOD_CREATE, 0, NUMBER(0)), EDOM);
	assert_int_equal(TOKEN(TEST_METHOD_DESTROY, first), 0);
	assert_int_equal(model->tokens, 1);
	assert_int_equal(TOKEN(TEST_METHOD_READ, first), ENOENT);
	assert_int_equal(TOKEN(TEST_METHOD_READ, second | UINT64_C(1) << 32), ENOENT);
	assert_int_equal(TOKEN(TEST_METHOD_READ, UINT64_MAX), EINVAL);
	assert_int_equal(TOKEN(TEST_METHOD_READ, pd->handle), EINVAL);
	assert_int_equal(CALL(TEST_OBJECT_OTHER, TEST_METHOD_CREATE, NAMING(TEST_ATTR_HANDLE, 0)),
			 0);
	assert_int_equal(TOKEN(TEST_METHOD_READ, request.header.attrs[0].data), EINVAL);
	assert_int_equal(CALL(TEST_OBJECT_TOKEN, TEST_METHOD_READ, AT(TEST_ATTR_HANDLE, second, 4)),
			 EINVAL);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
}

/* Closing must then destroy the child first, though its handle comes later. */
static void an_object_keeps_those_it_was_made_from(void **state)
{
	const uint64_t parent = new_token(1);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	(void)state;
	assert_int_equal(TOKEN(TEST_METHOD_CREATE, 0, NUMBER(2), NAMING(TEST_ATTR_PD, pd->handle)),
			 0);
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(TOKEN(TEST_METHOD_DESTROY, request.header.attrs[0].data), 0);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(TOKEN(TEST_METHOD_CREATE, 0, NUMBER(3), NAMING(TEST_ATTR_PARENT, parent)),
			 0);
	assert_int_equal(TOKEN(TEST_METHOD_DESTROY, parent), EBUSY);
}

static void an_object_whose_handle_cannot_be_told_is_not_kept(void **state)
{
	union request *fixed = mmap(NULL, sizeof(*fixed), PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)state;
	*fixed = *PREPARE(TEST_OBJECT_TOKEN, TEST_METHOD_CREATE, NAMING(TEST_ATTR_HANDLE, 0),
			  NUMBER(1));
	assert_int_equal(mprotect(fixed, sizeof(*fixed), PROT_READ), 0);
	assert_int_equal(submit(fixed), EFAULT);
	assert_int_equal(model->tokens, 0);
	munmap(fixed, sizeof(*fixed));
}

static int duplicate(int64_t fd)
{
	return CALL(UVERBS_OBJECT_DEVICE, TEST_METHOD_DUPLICATE, NAMING(TEST_ATTR_NEW_FD, 0),
		    NAMING(TEST_ATTR_FD, fd));
}

static void descriptors_go_in_and_come_out(void **state)
{
	int ends[2], copy;
	char byte;

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(duplicate(ends[1]), 0);
	copy = (int)request.header.attrs[0].data_s64;
	assert_int_equal(write(copy, "x", 1), 1);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	assert_int_equal(duplicate(copy | INT64_C(1) << 32), EINVAL);
	assert_int_equal(close(copy) | close(ends[0]) | close(ends[1]), 0);
	assert_int_equal(duplicate(copy), EBADF);
}

static void a_cq_comes_and_goes_by_either_way(void **state)
{
	struct ib_uverbs_destroy_cq_resp counts = { 1, 1 };
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_destroy_cq command;
	} written = { { IB_USER_VERBS_CMD_DESTROY_CQ, sizeof(written) / 4, sizeof(counts) / 4 },
		      { .response = (uintptr_t)&counts } };
	uint8_t *memory = aligned_alloc(getpagesize(), (size_t)2 * getpagesize());
	const uint64_t addresses[2] = { (uintptr_t)memory, (uintptr_t)memory + getpagesize() };
	uint32_t entries = 0;

	(void)state;
	PREPARE(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, NAMING(UVERBS_ATTR_CREATE_CQ_HANDLE, 0),
		NAMING(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, STDERR_FILENO),
		IN(UVERBS_ATTR_CREATE_CQ_CQE, uint32_t, 15),
		IN(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, uint64_t, 1),
		IN(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, uint32_t, 0),
		AT(UVERBS_ATTR_CREATE_CQ_RESP_CQE, &entries, sizeof(entries)),
		input(UVERBS_ATTR_UHW_IN, addresses, sizeof(addresses)),
		AT(UVERBS_ATTR_UHW_OUT, &counts, sizeof(counts)));
	assert_int_equal(submit(&request), EBADF);
	request.header.attrs[1].attr_id = UNKNOWN;
	assert_int_equal(submit(&request), 0);
	assert_int_equal(entries, 15);
	written.command.cq_handle = request.header.attrs[0].data;
	assert_int_equal(submit(&request), 0);
	assert_int_not_equal(request.header.attrs[0].data, written.command.cq_handle);

	PREPARE(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY,
		NAMING(UVERBS_ATTR_DESTROY_CQ_HANDLE, request.header.attrs[0].data),
		AT(UVERBS_ATTR_DESTROY_CQ_RESP, &counts, sizeof(counts)));
	assert_int_equal(submit(&request), 0);
	assert_true(is_valid_output(1) && !counts.comp_events_reported);
	assert_int_equal(submit(&request), ENOENT);

	assert_int_equal(write(context->cmd_fd, &written, sizeof(written)), sizeof(written));
	assert_int_equal(write(context->cmd_fd, &written, sizeof(written)), -1);
	assert_int_equal(errno, ENOENT);
	free(memory);
}

static void await_restarts(void)
{
	for (const unsigned int before = model->restarts; model->restarts < before + 2;)
		usleep(100);
}

static void *read_token(void *handle)
{
	return (void *)(intptr_t)TOKEN(TEST_METHOD_READ, *(const uint64_t *)handle);
}

static void *close_context(void *closed)
{
	return (void *)(intptr_t)ibv_close_device(closed);
}

static intptr_t release_and_join(pthread_t thread)
{
	void *result;

	model->is_held = false;
	assert_int_equal(pthread_join(thread, &result), 0);
	return (intptr_t)result;
}

static void other_verbs_go_on_while_one_waits(void **state)
{
	uint64_t token = new_token(1);
	struct ibv_port_attr port;
	pthread_t thread;

	(void)state;
	model->is_held = true;
	assert_int_equal(pthread_create(&thread, NULL, read_token, &token), 0);
	await_restarts();
	assert_int_equal(ibv_query_port(context, 1, &port), 0);
	assert_int_equal(release_and_join(thread), 0);

	model->is_held = true;
	assert_int_equal(pthread_create(&thread, NULL, close_context, context), 0);
	await_restarts();
	context = ibv_open_device(device);
	assert_non_null(context);
	assert_int_equal(model->tokens, 1);
	assert_int_equal(release_and_join(thread), 0);
}

/* Only the key is replaced: the exchange checks the bytes that go through it. */
static void a_region_on_demand_needs_no_mapping(void **state)
{
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND;
	struct loopback loopback;
	struct ibv_mr *pinned, *implicit;

	(void)state;
	loopback_open(&loopback);
	assert_null(ibv_reg_mr(loopback.pd, NULL, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE));
	assert_null(ibv_reg_mr(loopback.pd, loopback.buffer, SIZE_MAX, access));
	implicit = ibv_reg_mr(loopback.pd, NULL, SIZE_MAX, access);
	assert_non_null(implicit);
	pinned = loopback.mr;
	loopback.mr = implicit;
	loopback_exchange(&loopback);
	loopback.mr = pinned;
	assert_int_equal(ibv_dereg_mr(implicit), 0);
	loopback_close(&loopback);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	(void)number;
	signals++;
}

static void a_channel_signals_after_fioasync(void **state)
{
	struct loopback loopback;
	int on = 1;

	(void)state;
	loopback_open(&loopback);
	signal(SIGIO, count_signal);
	assert_int_equal(fcntl(loopback.channel->fd, F_SETOWN, getpid()), 0);
	assert_int_equal(ioctl(loopback.channel->fd, FIOASYNC, &on), 0);
	loopback_exchange(&loopback);
	assert_true(signals > 0);
	assert_int_equal(ioctl(context->cmd_fd, FIOASYNC, &on), -1);
	assert_int_equal(errno, ENOTTY);
	loopback_close(&loopback);
}

/* The bus reads the mappings at the next command, and has no descriptor to spare for it. */
static void a_page_mapped_later_is_found(void **state)
{
	const unsigned int before = model->doorbells;
	struct rlimit files;
	int lowest_free;
	uint8_t *page;

	(void)state;
	assert_int_equal(CALL(UVERBS_OBJECT_DEVICE, TEST_METHOD_EXPECT_PAGE, NAMING(UNKNOWN, 0)),
			 0);
	assert_int_equal(ECHO(RESULT), 0);
	page = mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, context->cmd_fd, 0);
	assert_ptr_not_equal(page, MAP_FAILED);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
	lowest_free = dup(STDERR_FILENO);
	assert_int_equal(close(lowest_free), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free, files.rlim_max }),
			 0);
	assert_int_equal(dup(STDERR_FILENO), -1);
	assert_int_equal(ECHO(RESULT), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
	*(volatile uint32_t *)(page + MLX4_REG_SEND) = 0;
	assert_int_equal(model->doorbells, before + 1);
	munmap(page, getpagesize());
}

static int open_context(void **state)
{
	(void)state;
	context = ibv_open_device(device);
	return !context;
}

static int close_with_all_objects(void **state)
{
	(void)state;
	return ibv_close_device(context) || model->tokens;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_context, close_with_all_objects)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_header_is_checked),
		TEST(attributes_are_mandatory_or_optional),
		TEST(a_structure_may_be_older_or_newer),
		TEST(constants_and_flags_lie_in_the_attribute),
		TEST(an_element_chooses_its_size),
		TEST(outputs_are_cut_to_fit_and_marked),
		TEST(a_models_object_has_a_handle),
		TEST(an_object_keeps_those_it_was_made_from),
		TEST(an_object_whose_handle_cannot_be_told_is_not_kept),
		TEST(descriptors_go_in_and_come_out),
		TEST(a_cq_comes_and_goes_by_either_way),
		TEST(a_channel_signals_after_fioasync),
		TEST(other_verbs_go_on_while_one_waits),
		TEST(a_region_on_demand_needs_no_mapping),
	};
	const struct CMUnitTest trap_tests[] = { TEST(a_page_mapped_later_is_found) };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	const char *bus = getenv("SOFTHCA_BUS");
	int failures;

	model = dlsym(RTLD_DEFAULT, "softhca_test_model");
	REQUIRE(model && devices && devices[0]);
	device = devices[0];
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	if (bus && !strcmp(bus, "trap"))
		failures += cmocka_run_group_tests(trap_tests, NULL, NULL);
	ibv_free_device_list(devices);
	return failures;
}
