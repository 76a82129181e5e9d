// SPDX-License-Identifier: MIT
/* RDMA netlink's requests about devices, as iproute2's `rdma` and rdma-core make them. */
#pragma once

#include <rdma/rdma_netlink.h>

#include "simulator/fabric/fabric.h"
#include "simulator/kernel/netlink/reply.h"

/* Adds what Linux would answer to each message of a datagram, which is untrusted. */
void nldev_answer(const struct fabric_host *host, const uint8_t *bytes, size_t length,
		  struct reply *reply);

/* The rest is for the files that answer. A handler returns 0 or -errno. */
struct nldev_request {
	const struct fabric_host *host;
	struct nlmsghdr header;
	const struct fabric_adapter *adapter; /* these are NULL unless it names one */
	const struct fabric_port *port;
	struct nldev_attribute {
		const uint8_t *value; /* NULL if absent */
		size_t length;
	} attributes[RDMA_NLDEV_ATTR_MAX];
};

static inline bool nldev_is_dump(const struct nldev_request *request)
{
	return request->header.nlmsg_flags & NLM_F_DUMP;
}

/* Returns false if the attribute is absent, or too short. */
bool nldev_get_u32(const struct nldev_request *request, enum rdma_nldev_attr type, uint32_t *value);

/* Reports that the request lacks what is named, and returns -EINVAL. */
int nldev_refuse_lack(const struct nldev_request *request, const char *what);

/* Starts a message of the answer, about the adapter unless that is NULL. */
void nldev_begin(const struct nldev_request *request, const struct fabric_adapter *adapter,
		 struct reply *reply);

/* nldev_resources.c */
int nldev_summarise(const struct nldev_request *request, const struct fabric_adapter *adapter,
		    struct reply *reply);
int nldev_list_resources(const struct nldev_request *request, struct reply *reply);
