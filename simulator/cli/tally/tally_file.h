// SPDX-License-Identifier: MIT
/* A file in the joined fabric's directory, by which a run learns what its processes did. */
#pragma once

struct tally_file {
	char *path;  /* NULL if this run keeps none */
	char *outer; /* the enclosing run's, or NULL */
};

/* Makes the file, and names it in the variable. A failure has been reported. */
int tally_file_make(struct tally_file *file, const char *name, const char *variable);

void tally_file_remove(struct tally_file *file);
