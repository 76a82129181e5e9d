// SPDX-License-Identifier: MIT
/* The names by which programs know the CM's commands and events. */
#include <unistd.h>

#include "simulator/kernel/cm/faults.h"

const char *cm_verb_name(unsigned int command, const struct rdma_ucm_accept *as_accept)
{
	static const char *const names[] = {
		[RDMA_USER_CM_CMD_CREATE_ID] = "rdma_create_id",
		[RDMA_USER_CM_CMD_DESTROY_ID] = "rdma_destroy_id",
		[RDMA_USER_CM_CMD_BIND_IP] = "rdma_bind_addr",
		[RDMA_USER_CM_CMD_BIND] = "rdma_bind_addr",
		[RDMA_USER_CM_CMD_RESOLVE_IP] = "rdma_resolve_addr",
		[RDMA_USER_CM_CMD_RESOLVE_ADDR] = "rdma_resolve_addr",
		[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = "rdma_resolve_route",
		[RDMA_USER_CM_CMD_CONNECT] = "rdma_connect",
		[RDMA_USER_CM_CMD_LISTEN] = "rdma_listen",
		[RDMA_USER_CM_CMD_ACCEPT] = "rdma_accept",
		[RDMA_USER_CM_CMD_REJECT] = "rdma_reject",
		[RDMA_USER_CM_CMD_DISCONNECT] = "rdma_disconnect",
		[RDMA_USER_CM_CMD_SET_OPTION] = "rdma_set_option",
		[RDMA_USER_CM_CMD_NOTIFY] = "rdma_notify",
		[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = "rdma_join_multicast",
		[RDMA_USER_CM_CMD_JOIN_MCAST] = "rdma_join_multicast",
		[RDMA_USER_CM_CMD_LEAVE_MCAST] = "rdma_leave_multicast",
		[RDMA_USER_CM_CMD_MIGRATE_ID] = "rdma_migrate_id",
	};

	if (command == RDMA_USER_CM_CMD_ACCEPT && !as_accept->conn_param.valid)
		return "rdma_establish";
	return command < ARRAY_SIZE(names) ? names[command] : NULL;
}

const char *cm_event_name(uint32_t type)
{
	static const char *const names[] = {
		[EVENT_ADDR_RESOLVED] = "RDMA_CM_EVENT_ADDR_RESOLVED",
		[EVENT_ADDR_ERROR] = "RDMA_CM_EVENT_ADDR_ERROR",
		[EVENT_ROUTE_RESOLVED] = "RDMA_CM_EVENT_ROUTE_RESOLVED",
		[EVENT_ROUTE_ERROR] = "RDMA_CM_EVENT_ROUTE_ERROR",
		[EVENT_CONNECT_REQUEST] = "RDMA_CM_EVENT_CONNECT_REQUEST",
		[EVENT_CONNECT_RESPONSE] = "RDMA_CM_EVENT_CONNECT_RESPONSE",
		[EVENT_CONNECT_ERROR] = "RDMA_CM_EVENT_CONNECT_ERROR",
		[EVENT_UNREACHABLE] = "RDMA_CM_EVENT_UNREACHABLE",
		[EVENT_REJECTED] = "RDMA_CM_EVENT_REJECTED",
		[EVENT_ESTABLISHED] = "RDMA_CM_EVENT_ESTABLISHED",
		[EVENT_DISCONNECTED] = "RDMA_CM_EVENT_DISCONNECTED",
		[EVENT_DEVICE_REMOVAL] = "RDMA_CM_EVENT_DEVICE_REMOVAL",
		[EVENT_MULTICAST_JOIN] = "RDMA_CM_EVENT_MULTICAST_JOIN",
		[EVENT_MULTICAST_ERROR] = "RDMA_CM_EVENT_MULTICAST_ERROR",
		[EVENT_ADDR_CHANGE] = "RDMA_CM_EVENT_ADDR_CHANGE",
		[EVENT_TIMEWAIT_EXIT] = "RDMA_CM_EVENT_TIMEWAIT_EXIT",
	};

	return type < ARRAY_SIZE(names) ? names[type] : "RDMA CM event";
}

void cm_trace_event(const struct cm_event *event)
{
	trace_instant(trace_adapter_of(getpid()), "event", cm_event_name(event->reply.event),
		      "\"id\":%u,\"status\":%d", event->reply.id, (int)event->reply.status);
}
