// SPDX-License-Identifier: MIT
/*
 * Wrappers that give a host of a cluster its own name, and resolve the names of all of them as a
 * line in /etc/hosts would: to one IPv4 address.
 */
#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "simulator/kernel/identity/identity.h"
#include "simulator/preload/next.h"

/* What _FORTIFY_SOURCE makes of gethostname(). */
int __gethostname_chk(char *name, size_t length, size_t size);

EXPORT int uname(struct utsname *system)
{
	const int result = NEXT(uname)(system);
	const unsigned int host = result ? 0 : cluster_own_host();

	if (host)
		strncpy(system->nodename, host_name(host).text, sizeof(system->nodename));
	return result;
}

/* Returns whether it fits with its final zero. Like libc, it copies what does. */
static bool copy_name(char *to, size_t size, unsigned int host)
{
	const struct host_name name = host_name(host);
	const size_t needed = strlen(name.text) + 1;

	memcpy(to, name.text, needed < size ? needed : size);
	return needed <= size;
}

EXPORT int gethostname(char *name, size_t length)
{
	const unsigned int host = cluster_own_host();

	if (!host)
		return NEXT(gethostname)(name, length);
	return copy_name(name, length, host) ? 0 : libc_result(-ENAMETOOLONG);
}

EXPORT int __gethostname_chk(char *name, size_t length, size_t size)
{
	return length > size ? NEXT(__gethostname_chk)(name, length, size)
			     : gethostname(name, length);
}

EXPORT long gethostid(void)
{
	const unsigned int host = cluster_own_host();

	return host ? (int32_t)host_id(host) : NEXT(gethostid)();
}

/* libc makes the list from the address, so that freeaddrinfo() can free it. */
static int list_addresses(const struct host_entry *entry, const char *service,
			  struct addrinfo hints, struct addrinfo **list)
{
	char address[INET_ADDRSTRLEN];
	int error;

	inet_ntop(AF_INET, &entry->address, address, sizeof(address));
	/* The host has an IPv4 address, even if the machine has none. */
	hints.ai_flags &= ~AI_ADDRCONFIG;
	error = NEXT(getaddrinfo)(address, service, &hints, list);
	if (error || !(*list)->ai_canonname)
		return error == EAI_ADDRFAMILY ? EAI_NONAME : error;
	free((*list)->ai_canonname);
	(*list)->ai_canonname = strdup(entry->name.text);
	if ((*list)->ai_canonname)
		return 0;
	freeaddrinfo(*list);
	return EAI_MEMORY;
}

/* libc looks the interface of "fe80::1%ib0" up past the wrappers, so it is given the number. */
static int list_scoped_addresses(const char *name, const char *service,
				 const struct addrinfo *hints, struct addrinfo **list)
{
	const char *scope = strchr(name, '%');
	const unsigned int index = scope - name < INET6_ADDRSTRLEN ? if_nametoindex(scope + 1) : 0;
	char numeric[INET6_ADDRSTRLEN + sizeof("%4294967295")];

	if (index)
		snprintf(numeric, sizeof(numeric), "%.*s%%%u", (int)(scope - name), name, index);
	return NEXT(getaddrinfo)(index ? numeric : name, service, hints, list);
}

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		       struct addrinfo **list)
{
	const struct addrinfo wanted = hints ? *hints : (struct addrinfo){ 0 };
	struct host_entry entry;
	const enum name_lookup outcome =
		cluster_look_up(wanted.ai_flags & AI_NUMERICHOST ? NULL : name, &entry);

	if (name && !strncasecmp(name, "fe80:", strlen("fe80:")) && strchr(name, '%'))
		return list_scoped_addresses(name, service, hints, list);
	if (outcome == NAME_IS_NOT_OURS)
		return NEXT(getaddrinfo)(name, service, hints, list);
	return outcome == NAME_FOUND ? list_addresses(&entry, service, wanted, list) : EAI_NONAME;
}

static unsigned int host_at(const struct sockaddr *address, socklen_t length)
{
	if (address && length >= sizeof(struct sockaddr_in) && address->sa_family == AF_INET)
		return cluster_host_with_address(AF_INET,
						 &((const struct sockaddr_in *)address)->sin_addr);
	if (address && length >= sizeof(struct sockaddr_in6) && address->sa_family == AF_INET6)
		return cluster_host_with_address(
			AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr);
	return 0;
}

EXPORT int getnameinfo(const struct sockaddr *address, socklen_t length, char *name,
		       socklen_t name_size, char *service, socklen_t service_size, int flags)
{
	const bool wants_name = name && name_size && !(flags & NI_NUMERICHOST);
	const unsigned int host = wants_name ? host_at(address, length) : 0;

	if (!host)
		return NEXT(getnameinfo)(address, length, name, name_size, service, service_size,
					 flags);
	if (!copy_name(name, name_size, host))
		return EAI_OVERFLOW;
	if (!service || !service_size)
		return 0;
	return NEXT(getnameinfo)(address, length, NULL, 0, service, service_size,
				 flags & ~NI_NAMEREQD);
}

