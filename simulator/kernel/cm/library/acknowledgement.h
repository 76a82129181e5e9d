// SPDX-License-Identifier: MIT
/* Under --check: the calls that librdmacm holds up until all fetched events are acknowledged. */
#pragma once

#include "simulator/kernel/cm/multicast.h"

/* Each comes within the command that tells the library how many events there were. */
void cm_watch_id(const struct cm_id *id, const char *call);
void cm_watch_group(const struct cm_group *group);
