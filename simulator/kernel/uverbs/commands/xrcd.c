// SPDX-License-Identifier: MIT
/*
 * XRC domains. Processes share one by naming the same file. It exists while the fabric lists a hold
 * on it by a living process, so a death needs no cleaning up.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "simulator/fabric/list.h"
#include "simulator/kernel/uverbs/uverbs.h"

#define NAMED_DOMAIN (UINT64_C(1) << 62)

enum hold_stage {
	HOLD_OPENING,
	HOLD_OVERTAKEN, /* by another that was opening the domain, so it has to look again */
	HOLD_TAKEN
};

struct hold {
	uint64_t domain;
	uint16_t host, adapter;
	_Atomic uint32_t stage; /* enum hold_stage */
};

static _Atomic uint32_t *stage_of(struct list_entry *entry)
{
	return &((struct hold *)entry->contents)->stage;
}

/* Overtaking those who are opening it makes looking and taking one step, and nobody waits. */
static bool is_held(const struct hold *wanted, const struct list_entry *own)
{
	struct hold hold;

	FOR_EACH_LIST_ENTRY(entry, &fabric->xrc_holds) {
		uint32_t stage = HOLD_OPENING;

		if (entry != own && list_read(entry, &hold, sizeof(hold)) &&
		    hold.domain == wanted->domain && hold.host == wanted->host &&
		    hold.adapter == wanted->adapter &&
		    !atomic_compare_exchange_strong(stage_of(entry), &stage, HOLD_OVERTAKEN) &&
		    stage == HOLD_TAKEN)
			return true;
	}
	return false;
}

static int hold_domain(const struct call *call, struct object *object, unsigned int flags)
{
	const struct fabric_adapter *adapter = call->file->context.device.adapter;
	const struct hold wanted = { object->domain, adapter->host, adapter->index,
				     HOLD_OVERTAKEN };
	struct list_entry *own = list_add(&fabric->xrc_holds, &wanted, sizeof(wanted));
	uint32_t opening;

	if (!own)
		return -ENOMEM;
	object->domain_hold = own;
	do {
		bool exists;

		*stage_of(own) = opening = HOLD_OPENING;
		exists = is_held(&wanted, own);
		if (exists ? flags & O_EXCL : !(flags & O_CREAT))
			return diag_refuse(exists ? EINVAL : EAGAIN, RULE_BAD_COMMAND,
					   "%s() found that %s", call->name,
					   exists ? "the file has a domain already; drop O_EXCL"
						  : "the file has no domain yet; add O_CREAT");
	} while (!atomic_compare_exchange_strong(stage_of(own), &opening, HOLD_TAKEN));
	return 0;
}

static int open_named(const struct call *call, struct object *object, int fd, unsigned int flags)
{
	struct stat status;

	if (fstat(fd, &status))
		return diag_refuse(
			EBADF, RULE_BAD_COMMAND,
			"%s() was given descriptor %d, which is not open; pass a file's, or -1",
			call->name, fd);
	object->domain =
		NAMED_DOMAIN | ((status.st_ino ^ status.st_dev << 40) & (NAMED_DOMAIN / 2 - 1));
	return hold_domain(call, object, flags);
}

int command_open_xrcd(const struct call *call)
{
	static uint32_t unnamed;
	const struct ib_uverbs_open_xrcd *command = call->in;
	struct ib_uverbs_open_xrcd_resp *response = call->out;
	struct object *object;
	int error;

	if (!(call_limits(call)->device_cap_flags & IBV_DEVICE_XRC))
		return call_unsupported(call, "XRC");
	object = object_new(call, OBJECT_XRCD);
	if (!object)
		return -ENOMEM;
	object->domain_hold = NULL;
	object->domain = (uint64_t)process_self << 24 | (++unnamed & 0xffffff);
	error = (int)command->fd == -1 ? 0 : open_named(call, object, command->fd, command->oflags);
	if (error) {
		xrcd_end(call->file, object);
		return object_discard(call, object, error);
	}
	response->xrcd_handle = object->handle;
	return 0;
}

int xrcd_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	if (object->domain_hold)
		list_release(object->domain_hold);
	return 0;
}

int command_close_xrcd(const struct call *call)
{
	const struct ib_uverbs_close_xrcd *command = call->in;

	return object_destroy(call, OBJECT_XRCD, command->xrcd_handle, NULL);
}
