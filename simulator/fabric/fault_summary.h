// SPDX-License-Identifier: MIT
/* What the fabric keeps for the layer of faults, and what the data path reads of it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "simulator/fabric/heap.h"

/* Names a process in every PID namespace, whether or not it has a device open. It is never 0. */
typedef uint64_t fabric_token;

struct fault_summary {
	_Atomic fabric_ref table;
	_Atomic uint32_t count;	  /* no entry at or past this has been used */
	_Atomic uint32_t demands; /* enum fault_demand, below a version */
	_Atomic uint32_t serials;
	_Atomic uint32_t changes, announced; /* they differ until all processes have been woken */
};

/* What others have to know of a process to aim a fault at it. */
struct fault_subject {
	_Atomic fabric_token run,
		injector;	  /* the owners of its --fault, and of its calls of the API */
	_Atomic uint8_t adapters; /* a bit for each on which it has a working context */
};
