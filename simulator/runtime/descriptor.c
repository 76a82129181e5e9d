// SPDX-License-Identifier: MIT
/* Which numbers in the program's descriptor table are the simulator's, and tables apart from it. */
#include "simulator/runtime/descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/procfs.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/thread.h"

enum {
	PAGE_ENTRIES = 512,
	MAX_NUMBERS = 1 << 20,
	FIRST_FREE_NUMBER = STDERR_FILENO + 1,
	JOB_STACK_SIZE = 256 << 10,
	/* F_SETSIG tags an open file, and no program chooses a signal that libc reserves. */
	ANONYMOUS_TAG = __SIGRTMIN,
};

struct table_page {
	struct descriptor *_Atomic entries[PAGE_ENTRIES];
};

/*
 * Guards changes to the table, and following its pointers. Holders take no signal, but a finding
 * can lead them back into the wrappers.
 */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct table_page *_Atomic table[MAX_NUMBERS / PAGE_ENTRIES];
static atomic_uint table_end;
static _Atomic pid_t table_pid;
/* From here up, a number that is not open may become ours at any moment. */
static atomic_uint lowest_high = UINT_MAX;
/* How many times the mutex has been taken, and given up. */
static atomic_uint locks, unlocks;

/* "PID/task/TID", as the mounted /proc counts them. */
struct task_name {
	char text[32];
};

struct job {
	int (*run)(void *argument);
	void *argument;
	int result;
	struct task_name caller;
};

static _Thread_local struct job *current_job __attribute__((tls_model("initial-exec")));

static void lock_table(void)
{
	signals_hold();
	pthread_mutex_lock(&mutex);
	locks++;
}

static void unlock_table(void)
{
	unlocks++;
	pthread_mutex_unlock(&mutex);
	signals_release();
}

static struct descriptor *listed_at(unsigned int fd)
{
	const struct table_page *page = fd < table_end ? table[fd / PAGE_ENTRIES] : NULL;

	return page ? page->entries[fd % PAGE_ENTRIES] : NULL;
}

static int list(struct descriptor *descriptor, unsigned int fd)
{
	struct descriptor *previous;

	if (fd >= MAX_NUMBERS)
		return -EMFILE;
	if (!table[fd / PAGE_ENTRIES])
		table[fd / PAGE_ENTRIES] = (struct table_page *)sys_mmap(
			0, sizeof(struct table_page), PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!table[fd / PAGE_ENTRIES])
		return -ENOMEM;
	previous =
		atomic_exchange(&table[fd / PAGE_ENTRIES]->entries[fd % PAGE_ENTRIES], descriptor);
	if (previous)
		previous->lost = true;
	table_end = MAX(table_end, fd + 1);
	return 0;
}

static void unlist(const struct descriptor *descriptor, unsigned int fd)
{
	if (listed_at(fd) == descriptor)
		table[fd / PAGE_ENTRIES]->entries[fd % PAGE_ENTRIES] = NULL;
}

static bool has_file(const struct descriptor *descriptor, int fd)
{
	const int saved_errno = errno;
	struct stat status;
	const bool same =
		!descriptor->lost && !syscall(SYS_fstat, fd, &status) &&
		status.st_ino == descriptor->inode && status.st_dev == descriptor->device &&
		(!descriptor->anonymous || syscall(SYS_fcntl, fd, F_GETSIG) == ANONYMOUS_TAG);

	errno = saved_errno;
	return same;
}

/* No higher, since Linux sizes the table by the highest number, and each fork() copies it. */
static int high_number(void)
{
	struct rlimit limit = { 0 };
	unsigned int high;

	getrlimit(RLIMIT_NOFILE, &limit);
	high = MAX(MIN(limit.rlim_cur, FD_SETSIZE) * 3 / 4, FIRST_FREE_NUMBER);
	lowest_high = MIN(lowest_high, high);
	return high;
}

static int duplicate(int fd, int lowest)
{
	return syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest);
}

static int move_high(int fd)
{
	const int high = high_number();
	int moved = fd < high ? duplicate(fd, high) : -1;

	if (moved < 0 && fd < FIRST_FREE_NUMBER)
		moved = duplicate(fd, FIRST_FREE_NUMBER);
	if (moved < 0)
		return fd;
	sys_close(fd);
	return moved;
}

static int identify(struct descriptor *descriptor, int fd)
{
	struct stat status;

	if (syscall(SYS_fstat, fd, &status))
		return -errno;
	descriptor->device = status.st_dev;
	descriptor->inode = status.st_ino;
	descriptor->anonymous = !(status.st_mode & S_IFMT);
	descriptor->lost = descriptor->told = descriptor->offered = false;
	descriptor->moving = NULL;
	descriptor->watch = NULL;
	if (descriptor->anonymous)
		syscall(SYS_fcntl, fd, F_SETSIG, ANONYMOUS_TAG);
	return 0;
}

