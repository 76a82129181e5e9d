// SPDX-License-Identifier: MIT
/*
 * A channel's descriptor is the reading end of a pipe that holds bytes while events are queued.
 * So it polls as Linux's does.
 */
#include "simulator/kernel/cm/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/cm/multicast.h"
#include "simulator/kernel/cm/registry/shared.h"
#include "simulator/kernel/kernel.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/procfs.h"
#include "simulator/runtime/threads/thread.h"

static unsigned int forks;

int reply_write(uint64_t response, size_t room, const void *reply, size_t length)
{
	if (copy_to_user(response, reply, length < room ? length : room))
		return diag_refuse(EFAULT, RULE_BAD_COMMAND,
				   "cannot write the RDMA CM's reply to address %#llx",
				   (unsigned long long)response);
	return 0;
}

static void enqueue(struct cm_channel *channel, struct cm_event *event)
{
	const int fd = descriptor_get(&channel->pipe);

	TAILQ_INSERT_TAIL(&channel->events, event, link);
	event->id->events_queued++;
	readers_wake(&channel->readers);
	if (fd < 0)
		return;
	/* A byte for each event also gives edge-triggered epoll an edge for each. */
	(void)!write(fd, "", 1);
	descriptor_put(&channel->pipe);
}

static void dequeue(struct cm_channel *channel, struct cm_event *event)
{
	char bytes[1024];
	int fd;

	TAILQ_REMOVE(&channel->events, event, link);
	event->id->events_queued--;
	fd = TAILQ_EMPTY(&channel->events) ? descriptor_get(&channel->pipe) : -1;
	if (fd < 0)
		return;
	while (read(fd, bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	descriptor_put(&channel->pipe);
}

struct cm_event event_for(struct cm_id *id, enum cm_event_type type, int status)
{
	return (struct cm_event){
		.id = id,
		.reply = { .uid = id->uid, .id = id->number, .event = type, .status = status },
	};
}

int event_post(const struct cm_event *event)
{
	struct cm_id *id = event->id;
	struct cm_event *copy;

	if (!id->channel || (id->protocol && !id->uid))
		return 0;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return refuse_no_memory();
	*copy = *event;
	if (tracing)
		cm_trace_event(event);
	if (event->request && event->request->beyond_backlog) {
		TAILQ_INSERT_TAIL(&id->waiting, copy, link);
		return 0;
	}
	if (event->request)
		id->backlog_left--;
	enqueue(id->channel, copy);
	return 0;
}

int event_raise(struct cm_id *id, enum cm_event_type type, int status)
{
	const struct cm_event event = event_for(id, type, status);

	return event_post(&event);
}

static void discard(struct cm_event *event)
{
	if (event->request)
		id_destroy(event->request);
	free(event);
}

void events_discard(struct cm_id *id, const struct cm_group *group)
{
	struct cm_event *event, *next;

	for (event = id->channel ? TAILQ_FIRST(&id->channel->events) : NULL;
	     event && id->events_queued; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->id == id && (!group || event->group == group)) {
			dequeue(id->channel, event);
			discard(event);
		}
	}
	for (event = group ? NULL : TAILQ_FIRST(&id->waiting); event; event = next) {
		next = TAILQ_NEXT(event, link);
		TAILQ_REMOVE(&id->waiting, event, link);
		discard(event);
	}
}

void channel_adopt(struct cm_channel *channel, struct cm_id *id)
{
	struct cm_channel *old = id->channel;
	struct cm_event *next;

	if (old == channel)
		return;
	for (struct cm_event *event = TAILQ_FIRST(&old->events); event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->id == id) {
			dequeue(old, event);
			enqueue(channel, event);
		}
	}
	id->channel = channel;
}

/* Stands for the peer's repeating its request, as it would if that had been dropped. */
static void admit_waiting_requests(struct cm_id *listener)
{
	struct cm_event *event = TAILQ_FIRST(&listener->waiting), *next;

	for (; event && listener->backlog_left; event = next) {
		next = TAILQ_NEXT(event, link);
		TAILQ_REMOVE(&listener->waiting, event, link);
		if (event->request->state == CM_CLOSED) {
			discard(event);
			continue;
		}
		event->request->beyond_backlog = false;
		listener->backlog_left--;
		enqueue(listener->channel, event);
	}
}

