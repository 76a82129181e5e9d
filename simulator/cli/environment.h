// SPDX-License-Identifier: MIT
/* The environment that gives a program the simulated adapters. */
#pragma once

#include <limits.h>

#include "simulator/kernel/settings.h"

/* Where softhca's files are. */
struct installation {
	char libraries[PATH_MAX]; /* the preloaded library and the doctor's probe */
	char plugins[PATH_MAX];
};

/* Looks beside the running command. Failures have been explained. */
int installation_find(struct installation *installation);

/* Sets a variable, or with a NULL value removes it. */
typedef void (*variable_sink)(const char *name, const char *value);

/* The sink that changes this process's environment. */
void set_variable(const char *name, const char *value);

/*
 * Gives the sink every change to the present environment, or none if it fails, which has then been
 * explained. Applying it twice gives the same as once.
 */
int environment_export(const struct settings *settings, variable_sink sink);
