// SPDX-License-Identifier: MIT
/* Socket addresses of the three families that the CM knows. */
#pragma once

#include <assert.h>

#include "simulator/kernel/cm/cm.h"

/* struct sockaddr_ib, which only librdmacm's headers declare. */
struct ib_address {
	sa_family_t family;
	__be16 pkey;
	__be32 flow_info;
	union ibv_gid gid;
	__be64 service_id; /* the port space above a 16-bit port */
	__be64 service_mask;
	uint64_t scope;
};
static_assert(sizeof(struct ib_address) == 48, "the size of struct sockaddr_ib");

/* The family is AF_UNSPEC while there is no address. */
union endpoint {
	struct ib_address ib;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	sa_family_t family;
};

struct endpoint_text {
	char text[CM_ADDRESS_TEXT];
};

/* Returns 0 for a family that the CM does not know. */
size_t endpoint_size(sa_family_t family);

uint16_t endpoint_port(const union endpoint *endpoint);
void endpoint_set_port(union endpoint *endpoint, uint16_t port);

/* The address alone: an IPv6 address, a GID, or an IPv4 address in its mapped form. */
struct in6_addr endpoint_address(const union endpoint *endpoint);
void endpoint_set_address(union endpoint *endpoint, const struct in6_addr *address);

bool endpoint_is_wildcard(const union endpoint *endpoint);
bool endpoint_is_multicast(const union endpoint *endpoint);

/* An AF_INET6 address of the form ::ffff:a.b.c.d, which to the CM is no IPv4 address. */
bool endpoint_is_mapped(const union endpoint *endpoint);

/* ::1 and 127/8, but for the part of it that holds the hosts' addresses. */
bool endpoint_is_loopback(const union endpoint *endpoint);

/* Whether the address has the form of a simulated port's, though none may have it. */
bool endpoint_is_simulated(const union endpoint *endpoint);

/* Wildcard and loopback addresses name no adapter. */
bool endpoint_is_any(const union endpoint *endpoint);

bool endpoint_same_address(const union endpoint *a, const union endpoint *b);

struct endpoint_text endpoint_format(const union endpoint *endpoint);

/* For findings. The text lasts until the end of the statement. */
#define ENDPOINT_TEXT(endpoint) (endpoint_format(endpoint).text)
