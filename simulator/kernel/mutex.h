// SPDX-License-Identifier: MIT
/*
 * The kernel's mutex: one command at a time in a process. It guards the objects of all contexts,
 * comes before every lock of a queue, and is never taken on the service thread. Like a system call,
 * a holder cannot be cancelled and takes no asynchronous signal.
 */
#pragma once

#include <stdbool.h>

struct bus_ops;
struct hca_model;

void kernel_lock(void);
void kernel_unlock(void);
bool kernel_is_locked_here(void);

/* kernel_get() and kernel_put() for a caller that holds it. */
int kernel_get_locked(void);
void kernel_put_locked(void);

const struct bus_ops *kernel_bus(const struct hca_model *model);
