// SPDX-License-Identifier: MIT
/* Reading, classifying and printing socket addresses. */
#include "simulator/kernel/cm/address/endpoint.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"

enum {
	FIRST_SUBNET = 77,
	IPV6_NETWORK = 0xfd77,
};

size_t endpoint_size(sa_family_t family)
{
	switch (family) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return sizeof(struct ib_address);
	default:
		return 0;
	}
}

uint16_t endpoint_port(const union endpoint *endpoint)
{
	if (endpoint->family == AF_IB)
		return be64toh(endpoint->ib.service_id & endpoint->ib.service_mask);
	return ntohs(endpoint->family == AF_INET ? endpoint->ipv4.sin_port
						 : endpoint->ipv6.sin6_port);
}

void endpoint_set_port(union endpoint *endpoint, uint16_t port)
{
	if (endpoint->family == AF_IB) {
		const uint64_t service = be64toh(endpoint->ib.service_id);

		endpoint->ib.service_id = htobe64((service & ~UINT64_C(0xffff)) | port);
		endpoint->ib.service_mask = UINT64_MAX;
	} else if (endpoint->family == AF_INET) {
		endpoint->ipv4.sin_port = htons(port);
	} else {
		endpoint->ipv6.sin6_port = htons(port);
	}
}

struct in6_addr endpoint_address(const union endpoint *endpoint)
{
	struct in6_addr address = endpoint->ipv6.sin6_addr;

	if (endpoint->family == AF_INET)
		return ipv4_mapped(endpoint->ipv4.sin_addr);
	if (endpoint->family == AF_IB)
		memcpy(&address, &endpoint->ib.gid, sizeof(address));
	return address;
}

void endpoint_set_address(union endpoint *endpoint, const struct in6_addr *address)
{
	if (endpoint->family == AF_INET)
		endpoint->ipv4.sin_addr.s_addr = address->s6_addr32[3];
	else if (endpoint->family == AF_IB)
		memcpy(&endpoint->ib.gid, address, sizeof(*address));
	else
		endpoint->ipv6.sin6_addr = *address;
}

bool endpoint_is_wildcard(const union endpoint *endpoint)
{
	const struct in6_addr address = endpoint_address(endpoint);

	if (endpoint->family == AF_INET)
		return endpoint->ipv4.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&address);
}

bool endpoint_is_multicast(const union endpoint *endpoint)
{
	if (endpoint->family == AF_INET)
		return IN_MULTICAST(ntohl(endpoint->ipv4.sin_addr.s_addr));
	return endpoint_address(endpoint).s6_addr[0] == 0xff;
}

bool endpoint_is_mapped(const union endpoint *endpoint)
{
	return endpoint->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&endpoint->ipv6.sin6_addr);
}

bool endpoint_is_simulated(const union endpoint *endpoint)
{
	const struct in6_addr address = endpoint_address(endpoint);

	if (endpoint->family == AF_INET)
		return address.s6_addr[12] == IN_LOOPBACKNET &&
		       address.s6_addr[13] >= FIRST_SUBNET &&
		       address.s6_addr[13] < FIRST_SUBNET + HOST_MAX_PORTS;
	return ntohs(address.s6_addr16[0]) == IPV6_NETWORK;
}

bool endpoint_is_loopback(const union endpoint *endpoint)
{
	const struct in6_addr address = endpoint_address(endpoint);

	if (endpoint->family == AF_INET)
		return address.s6_addr[12] == IN_LOOPBACKNET && !endpoint_is_simulated(endpoint);
	return IN6_IS_ADDR_LOOPBACK(&address);
}

bool endpoint_is_any(const union endpoint *endpoint)
{
	return endpoint_is_wildcard(endpoint) || endpoint_is_loopback(endpoint);
}

bool endpoint_same_address(const union endpoint *a, const union endpoint *b)
{
	const struct in6_addr first = endpoint_address(a), second = endpoint_address(b);

	return a->family == b->family && IN6_ARE_ADDR_EQUAL(&first, &second);
}

struct endpoint_text endpoint_format(const union endpoint *endpoint)
{
	const struct in6_addr address = endpoint_address(endpoint);
	const bool ipv4 = endpoint->family == AF_INET;
	struct endpoint_text result = { "" };
	char bare[INET6_ADDRSTRLEN];

	if (!endpoint_size(endpoint->family))
		return result;
	inet_ntop(ipv4 ? AF_INET : AF_INET6, &address.s6_addr32[ipv4 ? 3 : 0], bare, sizeof(bare));
	snprintf(result.text, sizeof(result.text), ipv4 ? "%s:%hu" : "[%s]:%hu", bare,
		 endpoint_port(endpoint));
	return result;
}
