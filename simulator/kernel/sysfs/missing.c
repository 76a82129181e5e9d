// SPDX-License-Identifier: MIT
/* Explains the one query that libibverbs answers from sysfs alone. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#include "simulator/kernel/sysfs/sysfs.h"

enum {
	SEARCHED_FRAMES = 16
};

/* ibv_get_pkey_index() learns that a port lacks a key by reading past the end of its table. */
static bool is_search_for_key(void)
{
	const int saved_errno = errno;
	void *returns[SEARCHED_FRAMES];
	const int count = backtrace(returns, SEARCHED_FRAMES);
	bool found = false;

	for (int i = 0; i < count && !found; i++) {
		Dl_info caller;

		found = dladdr(returns[i], &caller) && caller.dli_sname &&
			!strcmp(caller.dli_sname, "ibv_get_pkey_index");
	}
	errno = saved_errno;
	return found;
}

void sysfs_explain_missing(const char *path)
{
	const char *rest = strstr(path, "/infiniband/");
	char device[16], port[8], index[16];

	if (rest &&
	    sscanf(rest, "/infiniband/%15[^/]/ports/%7[0-9]/pkeys/%15[-0-9]", device, port,
		   index) == 3 &&
	    !is_search_for_key())
		diag_warn(RULE_BAD_COMMAND,
			  "a query for a P_Key failed, as %s has no port %s or no index %s there; "
			  "count ports from 1, and stay below pkey_tbl_len",
			  device, port, index);
}
