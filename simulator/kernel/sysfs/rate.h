// SPDX-License-Identifier: MIT
/* A port's signalling rate, in the terms that sysfs uses. */
#pragma once

#include "simulator/fabric/fabric.h"

struct port_rate {
	unsigned int tenths; /* of a Gb/s; 0 if the width or the speed is unknown */
	unsigned int lanes;
	const char *name; /* "QDR" */
};

struct port_rate port_rate(const struct fabric_port *port);
