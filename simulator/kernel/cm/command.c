// SPDX-License-Identifier: MIT
/* The commands that librdmacm writes to a channel: checks each, and finds what it names. */
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/cm/library/acknowledgement.h"
#include "simulator/kernel/cm/multicast.h"
#include "simulator/kernel/cm/option.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/cm/query.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/threads/thread.h"

/* Newer than the oldest supported kernel headers. */
enum {
	COMMAND_RESOLVE_IB_SERVICE = 23,
	COMMAND_WRITE_EVENT,
	COMMANDS
};

struct write_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	uint32_t status;
	uint64_t argument;
};

union payload {
	struct rdma_ucm_create_id create;
	struct rdma_ucm_destroy_id destroy;
	struct rdma_ucm_bind_ip bind_ip;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_ip resolve_ip;
	struct rdma_ucm_resolve_addr resolve;
	struct rdma_ucm_resolve_route route;
	struct rdma_ucm_query query;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_listen listen;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_reject reject;
	struct rdma_ucm_disconnect disconnect;
	struct rdma_ucm_init_qp_attr qp_attr;
	struct rdma_ucm_get_event get_event;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_notify notify;
	struct rdma_ucm_join_ip_mcast join_ip;
	struct rdma_ucm_join_mcast join;
	struct rdma_ucm_migrate_id migrate;
	struct write_event write_event;
};

static_assert(sizeof(struct rdma_ucm_accept) == 296 && sizeof(struct rdma_ucm_event_resp) == 336 &&
		      sizeof(struct rdma_ucm_query_addr_resp) == 280,
	      "the kernel's headers know of ECE and of device indices");

struct call {
	struct cm_channel *channel;
	int fd;
	size_t room; /* for the reply */
	struct cm_id *id;
	struct kernel_file *other_file; /* to be put once cm_mutex is free */
	union payload in;
};

static int find_id(const struct cm_channel *channel, uint32_t number, struct cm_id **id)
{
	*id = id_by_number(number);
	if (!*id || !(*id)->channel)
		return diag_refuse(ENOENT, RULE_BAD_COMMAND,
				   "there is no RDMA CM id %u; was it destroyed?", number);
	if ((*id)->channel != channel)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "RDMA CM id %u belongs to another channel", number);
	return 0;
}

static int reply_number(const struct call *call, uint64_t response, uint32_t number)
{
	return reply_write(response, call->room, &number, sizeof(number));
}

/* A size of 0 stands for whatever the family needs, in the commands that have only IP. */
static int take_address(union endpoint *endpoint, const void *address, size_t size)
{
	sa_family_t family;
	size_t needed;

	memcpy(&family, address, sizeof(family));
	needed = endpoint_size(family);
	if (!needed || (size ? size != needed : family == AF_IB))
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"the RDMA CM got an address of family %u and size %zu; use a whole "
			"AF_INET, AF_INET6 or AF_IB address",
			family, size);
	*endpoint = (union endpoint){ 0 };
	memcpy(endpoint, address, needed);
	return 0;
}

static int take_sized_address(union endpoint *endpoint, const void *address, size_t size,
			      uint32_t reserved)
{
	if (reserved || !size)
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"an RDMA CM command has no address, or a reserved field that is set; "
			"use an AF_INET, AF_INET6 or AF_IB address");
	return take_address(endpoint, address, size);
}

static int create_id(struct call *call)
{
	const struct rdma_ucm_create_id *in = &call->in.create;
	enum ibv_qp_type type = in->ps == RDMA_PS_TCP ? IBV_QPT_RC : IBV_QPT_UD;
	struct cm_id *id;
	int error;

	if (!port_space_name(in->ps))
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"rdma_create_id in port space %#x; use RDMA_PS_TCP, UDP, IB or IPOIB",
			in->ps);
	id = id_create(in->ps, in->ps == RDMA_PS_IB ? in->qp_type : type);
	if (!id)
		return -ENOMEM;
	id->uid = in->uid;
	id->channel = call->channel;
	error = reply_number(call, in->response, id->number);
	if (error)
		id_destroy(id);
	return error;
}

