// SPDX-License-Identifier: MIT
/* Makes the own space, and maps those of peers, piece by piece, for as long as they live. */
#include "simulator/memory/space.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/memory/bounce.h"
#include "simulator/memory/shareable/slices.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/thread.h"

enum {
	/* Mappings of peers' segments, kept well below Linux's default limit of 65530. */
	VIEW_BUDGET = 16384,
	/* About a second, after which an owner that has to be asked is taken for stopped. */
	LOOKER_TRIES = 20,
};

#define SPACE_FILE_SIZE (UINT64_C(1) << 62)
#define CHUNKS_OFFSET (UINT64_C(1) << 30)

struct space *own_space;
struct descriptor own_space_file;

static void (*woken_above)(void);

/* Guards the lists and changes to views. It is never held while another process is asked. */
static pthread_mutex_t mapping_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct space *_Atomic peers[FABRIC_MAX_PROCESSES];
static struct space *mapped_peers, *spare_peers;
static atomic_uint peer_views;
static bool reaper_runs;

static void reap(struct timer *timer);
static struct timer reaper = { .expired = reap };

/* Takes over the file's mapping. The views are sparse, so they do not come from malloc(). */
static bool attach(struct space *space, uint8_t *file)
{
	space->file = (struct space_file *)file;
	space->views = (struct space_views *)map_for_adapter(-1, 0, sizeof(*space->views));
	if (!space->views) {
		sys_munmap(file, sizeof(*space->file));
		return false;
	}
	for (unsigned int table = 0; table < SPACE_TABLES; table++)
		space->views->chunks[table][0] = space->file->first_chunks[table];
	return true;
}

void view_drop(struct view *view)
{
	if (!view->start)
		return;
	sys_munmap(view->start, view->length);
	view->serial = 0;
	view->start = NULL;
}

static void detach(struct space *space)
{
	struct space_views *views = space->views;

	slices_drop(space, true);
	for (unsigned int i = 0; i < views->segments_used; i++) {
		peer_views -= space != own_space && views->segments[i].start;
		view_drop(&views->segments[i]);
	}
	for (unsigned int i = 0; i < views->extents_used; i++)
		view_drop(&views->extents[i]);
	for (unsigned int table = 0; table < SPACE_TABLES; table++) {
		for (unsigned int i = 1; i < TABLE_CHUNKS; i++) {
			if (views->chunks[table][i])
				sys_munmap(views->chunks[table][i], CHUNK_BYTES);
		}
	}
	sys_munmap(space->file, sizeof(*space->file));
	sys_munmap(views, sizeof(*views));
}

static bool attach_process(struct space *space, process_id id)
{
	uint8_t *file = process_try_map_file(id, &process_slot(id)->space, 0, sizeof(*space->file));

	if (!file || !attach(space, file))
		return false;
	space->process = process_slot(id);
	space->task = process_task(id);
	return true;
}

struct space *space_map(process_id id)
{
	struct space *space = calloc(1, sizeof(*space));

	for (unsigned int tries = 0; space && tries < LOOKER_TRIES; tries++) {
		if (attach_process(space, id)) {
			space->id = id;
			return space;
		}
		if (errno != EAGAIN)
			break;
	}
	free(space);
	return NULL;
}

void space_unmap(struct space *space)
{
	detach(space);
	free(space);
}

/* A mapping keeps a dead peer's memory from being freed. The mutex is held. */
static void drop_unused_peers(bool living_too)
{
	for (struct space **link = &mapped_peers, *space; (space = *link);) {
		const bool is_alive = process_is_alive(space->id);

		if (!is_alive || living_too)
			space->usable_as = 0;
		if (space->usable_as || space->users) {
			space->usable_as = is_alive ? space->id : 0;
			link = &space->next;
			continue;
		}
		detach(space);
		*link = space->next;
		space->next = spare_peers;
		spare_peers = space;
	}
}

static void reap(struct timer *timer)
{
	lock_masked(&mapping_mutex);
	drop_unused_peers(peer_views >= VIEW_BUDGET);
	for (struct space *space = mapped_peers; space; space = space->next)
		slices_drop(space, false);
	reaper_runs = mapped_peers;
	if (reaper_runs)
		timer_start(timer, SECOND);
	unlock_masked(&mapping_mutex);
}

