/* SPDX-License-Identifier: MIT */
/*
 * Injects faults from inside a test that runs under `softhca run`. Build with
 * `pkg-config --cflags --libs softhca`. Any thread may call these, but no signal handler.
 */
#ifndef SOFTHCA_H
#define SOFTHCA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns 1 if this process has simulated adapters, and 0 if it runs without softhca. */
int softhca_is_present(void);

/*
 * Injects one fault, written as for --fault: "drop:rate=0.05", "link-down". Unless it has after=
 * or nth=, it is in force on return, and this process's asynchronous events are ready to be read.
 * It lasts until it is removed or the process ends.
 *
 * Returns a handle above 0, or -1 with errno:
 *
 *	EINVAL	the text is not a fault
 *	ENOSPC	the fabric has too many faults
 *	ENODEV	the process runs without softhca
 */
int softhca_fault_inject(const char *fault);

/* Returns how often the fault has fired, or -1 with errno ENOENT or ENODEV. */
int64_t softhca_fault_count(int handle);

/*
 * Ends the fault; a link that it had cut comes back. One that never fired is reported on stderr.
 * Returns 0, or -1 with errno ENOENT or ENODEV.
 */
int softhca_fault_remove(int handle);

/* Why this thread's last failed call failed, in words. The next failure overwrites the text. */
const char *softhca_error(void);

#ifdef __cplusplus
}
#endif

#endif
