// SPDX-License-Identifier: MIT
// Explains the refusals that a provider makes without asking the adapter. The simulator prints the
// explanation; on real hardware only the errno remains. Each function returns a negative errno.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "kernel-abi/kick.h"

bool simulator_is_present(void);

/* The message starts with the device's name. */
__attribute__((cold, format(printf, 4, 5))) int refuse(const struct ibv_context *context, int error,
						       const char *rule, const char *format, ...);

/* The message starts with the device's name and the QP's number. */
__attribute__((cold, format(printf, 4, 5))) int
refuse_on_qp(const struct ibv_qp *qp, int error, const char *rule, const char *format, ...);

/* Returns 0 if an attribute of an object that is being created is within the device's limit. */
int check_limit(const struct ibv_context *context, const char *attribute, uint32_t asked,
		uint32_t limit);

__attribute__((cold)) int refuse_feature(const struct ibv_context *context, const char *field,
					 uint64_t value);
/* Only a warning, as programs find out what an adapter has by trying. */
__attribute__((cold)) int refuse_verb(const struct ibv_context *context, const char *verb,
				      const char *what, bool is_probe);
/* Likewise, as they find out in this way what a query can tell. */
__attribute__((cold)) int refuse_query_mask(const char *verb, uint32_t unknown);
__attribute__((cold)) int refuse_completion(const struct ibv_context *context, uint32_t qp_number);

/* Returns 0 if a comp_mask has all the required bits, and otherwise only optional ones. */
int check_comp_mask(const struct ibv_context *context, const char *object, uint32_t mask,
		    uint32_t required, uint32_t optional);
