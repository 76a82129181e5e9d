// SPDX-License-Identifier: MIT
/* Route netlink's requests for links, addresses, routes and neighbours, and our part of the
 * answers. */
#pragma once

#include "simulator/kernel/netdev/interface.h"

/* After <net/if.h>, whose structures Linux's headers would declare again. */
#include <linux/rtnetlink.h>

enum {
	/* Readers allow at least a page for each datagram of a dump. */
	RTNL_DATAGRAM_MAX = 4096
};

struct rtnl_request {
	struct nlmsghdr header;
	const struct fabric_host *host;
	uint8_t family; /* AF_UNSPEC for all */
	const struct fabric_port
		*port;		     /* NULL for all. Otherwise Linux has only a refusal to add. */
	struct in6_addr destination; /* of a route; IPv4 in its mapped form */
};

struct rtnl_datagram {
	struct nlmsghdr header; /* for the messages to come */
	size_t length;
	size_t message; /* where the last one starts */
	uint8_t bytes[RTNL_DATAGRAM_MAX];
};

bool rtnl_knows_type(uint16_t type);

/*
 * Reads a whole message of a known type. Returns false if it concerns none of the host's
 * interfaces. Only a socket that has asked for strict checks has its dumps filtered.
 */
bool rtnl_parse(struct rtnl_request *request, const struct fabric_host *host, const uint8_t *bytes,
		bool strict);

/*
 * Fills a zeroed datagram, whose header has the socket's address, with the answer from *position
 * on. That starts at 0, and is advanced. Returns true if more is to come.
 */
bool rtnl_answer(const struct rtnl_request *request, unsigned int *position,
		 struct rtnl_datagram *datagram);
