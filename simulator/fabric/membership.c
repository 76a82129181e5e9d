// SPDX-License-Identifier: MIT
/*
 * Joining and leaving a fabric. Nobody ever waits, so a process may stop or die at any point.
 *
 * A member holds a shared flock() on the state file, through a mapping and not a descriptor. A new
 * fabric is prepared in a draft, and renamed with its maker in it. Whoever finds one without
 * members marks it as ended, and from then on anybody may remove it. A joiner first takes its lock
 * and then counts itself in the word that has that mark, so it either prevents the end or sees it.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <time.h>

#include "simulator/fabric/directory.h"
#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

#define STATE_FILE "state"

/* The fields of fabric_header.life */
enum {
	LIFE_ENDED = 1,
	LIFE_CONFIRMED = 2, /* it is the user's only fabric of its name */
	LIFE_JOIN = 4
};

enum {
	FOUND = 1,
	/* Each try that fails means that another process has made or ended the fabric. */
	MOST_TRIES = 1000
};

/* An open fabric, or what is left of one. */
struct state_file {
	struct fabric_path path;
	int directory, fd;
	struct fabric_header *header; /* NULL unless it has this build's layout */
	uint32_t version;
};

struct join {
	const char *name;
	bool create;
	struct state_file state;
	const char *action; /* that has failed */
};

static struct fabric_path directory;
static char joined_name[FABRIC_NAME_MAX + 1];
static const uint8_t *hold;

const char *fabric_directory(void)
{
	return directory.text;
}

static int try_lock(int fd, int operation)
{
	return syscall(SYS_flock, fd, operation | LOCK_NB) ? -errno : 0;
}

/* A mapping keeps its open file alive, and the file's locks with it. */
static const uint8_t *keep_open(int fd)
{
	return sys_mmap(0, getpagesize(), PROT_NONE, MAP_SHARED, fd, 0);
}

static void state_close(struct state_file *state)
{
	if (state->header)
		sys_munmap(state->header, getpagesize());
	if (state->fd >= 0)
		sys_close(state->fd);
	sys_close(state->directory);
}

static int state_map_header(struct state_file *state)
{
	struct fabric_header header = { 0 };

	syscall(SYS_pread64, state->fd, &header, sizeof(header), 0L);
	state->version = header.version;
	if (header.version != FABRIC_LAYOUT_VERSION || header.size != sizeof(struct fabric))
		return 0;
	state->header = (struct fabric_header *)map_for_adapter(state->fd, 0, getpagesize());
	return state->header ? 0 : -errno;
}

/* It succeeds for a directory without the file too. */
static int state_open(struct state_file *state, const struct fabric_path *path)
{
	int error;

	*state = (struct state_file){ .path = *path, .directory = directory_open(path) };
	if (state->directory < 0)
		return state->directory;
	state->fd = file_open_at(state->directory, STATE_FILE, O_RDWR);
	if (state->fd == -ENOENT)
		return 0;
	error = state->fd < 0 ? state->fd : state_map_header(state);
	if (error)
		state_close(state);
	return error;
}

/* Ends the fabric unless its life has changed since then. Returns whether it has ended. */
static bool end(struct fabric_header *header, uint64_t life)
{
	atomic_compare_exchange_strong(&header->life, &life, life | LIFE_ENDED);
	return header->life & LIFE_ENDED;
}

/* The exclusive lock is only ever a test, so one that another process holds means no members too.
 */
static bool has_members(int fd)
{
	bool held;

	if (try_lock(fd, LOCK_EX) && try_lock(fd, LOCK_SH) == -EWOULDBLOCK)
		return false;
	try_lock(fd, LOCK_UN);
	/* The last member may just have left, and have taken our shared lock for another's. */
	held = try_lock(fd, LOCK_EX);
	try_lock(fd, LOCK_UN);
	return held;
}

static bool end_if_unused(const struct state_file *state)
{
	uint64_t life;

	if (state->fd < 0)
		return true;
	/* The lock stays, to keep out an unfinished draft's maker or another version. */
	if (!state->header)
		return !try_lock(state->fd, LOCK_EX);
	life = state->header->life;
	if (life & LIFE_ENDED)
		return true;
	return !has_members(state->fd) && end(state->header, life);
}

static void state_remove(const struct state_file *state)
{
	/* A draft that had no file yet may have become a fabric by now. */
	const bool may_be_in_use = state->fd < 0 && directory_is_draft(&state->path);

	directory_remove(may_be_in_use ? -1 : state->directory, &state->path);
}

static int remove_if_unused(const struct fabric_path *path, void *unused)
{
	struct state_file state;

	(void)unused;
	if (state_open(&state, path))
		return 0;
	if (end_if_unused(&state))
		state_remove(&state);
	state_close(&state);
	return 0;
}

/* A file that is no longer linked was removed by one who did not know its layout. */
static int lock_as_member(int fd)
{
	struct statx status = { 0 };
	const int error = try_lock(fd, LOCK_SH) ?: file_status(fd, &status);

	return error ?: status.stx_nlink ? 0 : -ENOENT;
}

