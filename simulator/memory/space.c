// SPDX-License-Identifier: MIT
/* Makes the own space, and maps those of peers for as long as they live. */
#include "simulator/memory/space.h"

#include <string.h>

#include "simulator/memory/errand.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

/* Mappings of peers' segments, kept well below Linux's default limit of 65530 for a process. */
enum {
	VIEW_BUDGET = 16384
};

#define SPACE_FILE_SIZE (UINT64_C(1) << 62)

struct space *own_space;

static const struct space_hooks *hooks;

/* Guards the making of mappings. They are dropped only while the space is halted. */
static pthread_mutex_t mapping_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct space *_Atomic peers[FABRIC_MAX_PROCESSES];
static struct space *retired; /* pushed out of peers[] by a newer process */
static unsigned int peer_views;

static void reap(struct timer *timer);
static struct timer reaper = { .expired = reap };

/* Not from malloc(): the tables are sparse, and the heap's pages may be moved under us. */
static struct space *space_new(int fd)
{
	struct space *space = (struct space *)sys_mmap(0, sizeof(*space), PROT_READ | PROT_WRITE,
						       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (!space)
		return NULL;
	space->fd = -1;
	space->file = (struct space_file *)map_for_adapter(fd, 0, sizeof(*space->file));
	if (space->file)
		return space;
	sys_munmap(space, sizeof(*space));
	return NULL;
}

void view_drop(struct view *view)
{
	if (!view->start)
		return;
	sys_munmap(view->start, view->length);
	view->serial = 0;
	view->start = NULL;
}

static void drop_segments(struct space *space)
{
	for (unsigned int i = 0; i < SPACE_SEGMENTS; i++) {
		peer_views -= space != own_space && space->segments[i].start;
		view_drop(&space->segments[i]);
	}
}

void space_unmap(struct space *space)
{
	drop_segments(space);
	for (unsigned int i = 0; i < SPACE_WINDOWS; i++)
		view_drop(&space->windows[i]);
	sys_munmap(space->file, sizeof(*space->file));
	sys_munmap(space, sizeof(*space));
}

static void explain_unmappable(process_id id, int error)
{
	if (process_is_alive(id))
		diag_report(RULE_SETUP,
			    "cannot map the memory of process %d through /proc: %s; see `softhca "
			    "doctor`",
			    process_slot(id)->pid, strerror(error));
}

struct space *space_map(process_id id)
{
	const int fd = process_open_file(id, &process_slot(id)->space);
	struct space *space = fd < 0 ? NULL : space_new(fd);

	if (fd >= 0)
		sys_close(fd);
	if (!space) {
		/* A process that is exiting loses its descriptors a moment before its life. */
		if (fd != -ENOENT && fd != -ESTALE)
			explain_unmappable(id, fd < 0 ? -fd : ENOMEM);
		return NULL;
	}
	space->id = id;
	space->process = process_slot(id);
	return space;
}

struct space *space_of(process_id id)
{
	struct space *_Atomic *entry = &peers[id % FABRIC_MAX_PROCESSES];
	struct space *space = atomic_load_explicit(entry, memory_order_acquire);

	if (id == process_self)
		return own_space;
	if (!id || !process_is_alive(id))
		return NULL;
	if (space && space->id == id)
		return space;

