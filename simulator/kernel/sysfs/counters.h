// SPDX-License-Identifier: MIT
/* The directories of counters. */
#pragma once

#include "simulator/kernel/sysfs/walk.h"

struct hw_counter {
	const char *name;
	uint64_t value;
};

/* One of those in the port's hw_counters, from index 0. Returns false past the last. */
bool port_hw_counter(const struct fabric_port *port, unsigned int index,
		     struct hw_counter *counter);

/* Each moves the walk away from the directory at path. */
void describe_port_counters(struct walk *walk, const char *path, const struct fabric_port *port);
void describe_adapter_counters(struct walk *walk, const char *path,
			       const struct fabric_adapter *adapter);