/* Returns 0, -EAGAIN if the fabric has ended, or -errno. */
static int enter(const struct state_file *state)
{
	int error = -EWOULDBLOCK;

	while (error == -EWOULDBLOCK) {
		if (end_if_unused(state))
			return -EAGAIN;
		error = state->header ? lock_as_member(state->fd) : -EPROTO;
	}
	if (error)
		return error == -ENOENT ? -EAGAIN : error;
	return atomic_fetch_add(&state->header->life, LIFE_JOIN) & LIFE_ENDED ? -EAGAIN : 0;
}

static int try_to_enter(const struct fabric_path *path, void *argument)
{
	struct join *join = argument;
	int error = state_open(&join->state, path);

	if (error)
		return error == -ENOENT || error == -EPERM ? 0 : error;
	error = enter(&join->state);
	if (!error)
		return FOUND;
	if (error == -EAGAIN)
		state_remove(&join->state);
	state_close(&join->state);
	return error == -EAGAIN ? 0 : error;
}

static int initialise(struct state_file *state)
{
	const struct fabric_header header = { FABRIC_LAYOUT_VERSION, sizeof(struct fabric), 0 };
	const fabric_ref heap_end = HEAP_CHUNK;
	int error;

	state->fd = file_open_at(state->directory, STATE_FILE, O_RDWR | O_CREAT);
	if (state->fd < 0)
		return state->fd;
	error = lock_as_member(state->fd) ?: file_resize(state->fd, FABRIC_FILE_SIZE);
	while (!error && syscall(SYS_fallocate, state->fd, 0, 0L, sizeof(struct fabric)))
		error = errno == EINTR ? 0 : -errno;
	return error ?: memory_to_file(state->fd, offsetof(struct fabric, heap_end), (uintptr_t)&heap_end, sizeof(heap_end))
		     ?: memory_to_file(state->fd, 0, (uintptr_t)&header, sizeof(header))
		     ?: state_map_header(state);
}

/* Returns FOUND, -EAGAIN if another process has made the fabric or swept the draft, or -errno. */
static int create(struct join *join)
{
	struct state_file *state = &join->state;
	struct fabric_path draft;
	int error;

	join->action = "make";
	error = directory_make_draft(&draft);
	if (error)
		return error;
	*state = (struct state_file){ .directory = directory_open(&draft), .fd = -1 };
	error = state->directory < 0 ? state->directory
				     : initialise(state) ?: directory_publish(&draft, join->name, &state->path);
	if (!error)
		return FOUND;
	directory_remove(state->directory, &draft);
	state_close(state);
	return error == -EEXIST || error == -ENOENT || error == -EWOULDBLOCK ? -EAGAIN : error;
}

/* Returns FOUND for another fabric that is confirmed, and ends one that is not. */
static int end_rival(const struct fabric_path *path, void *argument)
{
	const struct state_file *own = argument;
	struct state_file rival;
	bool ended;

	if (!strcmp(path->text, own->path.text) || state_open(&rival, path))
		return 0;
	ended = end_if_unused(&rival);
	for (uint64_t life;
	     !ended && rival.header && !((life = rival.header->life) & LIFE_CONFIRMED);)
		ended = end(rival.header, life);
	if (ended)
		state_remove(&rival);
	state_close(&rival);
	return ended ? 0 : FOUND;
}

/*
 * Processes in two user namespaces may make the fabric at once, in two directories. Each looks for
 * the other after publishing its own, so at least one of them finds it.
 */
static bool confirm(struct join *join)
{
	_Atomic uint64_t *word = &join->state.header->life;
	uint64_t life = *word;

	if (!(life & LIFE_CONFIRMED)) {
		const uint64_t verdict = directories_search(join->name, end_rival, &join->state)
						 ? LIFE_ENDED
						 : LIFE_CONFIRMED;

		while (!(life & (LIFE_ENDED | LIFE_CONFIRMED)))
			atomic_compare_exchange_strong(word, &life, life | verdict);
	}
	return !(*word & LIFE_ENDED);
}

/* The fabric's mapping outlasts the membership, so it gets an open file without the lock. */
static int attach(const struct state_file *state)
{
	const int fd = file_open_at(state->directory, STATE_FILE, O_RDWR);
	int error;

	if (fd < 0)
		return fd;
	hold = keep_open(state->fd);
	error = hold ? heap_attach(fd) : -errno;
	sys_close(fd);
	return error;
}

static int try_to_join(struct join *join)
{
	int result;

	join->action = "open";
	result = directories_search(join->name, try_to_enter, join);
	if (!result)
		result = join->create ? create(join) : -ENOENT;
	if (result != FOUND)
		return result;
	join->action = "map";
	result = confirm(join) ? attach(&join->state) : -EAGAIN;
	if (result == -EAGAIN)
		state_remove(&join->state);
	state_close(&join->state);
	directory = join->state.path;
	return result;
}

