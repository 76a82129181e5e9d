// SPDX-License-Identifier: MIT
/* The directories of counters. Each function moves the walk away from the directory at path. */
#pragma once

#include "simulator/kernel/sysfs/walk.h"

void describe_port_counters(struct walk *walk, const char *path, const struct fabric_port *port);
void describe_adapter_counters(struct walk *walk, const char *path,
			       const struct fabric_adapter *adapter);
