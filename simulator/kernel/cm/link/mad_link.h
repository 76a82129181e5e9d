// SPDX-License-Identifier: MIT
/* The link to RoCE peers outside the fabric. */
#pragma once

#include "simulator/kernel/cm/link.h"

extern const struct cm_link mad_link;

void mad_link_after_fork(void);
