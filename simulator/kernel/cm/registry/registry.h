// SPDX-License-Identifier: MIT
/* Who holds which port, and who listens on it. Each host has its own ports in each port space. */
#pragma once

#include "simulator/kernel/cm/id.h"

/* Takes the port of id->source, or chooses one for port 0. Failures have been reported. */
int registry_bind(struct cm_id *id);

/* Lists the id of a request, which holds no port of its own. */
int registry_add(struct cm_id *id);

/* A listener shares its port with nobody, even if it was bound as reusable. */
int registry_listen(struct cm_id *id);

/* These do nothing for an id that is not listed. */
void registry_update(const struct cm_id *id);
void registry_remove(struct cm_id *id);

struct listener_address {
	process_id process;
	uint32_t name;
	bool only_bound; /* it has the address, and may be about to listen */
};

/* Returns 0, or the reason to reject the request with, after a finding. */
enum reject_reason registry_find_listener(const struct cm_request *request,
					  struct listener_address *listener);

/* Whether it would find one that is listening already. This makes no finding. */
bool registry_is_listening(const struct cm_request *request);

/* The process of this host that has the id for a request from outside the fabric, or 0. */
process_id registry_find_request(const union endpoint *source, uint32_t name);

/* Returns NULL for a value that is no port space. */
const char *port_space_name(uint16_t port_space);