int descriptor_adopt(struct descriptor *descriptor, int fd)
{
	const int saved_errno = errno;
	int error;

	if (fd < 0)
		return -saved_errno;
	lock_table();
	table_pid = getpid();
	fd = move_high(fd);
	error = identify(descriptor, fd) ?: list(descriptor, fd);
	if (error)
		sys_close(fd);
	else
		descriptor->number = fd + 1;
	unlock_table();
	errno = saved_errno;
	return error;
}

/* The count rises before the number is read, and a mover changes that before it reads the count. */
int descriptor_get(struct descriptor *descriptor)
{
	int fd;

	descriptor->users++;
	fd = descriptor->number - 1;
	if (likely(fd >= 0 && has_file(descriptor, fd)))
		return fd;
	descriptor->users--;
	if (fd < 0)
		return -EBADF;
	descriptor->lost = true;
	/* Commands are copied in through a descriptor, and their failure is not the provider's. */
	diag_mute(RULE_BAD_COMMAND);
	if (!atomic_exchange(&descriptor->told, true))
		diag_report(RULE_SETUP,
			    "the program has closed or replaced descriptor %d, which was the "
			    "simulator's, so what needed it now fails; close the device first, or "
			    "use libc's close(), close_range() and dup2(), which spare it",
			    fd);
	return -EBADF;
}

void descriptor_put(struct descriptor *descriptor)
{
	descriptor->users--;
}

/* Bounded, since the user may be the code that the caller's signal handler has interrupted. */
static bool await_users(const struct descriptor *descriptor)
{
	const uint64_t start = clock_now();

	while (descriptor->users && clock_now() - start < SECOND)
		thread_give_way(start);
	return !descriptor->users;
}

void descriptor_close(struct descriptor *descriptor)
{
	const int saved_errno = errno;
	int fd;

	if (!descriptor_is_open(descriptor))
		return;
	lock_table();
	fd = atomic_exchange(&descriptor->number, 0) - 1;
	await_users(descriptor);
	if (fd >= 0 && has_file(descriptor, fd))
		sys_close(fd);
	unlist(descriptor, fd);
	unlock_table();
	errno = saved_errno;
}

static bool is_offer_of(const struct descriptor *descriptor, uint64_t inode)
{
	return descriptor && descriptor->offered && descriptor->inode == inode;
}

static struct descriptor *find_offer(int likely_fd, uint64_t inode)
{
	struct descriptor *descriptor = listed_at(likely_fd);

	for (unsigned int fd = 0; fd < table_end && !is_offer_of(descriptor, inode); fd++)
		descriptor = listed_at(fd);
	return is_offer_of(descriptor, inode) ? descriptor : NULL;
}

int descriptor_find(int likely_fd, uint64_t inode, struct descriptor **found)
{
	int fd;

	lock_table();
	*found = find_offer(likely_fd, inode);
	fd = *found ? descriptor_get(*found) : -ESTALE;
	unlock_table();
	return fd;
}

/* The child of a vfork() has a table of its own, and its exec will close ours anyway. */
static bool is_guarded_table(void)
{
	return table_pid && !current_job && getpid() == table_pid;
}

bool descriptors_hold_number(int fd)
{
	const struct descriptor *descriptor;
	bool held;

	if (likely(!listed_at(fd)) || !is_guarded_table())
		return false;
	lock_table();
	descriptor = listed_at(fd);
	held = descriptor && has_file(descriptor, fd);
	unlock_table();
	return held;
}

static bool is_open_number(int fd)
{
	const int saved_errno = errno;
	const bool open = syscall(SYS_fcntl, fd, F_GETFD) >= 0;

	errno = saved_errno;
	return open;
}

static bool may_be_ours(int fd)
{
	return fd >= 0 && ((unsigned int)fd >= lowest_high || listed_at(fd)) && is_guarded_table();
}

bool descriptors_forbid_close(int fd)
{
	const unsigned int settled = unlocks;
	bool forbidden;

	if (likely(!may_be_ours(fd)))
		return false;
	/* A server with many descriptors closes its own without the mutex. */
	if (!listed_at(fd) && is_open_number(fd) && locks == settled)
		return false;
	lock_table();
	forbidden = !is_open_number(fd) || descriptors_hold_number(fd);
	unlock_table();
	return forbidden;
}

bool descriptors_freeze(void)
{
	if (!is_guarded_table())
		return false;
	lock_table();
	return true;
}

void descriptors_thaw(bool frozen)
{
	if (frozen)
		unlock_table();
}