/* With the mutex held. Returns the space with a use counted, unless there is no memory for it. */
static struct space *list_peer(struct space *fresh, process_id id)
{
	struct space *space = peers[id % FABRIC_MAX_PROCESSES];

	if (space && space->usable_as == id) {
		detach(fresh);
		space->users++;
		return space;
	}
	/* Newcomers pay for the dead, so that these cannot pile up between the reaper's rounds. */
	drop_unused_peers(false);
	space = spare_peers ?: calloc(1, sizeof(*space));
	if (!space) {
		detach(fresh);
		return NULL;
	}
	spare_peers = space->next;
	space->file = fresh->file;
	space->views = fresh->views;
	space->process = fresh->process;
	space->task = fresh->task;
	space->silent_at = 0;
	space->mappings++;
	space->next = mapped_peers;
	mapped_peers = space;
	space->users++;
	space->id = id;
	space->usable_as = id; /* publishes the above */
	peers[id % FABRIC_MAX_PROCESSES] = space;
	if (!reaper_runs)
		timer_start(&reaper, SECOND);
	reaper_runs = true;
	return space;
}

static __attribute__((noinline)) int map_peer(process_id id, struct space **space)
{
	const int saved_errno = errno;
	struct space fresh = { 0 };

	*space = NULL;
	if (attach_process(&fresh, id)) {
		lock_masked(&mapping_mutex);
		*space = list_peer(&fresh, id);
		unlock_masked(&mapping_mutex);
	}
	errno = saved_errno;
	if (*space)
		return 0;
	return process_is_alive(id) ? -EAGAIN : -ESRCH;
}

int space_get(process_id id, struct space **space)
{
	if (!id || !process_is_alive(id))
		return -ESRCH;
	*space = id == process_self ? own_space
				    : atomic_load_explicit(&peers[id % FABRIC_MAX_PROCESSES],
							   memory_order_acquire);
	return likely(*space && space_get_again(*space, id)) ? 0 : map_peer(id, space);
}

static uint8_t *map_piece(const struct space *space, const struct remote_file *file,
			  uint64_t offset, uint64_t length)
{
	const int saved_errno = errno;
	uint8_t *start = process_try_map_file(space->id, file, offset, length);

	errno = saved_errno;
	return start;
}

bool space_await_owner(const struct space *space)
{
	fabric_await_last_thread();
	return process_is_alive(space->id);
}

uint8_t *space_map_chunk(struct space *space, enum space_table table, uint32_t number)
{
	uint8_t *chunk =
		map_piece(space, &space->process->space,
			  CHUNKS_OFFSET + (uint64_t)(table * TABLE_CHUNKS + number) * CHUNK_BYTES,
			  CHUNK_BYTES);
	uint8_t *earlier = NULL;

	if (!chunk ||
	    atomic_compare_exchange_strong(&space->views->chunks[table][number], &earlier, chunk))
		return chunk;
	sys_munmap(chunk, CHUNK_BYTES);
	return earlier;
}

/*
 * An extent or segment whose serial has changed has no users left, so its view can go at once.
 * Returns true if there was no view in that place.
 */
static bool install(struct view *views, uint32_t index, uint32_t *used, const struct view *fresh,
		    const uint32_t *present_serial)
{
	struct view *view = &views[index];
	bool was_empty;

	lock_masked(&mapping_mutex);
	was_empty = !view->start;
	/* A caller that only looks ahead holds no lock, and may bring a view that is out of date.
	 */
	if (view->serial == fresh->serial ||
	    (present_serial &&
	     __atomic_load_n(present_serial, __ATOMIC_RELAXED) != fresh->serial)) {
		sys_munmap(fresh->start, fresh->length);
	} else {
		view_drop(view);
		view->start = fresh->start;
		view->length = fresh->length;
		view->bias = fresh->bias;
		atomic_store_explicit(&view->serial, fresh->serial, memory_order_release);
		*used = MAX(*used, index + 1);
	}
	unlock_masked(&mapping_mutex);
	return was_empty;
}

