// SPDX-License-Identifier: MIT
/* Completion channels and the asynchronous event file: pipes, which any process can write to. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/runtime/system.h"

int event_pipe_open(struct event_pipe *pipe, size_t event_size)
{
	int ends[2], own = -1;
	char path[32];

	if (!pipe2(ends, O_CLOEXEC)) {
		/* Opened anew, so that O_NONBLOCK on the program's end is the program's affair. */
		snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
		own = descriptor_set_aside(open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC));
		close(ends[1]);
		if (own < 0)
			close(ends[0]);
	}
	if (own < 0)
		return diag_refuse(errno, RULE_SETUP,
				   "cannot make a pipe for events: %s; see `ulimit -n`",
				   strerror(errno));
	*pipe = (struct event_pipe){ remote_file_of(own), event_size };
	return ends[0];
}

void event_pipe_close(struct event_pipe *pipe)
{
	if (pipe->own.inode)
		sys_close(pipe->own.fd);
	*pipe = (struct event_pipe){ 0 };
}

uint32_t event_pipe_withdraw(const struct event_pipe *pipe, const struct event_sink *sink)
{
	const size_t size = pipe->event_size;
	uint32_t delivered = sink->sent;
	int unread = 0;

	if (delivered)
		ioctl(pipe->own.fd, FIONREAD, &unread);
	/* Every event goes round once, which keeps their order. Each starts with its handle. */
	while (unread > 0) {
		uint8_t events[PIPE_BUF];
		const ssize_t count =
			read(pipe->own.fd, events, MIN((size_t)unread, sizeof(events)));
		size_t kept = 0;

		if (count <= 0)
			break;
		unread -= count;
		for (size_t at = 0; at + size <= (size_t)count; at += size) {
			if (!memcmp(events + at, &sink->handle, sizeof(sink->handle))) {
				delivered--;
				continue;
			}
			memmove(events + kept, events + at, size);
			kept += size;
		}
		if (kept)
			process_write_pipe(process_self, &pipe->own, events, kept);
	}
	return delivered;
}

static pthread_mutex_t born_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the list */
static LIST_HEAD(, channel) born;

static void channel_release(struct kernel_file *file)
{
	struct channel *channel = container_of(file, struct channel, file);

	if (birth_was_here(&channel->birth)) {
		pthread_mutex_lock(&born_mutex);
		LIST_REMOVE(channel, link);
		pthread_mutex_unlock(&born_mutex);
	}
	event_pipe_close(&channel->pipe);
	free(channel);
}

static const struct file_ops channel_ops = { .release = channel_release };

int command_create_channel(const struct call *call)
{
	struct ib_uverbs_create_comp_channel_resp *response = call->out;
	struct channel *channel = calloc(1, sizeof(*channel));
	int fd, error;

	if (!channel)
		return -ENOMEM;
	channel->file.ops = &channel_ops;
	fd = event_pipe_open(&channel->pipe, sizeof(struct ib_uverbs_comp_event_desc));
	error = fd < 0 ? fd : file_install(&channel->file, fd);
	if (error) {
		sys_close(fd);
		channel_release(&channel->file);
		return error;
	}
	channel->birth = birth_note();
	if (birth_was_here(&channel->birth)) {
		pthread_mutex_lock(&born_mutex);
		LIST_INSERT_HEAD(&born, channel, link);
		pthread_mutex_unlock(&born_mutex);
	}
	response->fd = fd;
	return 0;
}

void channels_report_leaks(void)
{
	const struct channel *channel;

	pthread_mutex_lock(&born_mutex);
	LIST_FOREACH(channel, &born, link)
		diag_report_from((struct diag_origin){ "made at", channel->birth.stack }, RULE_LEAK,
				 "a completion channel was still alive at exit; call "
				 "ibv_destroy_comp_channel()");
	pthread_mutex_unlock(&born_mutex);
}

void channels_after_fork(void)
{
	pthread_mutex_init(&born_mutex, NULL);
	LIST_INIT(&born);
}

struct channel *channel_find(int fd)
{
	struct kernel_file *file = file_get_of_kind(fd, &channel_ops);

	return file ? container_of(file, struct channel, file) : NULL;
}

struct channel *channel_get(const struct call *call, int fd)
{
	struct channel *channel = channel_find(fd);

	if (channel)
		return channel;
	diag_report(
		RULE_BAD_COMMAND,
		"%s() was given descriptor %d, which is no completion channel; was it destroyed?",
		call->name, fd);
	return NULL;
}
