// SPDX-License-Identifier: MIT
/* The file of --trace, which all processes append to. Both functions keep errno. */
#pragma once

#include <stdbool.h>

/*
 * Joins the writers of the file. With fresh, one that nobody is writing starts anew. A failure has
 * been reported.
 */
int trace_open(const char *path, bool fresh);
/* The last writer to leave ends the array. */
void trace_close(void);
