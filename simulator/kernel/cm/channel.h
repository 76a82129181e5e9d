// SPDX-License-Identifier: MIT
/* Channels, each one open of the device, and the events queued on them. */
#pragma once

#include "simulator/kernel/cm/id.h"
#include "simulator/kernel/cm/reader.h"
#include "simulator/kernel/file.h"
#include "simulator/runtime/descriptor.h"

/* enum rdma_cm_event_type, which only librdmacm's headers declare. */
enum cm_event_type {
	EVENT_ADDR_RESOLVED,
	EVENT_ADDR_ERROR,
	EVENT_ROUTE_RESOLVED,
	EVENT_ROUTE_ERROR,
	EVENT_CONNECT_REQUEST,
	EVENT_CONNECT_RESPONSE,
	EVENT_CONNECT_ERROR,
	EVENT_UNREACHABLE,
	EVENT_REJECTED,
	EVENT_ESTABLISHED,
	EVENT_DISCONNECTED,
	EVENT_DEVICE_REMOVAL,
	EVENT_MULTICAST_JOIN,
	EVENT_MULTICAST_ERROR,
	EVENT_ADDR_CHANGE,
	EVENT_TIMEWAIT_EXIT,
	EVENT_USER = 18,
	EVENT_INTERNAL,
};

struct cm_channel {
	struct kernel_file file;
	unsigned int forks;	/* how many lay behind the process that opened it */
	struct descriptor pipe; /* the kernel's way into the program's pipe; never blocks */
	struct event_queue events;
	struct readers readers;
};

struct cm_event {
	TAILQ_ENTRY(cm_event) link;
	struct cm_id *id;      /* for which it counts: the listener, for a request */
	struct cm_id *request; /* the new id of a CONNECT_REQUEST */
	struct cm_group *group;
	struct rdma_ucm_event_resp reply;
};

/* Returns NULL for another kind of file. */
struct cm_channel *channel_of(struct kernel_file *file);

/*
 * Writes the first event to the program, waiting for one as read() would on fd. Called with
 * cm_mutex held and signals held off; the wait gives up both.
 */
int channel_get_event(struct cm_channel *channel, int fd, uint64_t response, size_t room);

/* Moves the id and its queued events. */
void channel_adopt(struct cm_channel *channel, struct cm_id *id);

/* Queues a copy of the event. A request's id gets none until it has been accepted. */
int event_post(const struct cm_event *event);

/* An event for the id, with no parameters yet. */
struct cm_event event_for(struct cm_id *id, enum cm_event_type type, int status);

/* Posts an event that has no parameters. */
int event_raise(struct cm_id *id, enum cm_event_type type, int status);

/* Discards the id's events, or only the group's. Requests among them are rejected. */
void events_discard(struct cm_id *id, const struct cm_group *group);

/* The file's write operation. */
ssize_t command_write(struct kernel_file *file, int fd, const void *buffer, size_t length);

/* Copies as much of a reply as the program has room for. A bad address has been reported. */
int reply_write(uint64_t response, size_t room, const void *reply, size_t length);

/* Whether the channel was opened by this process, and not by one that forked it. */
bool channel_is_ours(const struct cm_channel *channel);

void cm_channels_after_fork(void);
