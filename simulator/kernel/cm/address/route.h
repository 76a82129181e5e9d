// SPDX-License-Identifier: MIT
/* From addresses to ports and paths: binding, resolving, and what the program is told of both. */
#pragma once

#include "simulator/kernel/cm/id.h"

int route_bind(struct cm_id *id, const union endpoint *address);

/* The source's family is AF_UNSPEC if the program gave none. These end with an event. */
int route_resolve_address(struct cm_id *id, const union endpoint *source,
			  const union endpoint *destination);
int route_resolve_path(struct cm_id *id);
int route_set_path(struct cm_id *id, const struct ib_path_rec_data *record);

/* Refuses a connection within the host on an adapter that cannot loop back. */
int route_check_loopback(const struct cm_id *id);

/* The link by which peers outside the fabric reach a listener, or NULL if they do not. */
const struct cm_link *route_outside_link(const struct cm_id *listener);

/* The GID of the id's destination, or zeros. */
union ibv_gid peer_gid(const struct cm_id *id);

/* The GID under which the port sends from, or receives at, this address. */
union ibv_gid gid_for(const struct fabric_port *port, const union endpoint *address);

/* The path from the id's port to the GID and LID. */
struct ib_user_path_rec path_to(const struct cm_id *id, const union ibv_gid *gid, uint16_t lid);
struct ib_user_path_rec path_reversed(const struct ib_user_path_rec *path);
struct ib_uverbs_ah_attr path_address_vector(const struct fabric_port *port,
					     const struct ib_user_path_rec *path);

/* The timeout attribute of a QP on the path, as an exponent. */
static inline uint8_t path_ack_timeout(const struct ib_user_path_rec *path)
{
	const unsigned int most = 31;

	return path->packet_life_time < most ? path->packet_life_time + 1U : most;
}

/* To and from the form that the subnet administrator uses. */
struct ib_path_rec_data path_pack(const struct ib_user_path_rec *path, __be64 service_id);
struct ib_user_path_rec path_unpack(const struct ib_path_rec_data *record);

enum {
	PATH_FLAGS = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL
};
