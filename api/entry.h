// SPDX-License-Identifier: MIT
/*
 * Between libsofthca, which tests link, and the preloaded simulator, which does the work. They may
 * be of different releases, so the table only ever grows.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Failures are -errno. */
struct fault_api {
	int (*inject)(const char *fault, char *error, size_t error_size);
	int64_t (*count)(int handle);
	int (*remove)(int handle);
};

/* Returns NULL, after a finding, if the simulator cannot start. */
const struct fault_api *softhca_fault_api(void);
