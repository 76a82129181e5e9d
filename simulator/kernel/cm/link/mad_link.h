// SPDX-License-Identifier: MIT
/* The link to RoCE peers outside the fabric. */
#pragma once

#include "simulator/kernel/cm/link.h"

extern const struct cm_link mad_link;

void mad_link_start_up(void);
void mad_link_after_fork(void);

/* Needs no lock. */
bool mad_link_is_in_use(void);

/* At exit Linux would close the channels, and a peer out there has no other way to learn of it. */
void mad_link_abandon_all(void);
