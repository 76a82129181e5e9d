// SPDX-License-Identifier: MIT
/* The host's interfaces in the tables of /proc/net. */
#pragma once

#include "simulator/fabric/fabric.h"

struct proc_table;

/* The table at that path, or NULL. It calls nothing, so it is safe before constructors have run. */
const struct proc_table *proc_table_named(const char *path);

/* Given a descriptor of Linux's table, returns another with our lines after Linux's, or -errno. */
int proc_table_extend(const struct proc_table *table, const struct fabric_host *host, int fd);
