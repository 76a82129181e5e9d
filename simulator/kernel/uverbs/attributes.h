// SPDX-License-Identifier: MIT
/* The attributes of an ioctl, checked against the method's declaration. */
#pragma once

#include "simulator/hca/method.h"

/*
 * Fills in a call that has its context and method, and copies its inputs. It looks up no object.
 * The raw attributes must outlive the call, which needs attributes_free() even after a failure.
 */
int attributes_parse(struct method_call *call, struct ib_uverbs_attr *raw, size_t count);
void attributes_free(struct method_call *call);
