// SPDX-License-Identifier: MIT
/* The objects and methods that model.c adds to an adapter, and what it shows the test. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
	TEST_OBJECT_TOKEN = 0x1000,
	TEST_OBJECT_OTHER,
};

enum {
	TEST_METHOD_CREATE = 0x1000,
	TEST_METHOD_READ,
	TEST_METHOD_DESTROY,
	TEST_METHOD_ECHO,
	TEST_METHOD_DUPLICATE,
	TEST_METHOD_EXPECT_PAGE,
};

enum {
	TEST_ATTR_HANDLE = 0x1000,
	TEST_ATTR_PD,
	TEST_ATTR_PARENT,
	TEST_ATTR_NUMBER, /* a token of 0 is refused */
	TEST_ATTR_RESULT,
	TEST_ATTR_PAIR,
	TEST_ATTR_CONSTANT,
	TEST_ATTR_FLAGS,  /* bits 0 and 1 */
	TEST_ATTR_CHOICE, /* of 2 bytes or of 16 */
	TEST_ATTR_FD,
	TEST_ATTR_NEW_FD,
};

/* Once it had only its first member. */
struct test_pair {
	uint64_t first, second;
};

struct test_echo {
	struct test_pair pair;
	uint64_t constant, flags;
	uint64_t element, choice[2];
};

struct test_model {
	atomic_bool is_held; /* reading and ending a token give -ERESTART */
	atomic_uint restarts;
	atomic_uint tokens;
	atomic_uint doorbells;
};

/* The program finds it with dlsym(). */
__attribute__((visibility("default"))) extern struct test_model softhca_test_model;