static int destroy_id(struct call *call)
{
	const uint32_t reported = call->id->events_reported;

	cm_watch_id(call->id, "rdma_destroy_id");
	id_destroy(call->id);
	return reply_number(call, call->in.destroy.response, reported);
}

static int bind_ip(struct call *call)
{
	union endpoint address;

	return take_address(&address, &call->in.bind_ip.addr, 0) ?: route_bind(call->id, &address);
}

static int bind_address(struct call *call)
{
	const struct rdma_ucm_bind *in = &call->in.bind;
	union endpoint address;

	return take_sized_address(&address, &in->addr, in->addr_size, in->reserved)
		       ?: route_bind(call->id, &address);
}

static int resolve_ip(struct call *call)
{
	const struct rdma_ucm_resolve_ip *in = &call->in.resolve_ip;
	union endpoint source = { 0 }, destination;
	int error = take_address(&destination, &in->dst_addr, 0);

	if (!error && in->src_addr.sin6_family)
		error = take_address(&source, &in->src_addr, 0);
	return error ?: route_resolve_address(call->id, &source, &destination);
}

static int resolve_address(struct call *call)
{
	const struct rdma_ucm_resolve_addr *in = &call->in.resolve;
	union endpoint source = { 0 }, destination;
	int error = take_sized_address(&destination, &in->dst_addr, in->dst_size, in->reserved);

	if (!error && in->src_size)
		error = take_address(&source, &in->src_addr, in->src_size);
	return error ?: route_resolve_address(call->id, &source, &destination);
}

static int resolve_route(struct call *call)
{
	if (!call->in.route.timeout_ms)
		return diag_refuse(EINVAL, RULE_CONNECTION,
				   "rdma_resolve_route with a timeout of 0; allow it some time");
	return route_resolve_path(call->id);
}

static int query_whole_route(struct call *call)
{
	struct rdma_ucm_query_route_resp reply = { 0 };

	query_route(call->id, &reply);
	return reply_write(call->in.query.response, call->room, &reply, sizeof(reply));
}

static int check_room(size_t room, size_t needed)
{
	if (room < needed)
		return diag_refuse(ENOSPC, RULE_BAD_COMMAND,
				   "an RDMA CM command has room for %zu bytes of a reply of %zu",
				   room, needed);
	return 0;
}

static int query_paths(const struct call *call)
{
	const size_t header = sizeof(struct rdma_ucm_query_path_resp);
	struct {
		uint32_t count;
		uint32_t reserved;
		struct ib_path_rec_data path;
	} reply = { .count = call->id->has_path };

	if (reply.count)
		reply.path = query_path(call->id);
	return check_room(call->room, header)
		       ?: reply_write(call->in.query.response, call->room, &reply,
				      call->room < sizeof(reply) ? header : sizeof(reply));
}

static int query(struct call *call)
{
	struct rdma_ucm_query_addr_resp reply = { 0 };

	switch (call->in.query.option) {
	case RDMA_USER_CM_QUERY_ADDR:
		query_addresses(call->id, &reply);
		break;
	case RDMA_USER_CM_QUERY_GID:
		query_gids(call->id, &reply);
		break;
	case RDMA_USER_CM_QUERY_PATH:
		return query_paths(call);
	default:
		return diag_refuse(ENOSYS, RULE_UNSUPPORTED, "the RDMA CM has no query %u",
				   call->in.query.option);
	}
	return check_room(call->room, offsetof(struct rdma_ucm_query_addr_resp, ibdev_index))
		       ?: reply_write(call->in.query.response, call->room, &reply, sizeof(reply));
}

static int connect_id(struct call *call)
{
	return connection_connect(call->id, &call->in.connect);
}

static int listen_id(struct call *call)
{
	return connection_listen(call->id, call->in.listen.backlog);
}

static int accept_id(struct call *call)
{
	return connection_accept(call->id, &call->in.accept);
}

static int reject_id(struct call *call)
{
	return connection_reject(call->id, &call->in.reject);
}

static int disconnect_id(struct call *call)
{
	return connection_disconnect(call->id);
}