int channel_get_event(struct cm_channel *channel, int fd, uint64_t response, size_t room)
{
	struct cm_event *event;
	int error;

	while (!(event = TAILQ_FIRST(&channel->events))) {
		error = reader_sleep(channel, fd);
		if (error)
			return error;
	}
	error = reply_write(response, room, &event->reply, sizeof(event->reply));
	if (error)
		return error;
	dequeue(channel, event);
	reader_fetched(&channel->readers);
	event->id->events_reported++;
	event->id->last_reported = event->reply.event;
	event->id->last_fetcher = pthread_self();
	if (event->group)
		event->group->events_reported++;
	if (event->request) {
		event->request->channel = channel;
		event->id->backlog_left++;
		admit_waiting_requests(event->id);
	}
	free(event);
	return 0;
}

bool channel_is_ours(const struct cm_channel *channel)
{
	return channel->forks == forks;
}

static void destroy_ids(const struct cm_channel *channel)
{
	uint32_t number = 0;

	cm_lock();
	local_link_deliver();
	for (struct cm_id *id; (id = id_from(number));) {
		number = id->number + 1;
		if (id->channel == channel)
			id_destroy(id);
	}
	cm_unlock();
}

static void channel_closing(struct kernel_file *file, int fd)
{
	struct cm_channel *channel = channel_of(file);

	if (!channel_is_ours(channel))
		return;
	cm_lock();
	reader_await_sleep(channel, fd);
	cm_unlock();
}

static void channel_release(struct kernel_file *file)
{
	struct cm_channel *channel = channel_of(file);

	signals_hold();
	if (channel_is_ours(channel)) {
		destroy_ids(channel);
		kernel_put();
	}
	descriptor_close(&channel->pipe);
	free(channel);
	signals_release();
}

static const struct file_ops channel_ops = {
	.write = command_write,
	.closing = channel_closing,
	.release = channel_release,
};

struct cm_channel *channel_of(struct kernel_file *file)
{
	return file->ops == &channel_ops ? container_of(file, struct cm_channel, file) : NULL;
}

void cm_channels_after_fork(void)
{
	forks++;
}

/*
 * Returns the program's descriptor. The kernel's comes from opening the pipe anew, which gives it
 * both directions, and an O_NONBLOCK that the program cannot change.
 */
static int open_pipe(struct cm_channel *channel, int flags)
{
	int ends[2], error;

	if (pipe2(ends, flags & (O_CLOEXEC | O_NONBLOCK)))
		return -errno;
	close(ends[1]);
	error = descriptor_adopt(&channel->pipe, procfs_reopen(ends[0], O_RDWR | O_NONBLOCK));
	if (!error)
		return ends[0];
	close(ends[0]);
	return error;
}

static int open_channel(int flags)
{
	struct cm_channel *channel = calloc(1, sizeof(*channel));
	int fd, error;

	if (!channel)
		return refuse_no_memory();
	channel->file.ops = &channel_ops;
	channel->file.device = makedev(RDMA_CM_MAJOR, RDMA_CM_MINOR);
	channel->forks = forks;
	TAILQ_INIT(&channel->events);
	readers_init(&channel->readers);
	fd = open_pipe(channel, flags);
	if (fd < 0) {
		free(channel);
		return diag_refuse(-fd, RULE_SETUP,
				   "cannot open an RDMA CM channel, which takes two descriptors: "
				   "%s; see `ulimit -n`",
				   strerror(-fd));
	}
	error = file_install(&channel->file, fd);
	if (!error)
		return fd;
	close(fd);
	descriptor_close(&channel->pipe);
	free(channel);
	return error;
}

int cm_open(int flags)
{
	int result;

	signals_hold();
	result = kernel_get();
	if (!result) {
		cm_lock();
		result = shared_map(true);
		cm_unlock();
		if (!result)
			result = open_channel(flags);
		if (result < 0)
			kernel_put();
	}
	signals_release();
	return result;
}
