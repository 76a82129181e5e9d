// SPDX-License-Identifier: MIT
/*
 * What makes a host of a cluster a machine of its own to programs: its name, the address that the
 * name has, and its ids. Outside a cluster, hosts have this machine's.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* `softhca cluster` repeats SOFTHCA_FABRIC here, so a run on another fabric leaves the cluster. */
#define CLUSTER_VARIABLE "SOFTHCA_CLUSTER"

struct host_name {
	char text[sizeof("host4294967295")];
};

struct host_name host_name(unsigned int number);

/* Each of these returns a host's number, or 0. */

unsigned int host_number(const char *digits);
/* The host need not exist. */
unsigned int host_named(const char *name);
/* The address is a struct in_addr or in6_addr, and the caller is in a fabric. */
unsigned int host_with_address(int family, const void *address);
/* The caller's own, if it is in a cluster. It never joins the fabric. */
unsigned int cluster_own_host(void);
/* It joins the fabric, if the caller is in a cluster. */
unsigned int cluster_host_with_address(int family, const void *address);

enum name_lookup {
	NAME_IS_NOT_OURS,
	NAME_HAS_NO_HOST,
	NAME_FOUND
};

struct host_entry {
	struct host_name name;
	struct in_addr address; /* of its first port */
};

/* It joins the fabric only for a name like a host's, in a cluster. */
enum name_lookup cluster_look_up(const char *name, struct host_entry *entry);

/* What gethostid() gives. */
uint32_t host_id(unsigned int number);

/* Whether it is a file with a name or an id, and the caller is in a cluster. */
bool is_identity_file(const char *path);

/* The size that stat() gives for such a file of that host, or -1 for another path. */
off_t identity_file_size(const char *path, unsigned int host);

/* Puts those files in the host's tree. */
struct walk;
void describe_identity(struct walk *walk);
