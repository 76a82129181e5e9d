// SPDX-License-Identifier: MIT
/* Files that silence a rule for one function, library or program; see docs/suppressions.md. */
#pragma once

#include <limits.h>

#include "simulator/observe/report/diag.h"

enum {
	SUPPRESSION_LIST_MAX = 4 * PATH_MAX,
	SUPPRESSION_ENTRY_MAX = 400,
};

/* Adds a path to a list of the kind that SOFTHCA_SUPPRESSIONS holds, unless there is no room. */
bool suppression_list_add(char list[static SUPPRESSION_LIST_MAX], const char *path);

/* Takes the first path off such a list. Returns false if it is too long. */
bool suppression_list_take(const char **list, char path[static PATH_MAX]);

/* These two are called before there are findings. They return 0, or -EINVAL and the reason. */
int suppressions_load(const char *list, char error[static DIAG_MESSAGE_MAX]);
/* The file beside the simulator's own, if it is there. */
int suppressions_load_default(char error[static DIAG_MESSAGE_MAX]);

/* The rest is private to this folder. A stack may be NULL. */

/* Whether an entry is of no use without a backtrace. */
bool suppressions_need_stacks(void);

bool suppressions_match(enum diag_rule rule, struct stack *stack);

/* The narrowest entry that matches. */
void suppression_suggest(enum diag_rule rule, struct stack *stack,
			 char entry[static SUPPRESSION_ENTRY_MAX]);