static int notify(struct call *call)
{
	return ib_notify(call->id, call->in.notify.event);
}

static int init_qp_attr(struct call *call)
{
	struct ib_uverbs_qp_attr reply = { 0 };

	return query_qp_attr(call->id, call->in.qp_attr.qp_state, &reply)
		       ?: reply_write(call->in.qp_attr.response, call->room, &reply, sizeof(reply));
}

static int get_event(struct call *call)
{
	return channel_get_event(call->channel, call->fd, call->in.get_event.response, call->room);
}

static int set_option(struct call *call)
{
	return option_set(call->id, &call->in.option);
}

static int join(const struct call *call, const union endpoint *address, uint64_t uid,
		uint64_t response)
{
	struct cm_group *group = NULL;
	int error = multicast_join(call->id, address, uid, &group);

	if (error)
		return error;
	error = reply_number(call, response, group->number);
	if (error)
		multicast_leave(group);
	return error;
}

static int join_ip(struct call *call)
{
	const struct rdma_ucm_join_ip_mcast *in = &call->in.join_ip;
	union endpoint address;

	return take_address(&address, &in->addr, 0) ?: join(call, &address, in->uid, in->response);
}

static int join_address(struct call *call)
{
	const struct rdma_ucm_join_mcast *in = &call->in.join;
	union endpoint address;

	return take_sized_address(&address, &in->addr, in->addr_size,
				  in->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		       ?: join(call, &address, in->uid, in->response);
}

static int leave(struct call *call)
{
	struct cm_group *group = group_by_number(call->in.destroy.id);
	uint32_t reported;
	int error;

	if (!group)
		return diag_refuse(ENOENT, RULE_BAD_COMMAND, "there is no multicast join %u",
				   call->in.destroy.id);
	error = find_id(call->channel, group->id->number, &call->id);
	if (error)
		return error;
	reported = group->events_reported;
	cm_watch_group(group);
	multicast_leave(group);
	return reply_number(call, call->in.destroy.response, reported);
}

static int migrate(struct call *call)
{
	const struct rdma_ucm_migrate_id *in = &call->in.migrate;
	const struct cm_channel *old;
	int error;

	call->other_file = file_get(in->fd);
	old = call->other_file ? channel_of(call->other_file) : NULL;
	if (!old)
		return diag_refuse(fcntl(in->fd, F_GETFD) < 0 ? ENOENT : EINVAL, RULE_BAD_COMMAND,
				   "rdma_migrate_id from descriptor %d, which is no channel",
				   (int)in->fd);
	error = find_id(old, in->id, &call->id);
	if (error)
		return error;
	cm_watch_id(call->id, "rdma_migrate_id");
	channel_adopt(call->channel, call->id);
	return reply_number(call, in->response, call->id->events_reported);
}

static int write_event(struct call *call)
{
	const struct write_event *in = &call->in.write_event;
	struct cm_event event = event_for(call->id, in->event, in->status);

	if (in->event != EVENT_USER && in->event != EVENT_INTERNAL)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "rdma_write_cm_event with event %u; use RDMA_CM_EVENT_USER",
				   in->event);
	memcpy(&event.reply.param, &in->argument, sizeof(in->argument));
	return event_post(&event);
}

static int get_option(struct call *call)
{
	(void)call;
	return diag_refuse(ENOSYS, RULE_UNSUPPORTED, "the RDMA CM's options cannot be read");
}

static int resolve_service(struct call *call)
{
	(void)call;
	return diag_refuse(EOPNOTSUPP, RULE_UNSUPPORTED,
			   "the simulated subnet keeps no service records; resolve an address, "
			   "without RAI_SA");
}

/* Where a command has the number of its id, counted from 1. */
#define ID_AT(field) (offsetof(union payload, field) + 1)

