// SPDX-License-Identifier: MIT
/* The fabric's process table. */
#include "simulator/fabric/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/memcheck.h"

process_id process_self;

static void add_traffic(struct traffic *sum, const struct fabric_process *process,
			unsigned int port)
{
	for (unsigned int lane = 0; lane < 2 * LANES; lane++) {
		const struct traffic *part = &process->traffic[lane][port];

		sum->xmit_bytes += __atomic_load_n(&part->xmit_bytes, __ATOMIC_RELAXED);
		sum->xmit_packets += __atomic_load_n(&part->xmit_packets, __ATOMIC_RELAXED);
		sum->rcv_bytes += __atomic_load_n(&part->rcv_bytes, __ATOMIC_RELAXED);
		sum->rcv_packets += __atomic_load_n(&part->rcv_packets, __ATOMIC_RELAXED);
	}
}

struct traffic port_traffic(const struct fabric_port *port)
{
	struct traffic sum;

	fabric_lock_mutex();
	sum = port->departed;
	for (unsigned int slot = 0; slot < fabric->process_count; slot++) {
		if (fabric->processes[slot].host == port->host)
			add_traffic(&sum, &fabric->processes[slot], port_index_in_host(port));
	}
	fabric_unlock_mutex();
	return sum;
}

/* Hands a departed process's counts to its ports. */
static void clear_slot(struct fabric_process *process)
{
	const unsigned int host = process->host;

	process->host = 0;
	process->subject = (struct fault_subject){ 0 };
	process->wire_place = 0;
	for (unsigned int k = 0; host && k < HOST_MAX_PORTS; k++) {
		struct fabric_port *port = fabric_port(host * HOST_MAX_PORTS + k);

		if (port)
			add_traffic(&port->departed, process, k);
	}
	memset(process->traffic, 0, sizeof(process->traffic));
}

static int find_slot(void)
{
	const unsigned int count = fabric->process_count;
	int error;

	for (unsigned int slot = 0; slot < count; slot++) {
		if (!process_is_running(&fabric->processes[slot]))
			return slot;
	}
	if (count == FABRIC_MAX_PROCESSES)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "%d processes have a device open, which is all that a fabric "
				   "holds; spread them over several with --fabric",
				   FABRIC_MAX_PROCESSES);
	error = fabric_reserve(&fabric->processes[count], sizeof(fabric->processes[0]));
	if (error)
		return error;
	fabric->process_count = count + 1;
	return count;
}

struct remote_file remote_file_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct remote_file){ .fd = fd, .inode = status.st_ino };
}

/* Returns 0 if it is unknown. */
static uint64_t own_pid_namespace(void)
{
	struct stat status;

	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/pid", &status, 0)
		       ? 0
		       : status.st_ino;
}

pid_t process_task(process_id id)
{
	const struct fabric_process *process = process_slot(id);
	const uint64_t ours =
		process_self ? process_slot(process_self)->pid_namespace : own_pid_namespace();

	return id == process_self || (ours && process->pid_namespace == ours) ? process->task : 0;
}

int process_enter(unsigned int host, int space_fd, int wake_fd)
{
	struct fabric_process *process;
	int slot;

	fabric_lock_mutex();
	slot = find_slot();
	if (slot < 0) {
		fabric_unlock_mutex();
		return slot;
	}
	process = &fabric->processes[slot];
	clear_slot(process);
	process->generation = process->generation % (UINT32_MAX / FABRIC_MAX_PROCESSES) + 1;
	process->id = process_self = process->generation * FABRIC_MAX_PROCESSES + slot;
	process->pid = getpid();
	process->task = gettid();
	process->pid_namespace = own_pid_namespace();
	process->host = host;
	process->under_valgrind = under_valgrind();
	snprintf(process->name, sizeof(process->name), "%s", program_invocation_short_name);
	process->space = remote_file_of(space_fd);
	process->wake = remote_file_of(wake_fd);
	robust_mutex_init(&process->life);
	/*
	 * Publishes the slot. It cannot fail, and unlike a lock it shows ThreadSanitizer no order
	 * that the thread would seem to break when it next takes the fabric's mutex.
	 */
	(void)!pthread_mutex_trylock(&process->life);
	fabric_unlock_mutex();
	return 0;
}

void process_leave(void)
{
	pthread_mutex_unlock(&process_slot(process_self)->life);
	process_self = 0;
}

/* These run under lanes, so they make their own system calls, which cannot be cancelled. */
int process_open_file(process_id owner, const struct remote_file *file)
{
	struct stat status;
	char path[48];
	int fd;

	if (!process_is_alive(owner))
		return -ESRCH;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", process_task(owner), file->fd);
	/* With both rights a pipe always has a reader, and cannot raise SIGPIPE. */
	fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) || status.st_ino != file->inode) {
		syscall(SYS_close, fd);
		return -ESTALE;
	}
	return fd;
}

static int write_or_grow(int fd, const void *bytes, size_t length)
{
	while (syscall(SYS_write, fd, bytes, length) < 0) {
		if (errno != EAGAIN)
			return -errno;
		if (fcntl(fd, F_SETPIPE_SZ, 2 * fcntl(fd, F_GETPIPE_SZ)) < 0)
			return -ENOSPC;
	}
	return 0;
}

int process_write_pipe(process_id owner, const struct remote_file *pipe, const void *bytes,
		       size_t length)
{
	const int saved_errno = errno;
	const bool own = owner == process_self;
	const int fd = own ? pipe->fd : process_open_file(owner, pipe);
	int error = fd;

	if (fd >= 0) {
		error = write_or_grow(fd, bytes, length);
		if (!own)
			syscall(SYS_close, fd);
	}
	errno = saved_errno;
	return error;
}

void process_wake(process_id id)
{
	/* A full pipe wakes the thread as well as one more byte would. */
	process_write_pipe(id, &process_slot(id)->wake, "", 1);
}
