// SPDX-License-Identifier: MIT
/*
 * A walk as fts(3) describes it, made of calls that pass the wrappers. It never changes directory,
 * so each entry's fts_accpath is its fts_path.
 */
#pragma once

#include <fts.h>
#include <stdbool.h>

typedef int (*hierarchy_order)(const FTSENT **, const FTSENT **);

/* Relative paths start at base_fd. Otherwise each is the fts function of that name. */
FTS *hierarchy_open(int base_fd, char *const *paths, int options, hierarchy_order order);
FTSENT *hierarchy_read(FTS *walk);
FTSENT *hierarchy_children(FTS *walk);
void hierarchy_close(FTS *walk);

/* Whether hierarchy_open() made it, and not libc. */
bool hierarchy_is_ours(const FTS *walk);
