// SPDX-License-Identifier: MIT
/* The names of hosts, and their addresses. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/session.h"
#include "simulator/kernel/settings.h"

#define NAME_PREFIX "host"

struct host_name host_name(unsigned int number)
{
	struct host_name name;

	snprintf(name.text, sizeof(name.text), NAME_PREFIX "%u", number);
	return name;
}

unsigned int host_number(const char *digits)
{
	unsigned int number = 0;

	for (; isdigit((unsigned char)*digits) && number <= FABRIC_MAX_HOSTS; digits++)
		number = number * 10 + (*digits - '0');
	return *digits || number > FABRIC_MAX_HOSTS ? 0 : number;
}

unsigned int host_named(const char *name)
{
	const size_t length = strlen(NAME_PREFIX);

	if (strncasecmp(name, NAME_PREFIX, length) != 0 || name[length] == '0')
		return 0;
	return host_number(name + length);
}

unsigned int host_with_address(int family, const void *address)
{
	const struct fabric_port *port;
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (family == AF_INET) {
		memcpy(&ipv4, address, sizeof(ipv4));
		ipv6 = ipv4_mapped(ipv4);
	} else {
		memcpy(&ipv6, address, sizeof(ipv6));
	}
	port = port_by_ip(&ipv6);
	return port ? port->host : 0;
}

unsigned int cluster_own_host(void)
{
	const char *cluster = getenv(CLUSTER_VARIABLE), *text;

	if (!cluster || session_is_starting())
		return 0;
	text = getenv(setting_table[SETTING_FABRIC].variable);
	if (!text || strcmp(text, cluster) != 0)
		return 0;
	if (session_has_joined())
		return session_host()->number;
	text = getenv(setting_table[SETTING_HOST].variable);
	return text && *text ? host_number(text) : 1;
}

unsigned int cluster_host_with_address(int family, const void *address)
{
	return cluster_own_host() && session_host() ? host_with_address(family, address) : 0;
}

enum name_lookup cluster_look_up(const char *name, struct host_entry *entry)
{
	const unsigned int number = name && cluster_own_host() ? host_named(name) : 0;
	const struct fabric_host *host;

	if (!number)
		return NAME_IS_NOT_OURS;
	host = session_host() ? fabric_host(number) : NULL;
	if (!host)
		return NAME_HAS_NO_HOST;
	*entry = (struct host_entry){ host_name(number), host_port(host, 0)->ipv4 };
	return NAME_FOUND;
}