bool space_map_extent(struct space *space, uint32_t serial)
{
	const struct extent extent = space->file->extents[serial % SPACE_EXTENTS];
	struct view view = { .serial = serial, .length = extent.length };

	if (extent.serial == serial)
		view.start = map_piece(space, &extent.file, extent.offset, extent.length);
	if (view.start)
		install(space->views->extents, serial % SPACE_EXTENTS, &space->views->extents_used,
			&view, &space->file->extents[serial % SPACE_EXTENTS].serial);
	return view.start && space->views->extents[serial % SPACE_EXTENTS].serial == serial;
}

bool space_map_segment(struct space *space, uint32_t serial)
{
	const uint32_t index = serial % SPACE_SEGMENTS;
	const struct segment *segment = &space->file->segments[index];
	struct view view = { .serial = serial, .length = segment->length };
	const bool counted = space != own_space;

	if (counted && peer_views >= VIEW_BUDGET)
		return false;
	view.start = map_piece(space, &space->process->space, (uint64_t)serial << SEGMENT_SHIFT,
			       view.length);
	if (!view.start)
		return false;
	view.bias = (uintptr_t)view.start - segment->address;
	if (install(space->views->segments, index, &space->views->segments_used, &view, NULL))
		peer_views += counted;
	return true;
}

static void woken(void)
{
	bounces_serve();
	woken_above();
}

/* All that a peer may be waiting for, and that needs no lock of a queue. */
static void serve_peers(void)
{
	bounces_serve();
	process_answer_requests();
}

static void free_list(struct space **list, bool are_mapped)
{
	for (struct space *space; (space = *list); free(space)) {
		*list = space->next;
		if (are_mapped)
			detach(space);
	}
}

static void release_own_space(void)
{
	fabric_while_waiting = NULL;
	free_list(&mapped_peers, true);
	free_list(&spare_peers, false);
	memset(peers, 0, sizeof(peers));
	reaper_runs = false;
	descriptor_close(&own_space_file);
	detach(own_space);
	own_space = NULL;
}

static int make_own_space(void)
{
	static struct space space;
	int error = descriptor_adopt(&own_space_file, memfd_create("softhca", MFD_CLOEXEC));
	const int fd = error ?: descriptor_get(&own_space_file);
	uint8_t *file = NULL;

	if (fd < 0)
		return fd;
	error = file_resize(fd, SPACE_FILE_SIZE);
	if (!error)
		file = map_for_adapter(fd, 0, sizeof(*space.file));
	descriptor_put(&own_space_file);
	if (!file || !attach(&space, file))
		return error ?: -ENOMEM;
	own_space = &space;
	return 0;
}

int space_start(unsigned int host, void (*woken_hook)(void))
{
	int error = make_own_space();

	if (error) {
		descriptor_close(&own_space_file);
		return diag_refuse(
			-error, RULE_SETUP,
			"cannot make the adapter's memory, a large sparse memfd: %s; lift "
			"`ulimit -f`, `ulimit -n` and `ulimit -v`",
			strerror(-error));
	}
	/* Memcheck would take a copy by the CPU for the program's own. */
	if (!under_valgrind())
		guarded_copy_start();
	woken_above = woken_hook;
	error = process_start(host, &own_space_file, woken);
	if (error) {
		release_own_space();
		return error;
	}
	own_space->id = process_self;
	own_space->process = process_slot(process_self);
	own_space->task = process_task(process_self);
	/* Keys differ between processes, so that one used with the wrong peer fails. */
	own_space->file->first_key_index =
		2 + process_self * 2654435761U % ((1U << 24) - SPACE_REGIONS - 2);
	fabric_while_waiting = serve_peers;
	return 0;
}

void space_finish(void)
{
	service_stop();
	release_own_space();
}

void space_after_fork(void)
{
	/* fork() waits for no lock of the data path, so it may have caught the lists changing. */
	if (pthread_mutex_trylock(&mapping_mutex)) {
		abandon(mapped_peers);
		abandon(spare_peers);
		mapped_peers = spare_peers = NULL;
	}
	pthread_mutex_init(&mapping_mutex, NULL);
	service_after_fork();
	if (own_space)
		release_own_space();
}