static const struct command {
	int (*run)(struct call *call);
	size_t id_position; /* 0 if the command finds its own way */
	size_t least_room;  /* older libraries have shorter replies */
} commands[COMMANDS] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, 0, sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, ID_AT(destroy.id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, ID_AT(bind_ip.id), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, ID_AT(resolve_ip.id), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, ID_AT(route.id), 0 },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_whole_route, ID_AT(query.id),
					   offsetof(struct rdma_ucm_query_route_resp,
						    ibdev_index) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, ID_AT(connect.id), 0 },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, ID_AT(listen.id), 0 },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, ID_AT(accept.id), 0 },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, ID_AT(reject.id), 0 },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, ID_AT(disconnect.id), 0 },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, ID_AT(qp_attr.id),
					    sizeof(struct ib_uverbs_qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, 0,
					 offsetof(struct rdma_ucm_event_resp, reserved) },
	[RDMA_USER_CM_CMD_GET_OPTION] = { get_option, 0, 0 },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, ID_AT(option.id), 0 },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify, ID_AT(notify.id), 0 },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join_ip, ID_AT(join_ip.id), sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave, 0, sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate, 0, sizeof(uint32_t) },
	[RDMA_USER_CM_CMD_QUERY] = { query, ID_AT(query.id), 0 },
	[RDMA_USER_CM_CMD_BIND] = { bind_address, ID_AT(bind.id), 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { resolve_address, ID_AT(resolve.id), 0 },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { join_address, ID_AT(join.id), sizeof(uint32_t) },
	[COMMAND_RESOLVE_IB_SERVICE] = { resolve_service, 0, 0 },
	[COMMAND_WRITE_EVENT] = { write_event, ID_AT(write_event.id), 0 },
};

/* Fields that an older library does not write read as zeros. */
static int read_command(struct call *call, const void *buffer, size_t length,
			const struct command **command)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		union payload payload;
	} written = { 0 };
	const struct rdma_ucm_cmd_hdr *header = &written.header;

	if (copy_from_user(&written, (uintptr_t)buffer,
			   length < sizeof(written) ? length : sizeof(written)))
		return diag_refuse(EFAULT, RULE_BAD_COMMAND,
				   "cannot read an RDMA CM command at address %p", buffer);
	if (length < sizeof(*header) + header->in || header->cmd >= COMMANDS)
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"a write of %zu bytes, with command %u and a payload of %u, is no "
			"RDMA CM command",
			length, header->cmd, header->in);
	*command = &commands[header->cmd];
	if ((*command)->id_position && header->in < (*command)->id_position - 1 + sizeof(uint32_t))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "RDMA CM command %u is too short, at %u bytes", header->cmd,
				   header->in);
	memcpy(&call->in, &written.payload,
	       header->in < sizeof(call->in) ? header->in : sizeof(call->in));
	call->room = header->out;
	return check_room(call->room, (*command)->least_room);
}

static int run(struct call *call, const struct command *command)
{
	const char *verb = cm_verb_name(command - commands, &call->in.accept);
	const uint64_t start = tracing ? trace_clock() : 0;
	int error = 0;

	cm_lock();
	/* Data can overtake the service thread, and the program may already be acting on it. */
	local_link_deliver();
	if (command->run == destroy_id)
		reader_await_fetch(call->channel, call->fd, call->in.destroy.id);
	if (command->id_position) {
		uint32_t number;

		memcpy(&number, (const char *)&call->in + command->id_position - 1, sizeof(number));
		error = find_id(call->channel, number, &call->id);
	}
	if (!error)
		error = cm_fault_fails(verb, call->id) ?: command->run(call);
	cm_unlock();
	if (tracing && verb)
		trace_verb(verb, start, "rdma_cm", error);
	if (call->other_file)
		file_put(call->other_file);
	return error;
}

ssize_t command_write(struct kernel_file *file, int fd, const void *buffer, size_t length)
{
	struct call call;
	const struct command *command = NULL;
	int error;

	memset(&call, 0, sizeof(call));
	call.channel = channel_of(file);
	call.fd = fd;
	if (!channel_is_ours(call.channel))
		return diag_refuse(
			EACCES, RULE_BAD_COMMAND,
			"this RDMA CM channel belongs to the process that forked this one; "
			"create another after fork()");
	signals_hold();
	error = read_command(&call, buffer, length, &command);
	if (!error)
		error = run(&call, command);
	signals_release();
	return error ?: (ssize_t)length;
}