	pthread_mutex_lock(&mapping_mutex);
	space = *entry;
	if (space && space->id != id) {
		space->next_retired = retired;
		retired = space;
		space = NULL;
	}
	if (!space)
		space = space_map(id);
	atomic_store_explicit(entry, space, memory_order_release);
	pthread_mutex_unlock(&mapping_mutex);
	timer_start(&reaper, SECOND);
	return space;
}

static void drop_peers(bool living_too)
{
	while (retired) {
		struct space *space = retired;

		retired = space->next_retired;
		space_unmap(space);
	}
	for (unsigned int slot = 0; slot < fabric->process_count; slot++) {
		struct space *space = peers[slot];

		if (space && (living_too || !process_is_alive(space->id))) {
			peers[slot] = NULL;
			space_unmap(space);
		}
	}
}

/* A mapping keeps a dead peer's memory from being freed. */
static void reap(struct timer *timer)
{
	bool any = false, garbage, crowded;

	pthread_mutex_lock(&mapping_mutex);
	crowded = peer_views >= VIEW_BUDGET;
	garbage = retired;
	for (unsigned int slot = 0; slot < fabric->process_count; slot++) {
		any |= peers[slot] != NULL;
		garbage |= peers[slot] && !process_is_alive(peers[slot]->id);
	}
	pthread_mutex_unlock(&mapping_mutex);
	if (garbage || crowded) {
		space_halt();
		drop_peers(crowded);
		space_resume();
	}
	if (any)
		timer_start(timer, SECOND);
}

static bool view_map(struct view *view, process_id owner, const struct remote_file *file,
		     uint64_t offset, uint64_t length)
{
	const int fd = owner == process_self ? file->fd : process_open_file(owner, file);

	view_drop(view);
	if (fd < 0)
		return false;
	view->start = map_for_adapter(fd, offset, length);
	view->length = length;
	if (owner != process_self)
		sys_close(fd);
	return view->start;
}

/* A window or segment whose serial has changed has no users left, so its view can go at once. */
bool space_map_windows(struct space *space)
{
	const uint32_t changes = space->file->window_changes;
	bool mapped = true;

	pthread_mutex_lock(&mapping_mutex);
	for (unsigned int i = 0; i < SPACE_WINDOWS && mapped; i++) {
		const struct window *window = &space->file->windows[i];
		struct view *view = &space->windows[i];

		if (view->serial == window->serial)
			continue;
		view_drop(view);
		if (window->serial)
			mapped = view_map(view, space->id, &window->file, window->offset,
					  window->length);
		if (mapped)
			view->serial = window->serial;
	}
	if (mapped)
		atomic_store_explicit(&space->window_changes, changes, memory_order_release);
	pthread_mutex_unlock(&mapping_mutex);
	return mapped;
}

bool space_map_segment(struct space *space, uint32_t serial)
{
	const struct segment *segment = &space->file->segments[serial % SPACE_SEGMENTS];
	struct view *view = &space->segments[serial % SPACE_SEGMENTS];
	const bool counted = space != own_space;
	bool mapped;

	pthread_mutex_lock(&mapping_mutex);
	mapped = view->serial == serial;
	if (!mapped && (!counted || view->start || peer_views < VIEW_BUDGET)) {
		peer_views -= counted && view->start;
		mapped = view_map(view, space->id, &space->process->space,
				  (uint64_t)serial << SEGMENT_SHIFT, segment->length);
		peer_views += counted && mapped;
		view->bias = (uintptr_t)view->start - segment->address;
		atomic_store_explicit(&view->serial, mapped ? serial : 0, memory_order_release);
	}
	pthread_mutex_unlock(&mapping_mutex);
	return mapped;
}

void lane_recover(struct space *space, unsigned int lane)
{
	errand_await(space, lane);
	if (space_rings_are_mapped(space))
		hooks->recover(space);
}

void space_halt(void)
{
	for (unsigned int lane = 0; lane < 2 * LANES; lane++)
		lane_lock(own_space, lane);
	own_space->file->halts++;
}

void space_resume(void)
{
	for (unsigned int lane = 0; lane < 2 * LANES; lane++)
		lane_unlock(own_space, lane);
}

static void woken(void)
{
	errands_run();
	hooks->woken();
}

static void release_own_space(void)
{
	fabric_while_waiting = NULL;
	drop_peers(true);
	close(own_space->fd);
	space_unmap(own_space);
	own_space = NULL;
}

int space_start(unsigned int host, const struct space_hooks *space_hooks)
{
	const int fd = descriptor_set_aside(memfd_create("softhca", MFD_CLOEXEC));
	int error = fd < 0 ? -errno : file_resize(fd, SPACE_FILE_SIZE);

	if (!error && !(own_space = space_new(fd)))
		error = -ENOMEM;
	if (error) {
		close(fd);
		return diag_refuse(
			-error, RULE_SETUP,
			"cannot make the adapter's memory, a large sparse memfd: %s; lift "
			"`ulimit -f` and `ulimit -v`",
			strerror(-error));
	}
	own_space->fd = fd;
	hooks = space_hooks;
	error = service_start(host, fd, woken);
	if (error) {
		release_own_space();
		return error;
	}
	own_space->id = process_self;
	own_space->process = process_slot(process_self);
	/* Keys differ between processes, so that one used with the wrong peer fails. */
	own_space->file->first_key_index =
		2 + process_self * 2654435761U % ((1U << 24) - SPACE_REGIONS - 2);
	fabric_while_waiting = errands_run;
	return 0;
}

void space_finish(void)
{
	service_stop();
	release_own_space();
}

void space_after_fork(void)
{
	pthread_mutex_init(&mapping_mutex, NULL);
	service_after_fork();
	if (own_space)
		release_own_space();
}
