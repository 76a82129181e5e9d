// SPDX-License-Identifier: MIT
/* What --check adds to the transport: sends that are read late, and a look at what DMA reaches. */
#pragma once

#include "simulator/transport/objects/objects.h"

/* The functions below that the transport calls, for transport_start(). */
extern const struct transport_observer check_observer;

/* check_send.c */

/*
 * Before a send queue is run, with the send lock held. Returns true if its requests are to wait
 * for check_release_sends() or a timer.
 */
bool check_holds_sends(struct qp *qp);

/* The program is waiting for something. Returns false if nothing was held. No lock is held. */
bool check_release_sends(void);

/* The same at exit, where the caller may have interrupted the holder of a lock. */
void check_release_sends_at_exit(void);

/* Where the oldest request was posted, if that is known. The send lock is held. */
struct diag_origin check_send_origin(const struct qp *qp);

/* With both locks held: the QP is being reset or destroyed. */
void check_forget_sends(struct qp *qp);
void check_sends_finish(void);

/* check_memory.c: whether a list's regions still stand for the memory that was registered. */
void check_local_memory(const struct qp *qp, const struct dma_list *list);
void check_target_memory(const struct target *target, const struct dma_list *list);

/* The program has run since this thread's last request, and may have changed its mappings. */
void check_memory_after_pause(void);
