// SPDX-License-Identifier: MIT
/* rdma_set_option(). */
#pragma once

#include "simulator/kernel/cm/id.h"

int option_set(struct cm_id *id, const struct rdma_ucm_set_option *command);