static int join_job(void *argument)
{
	int error = -EAGAIN;

	for (unsigned int i = 0; error == -EAGAIN && i < MOST_TRIES; i++)
		error = try_to_join(argument);
	return error;
}

int fabric_join(const char *name, bool create)
{
	struct join join = { .name = name, .create = create, .action = "open" };
	int error;

	if (!fabric_name_is_valid(name))
		return diag_refuse(EINVAL, RULE_SETUP,
				   "\"%.80s\" is not a fabric name; use up to %d letters, digits, "
				   "'.', '_' and '-'",
				   name, FABRIC_NAME_MAX);
	memcpy(joined_name, name, strlen(name) + 1);
	error = -descriptors_run_apart(join_job, &join);
	if (!error || (error == ENOENT && !create))
		return -error;
	fabric_leave();
	if (error == EPROTO)
		return diag_refuse(
			EPROTO, RULE_SETUP,
			"%s is in use by another version of softhca (layout %u, this one has %u); "
			"choose another name with --fabric",
			join.state.path.text, join.state.version, FABRIC_LAYOUT_VERSION);
	if (join.state.directory == -EACCES || join.state.directory == -ENOTDIR)
		return diag_refuse(
			error, RULE_SETUP,
			"%s is not a directory that only this user can enter (%s); remove "
			"it, or choose another name with --fabric",
			join.state.path.text, strerror(error));
	return diag_refuse(error == ENOSPC ? ENOMEM : error, RULE_SETUP,
			   "cannot %s fabric %s in " FABRIC_ROOT ": %s; see `softhca doctor`",
			   join.action, name, strerror(error));
}

static int leave_job(void *unused)
{
	return remove_if_unused(&directory, unused);
}

void fabric_leave(void)
{
	if (!hold)
		return;
	sys_munmap(hold, getpagesize());
	hold = NULL;
	descriptors_run_apart(leave_job, NULL);
}

bool fabric_has_ended(void)
{
	/* Another version removes it without the mark. */
	return (fabric->header.life & LIFE_ENDED) ||
	       (syscall(SYS_faccessat, AT_FDCWD, directory.text, F_OK) && errno == ENOENT);
}

static int sweep_job(void *unused)
{
	return directories_search(NULL, remove_if_unused, unused);
}

void fabric_sweep(void)
{
	descriptors_run_apart(sweep_job, NULL);
}

static int is_another_users(const struct fabric_path *path, void *unused)
{
	const int fd = directory_open(path);

	(void)unused;
	if (fd >= 0)
		sys_close(fd);
	/* A process that has changed its user is still in the fabric that it joined. */
	return fd == -EPERM && strcmp(path->text, directory.text) != 0 ? FOUND : 0;
}

static int other_user_job(void *unused)
{
	return directories_search(joined_name, is_another_users, unused);
}

const char *fabric_other_user_hint(void)
{
	static _Atomic time_t asked;
	static atomic_bool found;
	const time_t now = time(NULL);

	/* A QP that retries asks again and again. */
	if (atomic_exchange(&asked, now) != now)
		found = descriptors_run_apart(other_user_job, NULL) == FOUND;
	return found ? "; another user has a fabric of this name, which is closed to this one: run "
		       "both ends as the same user"
		     : "";
}

struct token_request {
	int command; /* of fcntl() */
	struct flock byte;
};

static int token_job(void *argument)
{
	struct token_request *request = argument;
	const uint8_t *mapping = NULL;
	struct state_file state;
	int error = state_open(&state, &directory);

	if (error)
		return error;
	if (syscall(SYS_fcntl, state.fd, request->command, &request->byte) ||
	    (request->command == F_OFD_SETLK && !(mapping = keep_open(state.fd))))
		error = -errno;
	if (mapping)
		syscall(SYS_madvise, mapping, (long)getpagesize(), MADV_DONTFORK);
	state_close(&state);
	return error;
}

/* A token is a lock on that byte of the state file. An even one has none, and is never given up. */
fabric_token fabric_take_token(void)
{
	struct token_request request = { F_OFD_SETLK, { .l_type = F_RDLCK, .l_len = 1 } };
	fabric_token last = fabric->last_token, token;

	/* The time sets it apart from one that was inherited from another fabric. */
	do
		token = MAX(last + 2, clock_now()) | 1;
	while (!atomic_compare_exchange_weak(&fabric->last_token, &last, token));
	request.byte.l_start = (off_t)token;
	return descriptors_run_apart(token_job, &request) ? token - 1 : token;
}

bool fabric_token_is_held(fabric_token token)
{
	struct token_request request = { F_OFD_GETLK,
					 { .l_type = F_WRLCK, .l_start = token, .l_len = 1 } };

	return token % 2 == 0 || descriptors_run_apart(token_job, &request) ||
	       request.byte.l_type != F_UNLCK;
}