int descriptors_first_held(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < table_end; fd++) {
		if (descriptors_hold_number(fd))
			return fd;
	}
	return -1;
}

void descriptor_follow(struct descriptor *descriptor, descriptor_mover mover)
{
	if (descriptor->moving == mover)
		return;
	lock_table();
	descriptor->moving = mover;
	unlock_table();
}

static bool renumber(struct descriptor *descriptor, int from, int to)
{
	const descriptor_mover mover = descriptor->moving;

	if (mover)
		return mover(descriptor, from, to);
	descriptor_renumber(descriptor, to);
	return true;
}

static int move_away(struct descriptor *descriptor, int fd)
{
	int copy = duplicate(fd, high_number());

	if (copy < 0)
		copy = duplicate(fd, FIRST_FREE_NUMBER);
	if (copy >= 0 && list(descriptor, copy)) {
		sys_close(copy);
		copy = -1;
	}
	if (copy < 0) {
		/* In a full table the program's need comes first. */
		descriptor->lost = true;
	} else if (!renumber(descriptor, fd, copy)) {
		unlist(descriptor, copy);
		sys_close(copy);
		return -EBUSY;
	}
	/* The old number stays open, so that no other thread gets it before the dup2() does. */
	unlist(descriptor, fd);
	return await_users(descriptor) ? 1 : -EBUSY;
}

int descriptors_vacate(int fd, int source)
{
	const int saved_errno = errno;
	int result = 0;

	if (likely(!may_be_ours(fd)))
		return 0;
	lock_table();
	if (descriptors_hold_number(fd))
		result = move_away(listed_at(fd), fd);
	else if (!is_open_number(fd))
		result = syscall(SYS_dup3, source, fd, O_CLOEXEC) >= 0;
	unlock_table();
	errno = saved_errno;
	return result;
}

void descriptors_after_fork(void)
{
	mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	table_pid = getpid();
	locks = unlocks = 0;
	for (unsigned int fd = 0; fd < table_end; fd++) {
		struct descriptor *descriptor = listed_at(fd);

		/* The users were other threads, and the epoll set is the parent's. */
		if (descriptor) {
			descriptor->users = 0;
			descriptor->moving = NULL;
			descriptor->watch = NULL;
		}
	}
}

static struct task_name own_task_name(void)
{
	struct task_name name = { "" };

	procfs_readlink("thread-self", name.text, sizeof(name.text) - 1);
	return name;
}

/* Like open(), it sets errno. */
static int open_in_task(const char *task, int fd, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/fd/%d", task, fd);
	return procfs_open(path, flags);
}

static void *run_job(void *argument)
{
	struct job *job = argument;

	procfs_enter();
	current_job = job;
	syscall(SYS_close_range, FIRST_FREE_NUMBER, ~0U, CLOSE_RANGE_UNSHARE);
	job->result = job->run(job->argument);
	return NULL;
}

int descriptors_run_apart(int (*run)(void *argument), void *argument)
{
	const int saved_errno = errno;
	struct job job = { .run = run, .argument = argument };
	struct thread thread;

	if (current_job)
		return run(argument);
	/* The child of a handler's fork() would wait for a thread that it does not have. */
	signals_hold();
	job.caller = own_task_name();
	if (!thread_start(&thread, JOB_STACK_SIZE, run_job, &job)) {
		thread_join(&thread);
	} else {
		/* A limit on tasks, or unshare(CLONE_NEWPID), does not stop an adapter. */
		current_job = &job;
		job.result = run(argument);
		current_job = NULL;
	}
	signals_release();
	errno = saved_errno;
	return job.result;
}

int descriptors_open_callers(int fd, int flags)
{
	const int opened = open_in_task(current_job->caller.text, fd, flags);

	return opened < 0 ? -errno : opened;
}

int descriptors_open_offered(uint64_t inode, int flags)
{
	struct descriptor *descriptor;
	int fd;

	lock_table();
	descriptor = find_offer(-1, inode);
	fd = descriptor ? descriptor_open_apart(descriptor, flags) : -ESTALE;
	unlock_table();
	return fd;
}

int descriptor_open_apart(struct descriptor *descriptor, int flags)
{
	int handle, fd;

	/* O_PATH has no effect on the file, which may turn out to be the program's. */
	descriptor->users++;
	handle = descriptors_open_callers(descriptor->number - 1, O_PATH);
	descriptor->users--;
	if (handle < 0)
		return handle == -ENOENT ? -EBADF : handle;
	if (!has_file(descriptor, handle))
		fd = -EBADF;
	else if ((fd = procfs_reopen(handle, flags)) < 0)
		fd = -errno;
	sys_close(handle);
	return fd;
}

bool descriptors_are_apart(void)
{
	return current_job;
}