/* All that a struct hostent points to. */
struct hostent_data {
	char *addresses[2]; /* the second ends the list, and is the empty list of aliases */
	struct in6_addr address;
	struct host_name name;
};

/* An answer before it has a place. Without an address it says that there is no such host. */
struct answer {
	struct host_name name;
	int family;
	socklen_t length;
	struct in6_addr address;
};

/* Each returns whether the question is ours. */
static bool ask_by_name(const char *name, int family, struct answer *answer)
{
	struct host_entry entry;
	const enum name_lookup outcome = cluster_look_up(name, &entry);

	*answer = (struct answer){ .family = family };
	if (outcome == NAME_FOUND && family == AF_INET) {
		answer->name = entry.name;
		answer->length = sizeof(entry.address);
		memcpy(&answer->address, &entry.address, answer->length);
	}
	return outcome != NAME_IS_NOT_OURS;
}

static bool ask_by_address(const void *address, socklen_t length, int family, struct answer *answer)
{
	const bool well_formed = (family == AF_INET && length == sizeof(struct in_addr)) ||
				 (family == AF_INET6 && length == sizeof(struct in6_addr));
	const unsigned int host = well_formed ? cluster_host_with_address(family, address) : 0;

	if (!host)
		return false;
	*answer = (struct answer){ .name = host_name(host), .family = family, .length = length };
	memcpy(&answer->address, address, length);
	return true;
}

static int place_answer(const struct answer *answer, struct hostent *entry, char *buffer,
			size_t size, struct hostent **result, int *error)
{
	const size_t padding = -(uintptr_t)buffer % alignof(struct hostent_data);
	struct hostent_data *data;

	*result = NULL;
	if (!answer->length) {
		*error = HOST_NOT_FOUND;
		return 0;
	}
	if (size < padding + sizeof(*data)) {
		*error = NETDB_INTERNAL;
		errno = ERANGE;
		return ERANGE;
	}
	data = (struct hostent_data *)(buffer + padding);
	*data = (struct hostent_data){ { (char *)&data->address }, answer->address, answer->name };
	*entry = (struct hostent){ .h_name = data->name.text,
				   .h_aliases = &data->addresses[1],
				   .h_addrtype = answer->family,
				   .h_length = (int)answer->length,
				   .h_addr_list = data->addresses };
	*result = entry;
	*error = NETDB_SUCCESS;
	return 0;
}

/* As in libc, each function has one of these, which its next call overwrites. */
struct static_hostent {
	struct hostent entry;
	struct hostent_data data;
};

static struct hostent *keep_answer(const struct answer *answer, struct static_hostent *place)
{
	struct hostent *result;

	place_answer(answer, &place->entry, (char *)&place->data, sizeof(place->data), &result,
		     &h_errno);
	return result;
}

EXPORT struct hostent *gethostbyname(const char *name)
{
	static struct static_hostent place;
	struct answer answer;

	if (!ask_by_name(name, AF_INET, &answer))
		return NEXT(gethostbyname)(name);
	return keep_answer(&answer, &place);
}

EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
	static struct static_hostent place;
	struct answer answer;

	if (!ask_by_name(name, family, &answer))
		return NEXT(gethostbyname2)(name, family);
	return keep_answer(&answer, &place);
}

EXPORT struct hostent *gethostbyaddr(const void *address, socklen_t length, int family)
{
	static struct static_hostent place;
	struct answer answer;

	if (!ask_by_address(address, length, family, &answer))
		return NEXT(gethostbyaddr)(address, length, family);
	return keep_answer(&answer, &place);
}

EXPORT int gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t size,
			   struct hostent **result, int *error)
{
	struct answer answer;

	if (!ask_by_name(name, AF_INET, &answer))
		return NEXT(gethostbyname_r)(name, entry, buffer, size, result, error);
	return place_answer(&answer, entry, buffer, size, result, error);
}

EXPORT int gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer,
			    size_t size, struct hostent **result, int *error)
{
	struct answer answer;

	if (!ask_by_name(name, family, &answer))
		return NEXT(gethostbyname2_r)(name, family, entry, buffer, size, result, error);
	return place_answer(&answer, entry, buffer, size, result, error);
}

EXPORT int gethostbyaddr_r(const void *address, socklen_t length, int family, struct hostent *entry,
			   char *buffer, size_t size, struct hostent **result, int *error)
{
	struct answer answer;

	if (!ask_by_address(address, length, family, &answer))
		return NEXT(gethostbyaddr_r)(address, length, family, entry, buffer, size, result,
					     error);
	return place_answer(&answer, entry, buffer, size, result, error);
}
