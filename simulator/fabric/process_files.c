// SPDX-License-Identifier: MIT
/*
 * Gets at the files that processes offer to each other.
 *
 * /proc is the quick way, and serves a stopped owner too. Across namespaces and changes of user it
 * is closed, and the owner has to be asked. The request is a socket in the fabric's directory,
 * whose name says who is to send which file to it.
 */
#include "simulator/fabric/process_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/procfs.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

/* How often an asker looks whether the owner has died, or whether it is being asked itself. */
#define LOOK_PERIOD (2 * MILLISECOND)
/* How long one request stays posted. */
#define SHORT_PATIENCE (25 * MILLISECOND)
#define LONG_PATIENCE (400 * MILLISECOND)

enum {
	REMEMBERED_OWNERS = 64
};

/* Owners that let a request lapse. Threads share these without a lock: a muddle costs one wait. */
static struct lapse {
	_Atomic process_id owner;
	_Atomic uint32_t answers;
	_Atomic uint64_t patience;
} lapses[REMEMBERED_OWNERS];

/*
 * Anybody may write to it, but only the fabric's user can get to it. So a process that keeps it
 * open can still ask and answer after it has become another user.
 */
static struct descriptor requests;

static int open_requests_by_path(void)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/requests", fabric_directory());
	syscall(SYS_mkdirat, AT_FDCWD, path, 0777);
	syscall(SYS_fchmodat, AT_FDCWD, path, 0777);
	fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int open_requests(void)
{
	const int fd = descriptor_open_apart(&requests, O_RDONLY | O_DIRECTORY);

	return fd < 0 ? open_requests_by_path() : fd;
}

/* A failure matters only if it comes to a request, and is reported then. */
void process_files_open(void)
{
	procfs_keep();
	if (!descriptor_is_open(&requests))
		descriptor_adopt(&requests, open_requests_by_path());
}

void process_files_close(void)
{
	descriptor_close(&requests);
	procfs_release();
}

struct remote_file process_offer_file(struct descriptor *descriptor)
{
	descriptor->offered = true;
	return (struct remote_file){ .fd = descriptor->number - 1,
				     .device = descriptor->device,
				     .inode = descriptor->inode };
}

static struct sockaddr_un address_in(int directory, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%.6sthread-self/fd/%d/%.70s",
		 procfs_prefix(), directory, name);
	return address;
}

/* An answer is 0 with a descriptor, or a negative errno. */
struct answer {
	int32_t error;
	struct iovec vector;
	struct msghdr message;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void answer_init(struct answer *answer)
{
	*answer = (struct answer){ .vector = { &answer->error, sizeof(answer->error) },
				   .message = { .msg_iov = &answer->vector,
						.msg_iovlen = 1,
						.msg_control = answer->control,
						.msg_controllen = sizeof(answer->control) } };
}

static void send_answer(int socket, struct sockaddr_un address, int fd)
{
	struct answer answer;
	struct cmsghdr *item;

	answer_init(&answer);
	item = CMSG_FIRSTHDR(&answer.message);
	*item = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(item), &fd, sizeof(fd));
	answer.message.msg_name = &address;
	answer.message.msg_namelen = sizeof(address);
	if (fd >= 0 && syscall(SYS_sendmsg, socket, &answer.message, MSG_DONTWAIT) >= 0)
		return;
	answer.error = fd < 0 ? fd : -errno;
	answer.message.msg_controllen = 0;
	syscall(SYS_sendmsg, socket, &answer.message, MSG_DONTWAIT);
}

