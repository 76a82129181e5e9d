// SPDX-License-Identifier: MIT
/* The kick bus: a provider's hook leads straight into the model, with no lock in between. */
#include <stdlib.h>
#include <sys/queue.h>

#include "simulator/bus/bus.h"
#include "simulator/runtime/threads/thread.h"

struct kick_target {
	struct kick_hook hook;
	struct hca_context *context;
	void (*deliver)(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
			uint32_t length);
	LIST_ENTRY(kick_target) link;
};

/* Guards the list's links. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, kick_target) targets;

static void kick(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	const struct kick_target *target = container_of(hook, struct kick_target, hook);

	target->deliver(target->context, offset, bytes, length);
}

/* Pages of one kind share a hook: an adapter may map a doorbell page for every QP. */
static struct kick_target *find_or_add(const struct kick_target *wanted)
{
	struct kick_target *target;

	LIST_FOREACH(target, &targets, link) {
		if (target->context == wanted->context && target->deliver == wanted->deliver)
			return target;
	}
	target = malloc(sizeof(*target));
	if (target) {
		*target = *wanted;
		LIST_INSERT_HEAD(&targets, target, link);
	}
	return target;
}

static struct kick_hook *attach(struct hca_context *context, uint64_t mmap_offset, void *page)
{
	const struct register_ops *registers = context->model->registers;
	const enum register_page kind = registers->page(context, mmap_offset);
	struct kick_target *target;

	(void)page;
	if (kind == PAGE_MEMORY)
		return NULL;
	lock_masked(&mutex);
	target = find_or_add(&(struct kick_target){
		.hook.kick = kick,
		.context = context,
		.deliver = kind == PAGE_BLUEFLAME ? registers->blueflame : registers->doorbell,
	});
	unlock_masked(&mutex);
	if (target)
		return &target->hook;
	diag_report(RULE_SETUP, "no memory to attach a register page, so its doorbells are lost");
	return NULL;
}

static void before_command(struct hca_context *context, ino_t inode)
{
	(void)context;
	(void)inode;
}

static void context_closed(struct hca_context *context)
{
	lock_masked(&mutex);
	for (struct kick_target *target = LIST_FIRST(&targets), *next; target; target = next) {
		next = LIST_NEXT(target, link);
		if (target->context == context) {
			LIST_REMOVE(target, link);
			free(target);
		}
	}
	unlock_masked(&mutex);
}

static void lock_targets(void)
{
	lock_masked(&mutex);
}

static void unlock_targets(void)
{
	unlock_masked(&mutex);
}

const struct bus kick_bus = {
	.ops = { .before_command = before_command, .context_closed = context_closed },
	.is_supported = true,
	.attach = attach,
	.before_fork = lock_targets,
	.after_fork_in_parent = unlock_targets,
	.after_fork_in_child = unlock_targets,
};
