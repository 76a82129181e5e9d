// SPDX-License-Identifier: MIT
/* Explains the one query that libibverbs answers from sysfs alone. */
#include <stdio.h>
#include <string.h>

#include "simulator/kernel/sysfs/sysfs.h"

void sysfs_explain_missing(const char *path)
{
	const char *rest = strstr(path, "/infiniband/");
	char device[16], port[8], index[16];

	if (rest && sscanf(rest, "/infiniband/%15[^/]/ports/%7[0-9]/pkeys/%15[-0-9]", device, port,
			   index) == 3)
		diag_warn(RULE_BAD_COMMAND,
			  "a query for a P_Key failed, as %s has no port %s or no index %s there; "
			  "count ports from 1, and stay below pkey_tbl_len",
			  device, port, index);
}