/* Returns the descriptor, or -errno. */
static int receive_answer(int socket)
{
	const struct cmsghdr *item;
	struct answer answer;
	int fd;

	answer_init(&answer);
	if (syscall(SYS_recvmsg, socket, &answer.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return -errno;
	item = CMSG_FIRSTHDR(&answer.message);
	if (!item)
		return answer.error < 0 ? answer.error : -EMFILE;
	memcpy(&fd, CMSG_DATA(item), sizeof(fd));
	return fd;
}

static void answer_request(int directory, int socket, const char *name)
{
	char *rest;
	int fd;

	if (strtoul(name, &rest, 10) != process_self || *rest != '-')
		return;
	fd = descriptors_open_offered(strtoull(rest + 1, NULL, 10), O_RDWR);
	send_answer(socket, address_in(directory, name), fd);
	if (fd >= 0)
		sys_close(fd);
	/* The asker may have been killed. */
	syscall(SYS_unlinkat, directory, name, 0);
}

static int answer_all(void *unused)
{
	const int directory = open_requests();
	const int socket = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	alignas(struct dirent64) char entries[4096];
	long size;

	(void)unused;
	/* Not readdir(), whose malloc() would give this thread an arena. */
	while ((size = syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

			answer_request(directory, socket, entry->d_name);
			at += entry->d_reclen;
		}
	}
	sys_close(socket);
	sys_close(directory);
	return directory < 0 ? directory : 0;
}

void process_answer_requests(void)
{
	struct fabric_process *self = process_self ? process_slot(process_self) : NULL;
	int error;

	if (!self || !self->asked || !atomic_exchange(&self->asked, false))
		return;
	self->answers++;
	error = descriptors_run_apart(answer_all, NULL);
	if (error && !descriptors_are_apart())
		diag_report(RULE_SETUP,
			    "cannot hand this process's memory to a peer that asks for it: %s; see "
			    "`softhca doctor`",
			    strerror(-error));
}

struct use {
	process_id owner;
	struct remote_file file;
	int (*run)(int fd, void *argument);
	void *argument;
	bool may_give_up;
	uint64_t patience; /* for one request */
};

/* Returns the socket. It gets its name only when it is ready for the answer. */
static int post_request(int directory, const char *name)
{
	const int socket = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	char draft[NAME_MAX];
	int error;

	if (socket < 0)
		return -errno;
	snprintf(draft, sizeof(draft), "new-%.66s", name);
	address = address_in(directory, draft);
	if (!syscall(SYS_bind, socket, &address, sizeof(address)) &&
	    !syscall(SYS_fchmodat, directory, draft, 0666) &&
	    !syscall(SYS_renameat2, directory, draft, directory, name, 0))
		return socket;
	error = -errno;
	sys_close(socket);
	return error;
}

static int await_answer(const struct use *use, int socket)
{
	const uint64_t deadline = clock_now() + use->patience;
	int fd;

	process_slot(use->owner)->asked = true;
	process_wake(use->owner);
	while ((fd = receive_answer(socket)) == -EAGAIN && clock_now() < deadline) {
		if (!process_is_alive(use->owner))
			return -ESRCH;
		/* The owner's service thread may be asking too, and ours may be the caller. */
		process_answer_requests();
		syscall(SYS_ppoll, &(struct pollfd){ .fd = socket, .events = POLLIN }, 1UL,
			&(struct timespec){ .tv_nsec = LOOK_PERIOD }, NULL, 0UL);
	}
	return fd;
}

static int ask_owner(const struct use *use)
{
	const int directory = open_requests();
	char name[66];
	int socket, fd;

	if (directory < 0)
		return directory;
	/* Thread ids repeat across namespaces, but not within one nanosecond. */
	snprintf(name, sizeof(name), "%" PRIu32 "-%" PRIu64 "-%x-%" PRIx64, use->owner,
		 use->file.inode, gettid(), clock_now());
	fd = socket = post_request(directory, name);
	if (socket >= 0) {
		fd = await_answer(use, socket);
		syscall(SYS_unlinkat, directory, name, 0);
		sys_close(socket);
	}
	sys_close(directory);
	return fd;
}

/* The number may be another file's by now, which O_PATH leaves alone. Returns fd or -1. */
static int open_through_proc(const struct use *use)
{
	const pid_t task = process_task(use->owner);
	struct stat status;
	char path[48];
	int handle, fd = -1;

	snprintf(path, sizeof(path), "%d/fd/%d", task, use->file.fd);
	handle = task ? procfs_open(path, O_PATH) : -1;
	if (handle < 0)
		return -1;
	if (!syscall(SYS_fstat, handle, &status) && status.st_ino == use->file.inode &&
	    status.st_dev == use->file.device)
		fd = procfs_reopen(handle, O_RDWR);
	sys_close(handle);
	return fd;
}

static int open_file(const struct use *use)
{
	int fd;

	if (use->owner == process_self)
		return descriptors_open_offered(use->file.inode, O_RDWR);
	if (!process_is_alive(use->owner))
		return -ESRCH;
	fd = open_through_proc(use);
	return fd < 0 ? ask_owner(use) : fd;
}

static int use_apart(void *argument)
{
	const struct use *use = argument;
	const int fd = open_file(use);
	int result;

	if (fd < 0)
		return fd == -EAGAIN ? -ETIME : fd;
	result = use->run(fd, use->argument);
	sys_close(fd);
	return result;
}

static void note_wait(process_id owner)
{
	const struct fabric_process *process = process_slot(owner);

	fabric_note_wait(&(struct obstacle){ &process->asked, owner, process->answers });
}

static int use_patiently(struct use *use)
{
	int result;

	use->patience = SHORT_PATIENCE;
	while ((result = descriptors_run_apart(use_apart, use)) == -ETIME) {
		note_wait(use->owner);
		use->patience = MIN(2 * use->patience, LONG_PATIENCE);
	}
	return result;
}

/* An owner that stands still is not waited for again, and one that was too slow gets longer. */
static int use_briefly(struct use *use)
{
	struct lapse *lapse = &lapses[use->owner % REMEMBERED_OWNERS];
	const uint32_t answers = process_slot(use->owner)->answers;
	const bool has_lapsed = lapse->owner == use->owner && process_is_alive(use->owner);
	int result;

	if (!has_lapsed || lapse->answers != answers) {
		use->patience =
			has_lapsed ? MIN(2 * lapse->patience, LONG_PATIENCE) : SHORT_PATIENCE;
		result = descriptors_run_apart(use_apart, use);
		if (result != -ETIME) {
			if (has_lapsed)
				lapse->owner = 0;
			return result;
		}
		*lapse = (struct lapse){ use->owner, answers, use->patience };
	}
	note_wait(use->owner);
	return -EAGAIN;
}

static int use_file(struct use use)
{
	struct descriptor *descriptor;
	int result;

	if (use.owner != process_self || descriptors_are_apart())
		return use.may_give_up ? use_briefly(&use) : use_patiently(&use);
	result = descriptor_find(use.file.fd, use.file.inode, &descriptor);
	if (result < 0)
		return result;
	result = use.run(result, use.argument);
	descriptor_put(descriptor);
	return result;
}

int process_use_file(process_id owner, const struct remote_file *file,
		     int (*run)(int fd, void *argument), void *argument)
{
	return use_file((struct use){ owner, *file, run, argument, false, 0 });
}

struct mapping {
	uint64_t offset, length;
	uint8_t *start;
};

static int map(int fd, void *argument)
{
	struct mapping *mapping = argument;

	mapping->start = map_for_adapter(fd, mapping->offset, mapping->length);
	return mapping->start ? 0 : -errno;
}

uint8_t *process_try_map_file(process_id owner, const struct remote_file *file, uint64_t offset,
			      uint64_t length)
{
	struct mapping mapping = { .offset = offset, .length = length };
	const int error = use_file((struct use){ owner, *file, map, &mapping, true, 0 });

	if (!error)
		return mapping.start;
	if (error != -ESRCH && error != -ESTALE && error != -EAGAIN)
		diag_report(RULE_SETUP,
			    "cannot map the memory of process %d: %s; see `softhca doctor`",
			    process_slot(owner)->pid, strerror(-error));
	errno = -error;
	return NULL;
}
