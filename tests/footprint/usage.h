// SPDX-License-Identifier: MIT
/* What this process holds, by /proc/self. */
#pragma once

/* A line of its status, such as "VmSize:". */
long status_kib(const char *key);
long count_mappings(void);
long count_descriptors(void);
