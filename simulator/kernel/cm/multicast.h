// SPDX-License-Identifier: MIT
/* Multicast joins. A join only names the group; librdmacm then attaches the QP with the verb. */
#pragma once

#include "simulator/kernel/cm/id.h"

struct cm_group {
	LIST_ENTRY(cm_group) link;
	struct cm_id *id;
	uint32_t number;
	uint64_t uid;
	uint32_t events_reported;
};

/* Queues the MULTICAST_JOIN event. */
int multicast_join(struct cm_id *id, const union endpoint *address, uint64_t uid,
		   struct cm_group **group);

/* Returns NULL if there is none. */
struct cm_group *group_by_number(uint32_t number);

void multicast_leave(struct cm_group *group);
void multicast_leave_all(struct cm_id *id);
void multicast_after_fork(void);
