// SPDX-License-Identifier: MIT
/* Writes to the program's standard error, for as long as descriptor 2 is that. */
#pragma once

#include <stdbool.h>

/* One write(), which raises no signal. */
void standard_error_write(const char *text);

/*
 * The program has closed descriptor 2, or duplicated a file onto it. A file that merely gets the
 * free number is not meant for messages. Safe in signal handlers and in the child of a vfork().
 */
void standard_error_set_open(bool open);

void standard_error_start(void);
void standard_error_after_fork(void);
