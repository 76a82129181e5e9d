// SPDX-License-Identifier: MIT
/* Completion channels, as files of the program's. */
#include <stdlib.h>

#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/runtime/system.h"

static pthread_mutex_t list_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the list */
static LIST_HEAD(, comp_channel) watched;

static void channel_release(struct kernel_file *file)
{
	struct comp_channel *channel = container_of(file, struct comp_channel, file);

	if (was_made_by_this_process(&channel->site)) {
		pthread_mutex_lock(&list_mutex);
		LIST_REMOVE(channel, link);
		pthread_mutex_unlock(&list_mutex);
	}
	event_pipe_close(&channel->pipe);
	free(channel);
}

static const struct file_ops channel_ops = { .release = channel_release };

int command_create_channel(const struct call *call)
{
	struct ib_uverbs_create_comp_channel_resp *response = call->out;
	struct comp_channel *channel = calloc(1, sizeof(*channel));
	int fd, error;

	if (!channel)
		return -ENOMEM;
	channel->file.ops = &channel_ops;
	fd = event_pipe_open(&channel->pipe, false);
	error = fd < 0 ? fd : file_install(&channel->file, fd);
	if (error) {
		sys_close(fd);
		channel_release(&channel->file);
		return error;
	}
	channel->site = creation_site_here();
	if (was_made_by_this_process(&channel->site)) {
		pthread_mutex_lock(&list_mutex);
		LIST_INSERT_HEAD(&watched, channel, link);
		pthread_mutex_unlock(&list_mutex);
	}
	response->fd = fd;
	return 0;
}

void comp_channels_report_leaks(void)
{
	const struct comp_channel *channel;

	pthread_mutex_lock(&list_mutex);
	LIST_FOREACH(channel, &watched, link)
		diag_report_from((struct diag_origin){ "made at", channel->site.stack }, RULE_LEAK,
				 "a completion channel was still alive at exit; call "
				 "ibv_destroy_comp_channel()");
	pthread_mutex_unlock(&list_mutex);
}

void comp_channels_after_fork(void)
{
	pthread_mutex_init(&list_mutex, NULL);
	LIST_INIT(&watched);
}

struct comp_channel *comp_channel_find(int fd)
{
	struct kernel_file *file = file_get_of_kind(fd, &channel_ops);

	return file ? container_of(file, struct comp_channel, file) : NULL;
}

bool is_comp_channel(int fd)
{
	struct comp_channel *channel = comp_channel_find(fd);

	if (channel)
		file_put(&channel->file);
	return channel;
}

struct comp_channel *comp_channel_get(const struct call *call, int fd)
{
	struct comp_channel *channel = comp_channel_find(fd);

	if (channel)
		return channel;
	diag_report(
		RULE_BAD_COMMAND,
		"%s() was given descriptor %d, which is no completion channel; was it destroyed?",
		call->name, fd);
	return NULL;
}
