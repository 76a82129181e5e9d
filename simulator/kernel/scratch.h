// SPDX-License-Identifier: MIT
/*
 * The list of a cluster's scratch files: shared memory objects, and what mkstemp() makes in /tmp
 * and /dev/shm. Their makers would have removed them, so a cluster that is cut short does it for
 * them.
 */
#pragma once

#include <stdbool.h>

/* `softhca cluster` names an existing file here. */
#define SCRATCH_LIST_VARIABLE "SOFTHCA_SCRATCH_LIST"

/* These three keep errno, and do nothing outside a cluster. A negative fd is ignored. */

/* Whether to note the object, if shm_open() now succeeds with O_CREAT. */
bool scratch_object_is_new(const char *name);
void scratch_note_object(int fd, const char *name);
void scratch_note_file(int fd, const char *path);

/* Removes those of the list that are still the files that were noted. */
void scratch_remove_all(const char *list);
