// SPDX-License-Identifier: MIT
/* The consequences of injected faults for the CM, and its part of the trace. All need cm_mutex. */
#pragma once

#include "simulator/kernel/cm/channel.h"
#include "simulator/observe/report/trace.h"

/* faults.c */

/* In place of cm_receive() within the fabric: the message may come later, or never. */
void cm_receive_past_faults(const struct cm_peer *sender, const struct cm_message *message);

/* Returns the reason with which cm-reject answers the request, or 0. */
enum reject_reason cm_fault_rejects(const struct cm_peer *sender, const struct cm_message *message);

/* Returns the -errno with which verb-fail fails the call, or 0. The id may be NULL. */
int cm_fault_fails(const char *verb, const struct cm_id *id);

/* Tells the ids of an adapter that has failed. */
void cm_faults_attend(void);
void cm_faults_after_fork(void);

/* trace.c */

/* The function of librdmacm that sends the command, or NULL if it only does so in passing. */
const char *cm_verb_name(unsigned int command, const struct rdma_ucm_accept *as_accept);

const char *cm_event_name(uint32_t type);
void cm_trace_event(const struct cm_event *event);
