// SPDX-License-Identifier: MIT
/* The process's part in a fabric, which begins when it first touches something of RDMA's. */
#pragma once

#include "kernel-abi/kick.h"
#include "simulator/fabric/fabric.h"

/* Joins the fabric on the first call. Returns NULL if that failed, which has been reported. */
const struct fabric_host *session_host(void);

/* The same for the host's sysfs tree. Returns its root. */
const char *session_root(void);

/* Whether a relative path could lead into the tree. It never joins. */
bool session_is_near_tree(void);

/* Whether a relative path or a descriptor could name a directory that our entries are added to. */
bool session_is_near_parent(void);
void session_note_parent(void);

/* Whether this thread is inside one of the above, whose own calls must pass straight through. */
bool session_is_starting(void);

/* Whether the process is in a fabric. It never joins. */
bool session_has_joined(void);

/* Steps for the start of any process, and for the exit of one that has joined. */
void session_note_directory(void);
void session_leave(void);

/* What kick.h promises the providers. */
struct kick_hook *session_attach_page(int cmd_fd, uint64_t mmap_offset, void *page);
int session_resolve_path(int cmd_fd, const struct ibv_ah_attr *path, uint8_t mac[6]);
softhca_idle_function session_idle_function(void);

/* NULL without --check. */
const struct softhca_loan_ops *session_loan_ops(void);
