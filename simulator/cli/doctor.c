// SPDX-License-Identifier: MIT
/* `softhca doctor`: tries each thing that the simulator needs from the machine. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/bus/bus.h"
#include "simulator/cli/cli.h"
#include "simulator/cli/environment.h"
#include "simulator/runtime/descriptor.h"

enum verdict {
	FINE,
	LIMITED,
	BROKEN
};

enum {
	MEBIBYTE = 1 << 20,
	COMFORTABLE_MEBIBYTES = 16,
	PROBE_OUTPUT_MAX = 2048
};

static __attribute__((format(printf, 3, 4))) enum verdict
say(enum verdict verdict, const char *subject, const char *format, ...)
{
	static const char *const words[] = {
		[FINE] = "ok", [LIMITED] = "limited", [BROKEN] = "FAILED"
	};
	va_list arguments;

	printf("%-8s %s: ", words[verdict], subject);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
	return verdict;
}

static enum verdict check_shared_memory(void)
{
	const char *subject = "shared memory";
	struct settings settings;
	struct statvfs space = { 0 };
	uint64_t available;

	settings_init(&settings);
	settings_set(&settings, SETTING_PRIVATE, "1", FROM_OPTION);
	if (settings_finish(&settings) || !settings_join(&settings))
		return say(BROKEN, subject,
			   "no fabric can be made; mount a writable tmpfs on /dev/shm (in Docker, "
			   "--shm-size=64m)");
	statvfs(fabric_directory(), &space);
	fabric_leave();
	available = (uint64_t)space.f_bavail * space.f_frsize / MEBIBYTE;
	if (space.f_blocks && available < COMFORTABLE_MEBIBYTES)
		return say(
			LIMITED, subject,
			"only %ju MiB is free in /dev/shm, which limits hosts and processes; make "
			"room (in Docker, --shm-size=64m)",
			(uintmax_t)available);
	return say(FINE, subject, "a fabric can be made in /dev/shm");
}

static enum verdict check_memfd(void)
{
	const int fd = memfd_create("softhca-doctor", MFD_CLOEXEC);
	void *page = MAP_FAILED;
	int error;

	if (fd >= 0 && !ftruncate(fd, 1))
		page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	error = errno;
	if (fd >= 0)
		close(fd);
	if (page == MAP_FAILED)
		return say(BROKEN, "memfd", "%s; allow memfd_create in the seccomp profile",
			   strerror(error));
	munmap(page, 1);
	return say(FINE, "memfd", "can be made and mapped");
}

/*
 * Runs attempt in one child against another, as two programs of a fabric are to each other: a
 * parent may do more to its child. Returns 0 or an errno.
 */
static int try_on_sibling(int (*attempt)(pid_t sibling, int its_fd))
{
	int ready[2], status = W_EXITCODE(EAGAIN, 0);
	pid_t target, actor;
	char byte;

	if (pipe(ready))
		return errno;
	target = fork();
	if (!target) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		/* As the simulator does, for Yama's ptrace scope 1. */
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		close(ready[1]);
		pause();
		_exit(0);
	}
	close(ready[1]);
	if (target > 0) {
		(void)!read(ready[0], &byte, 1);
		actor = fork();
		if (!actor)
			_exit(attempt(target, ready[0]));
		if (actor > 0)
			waitpid(actor, &status, 0);
		kill(target, SIGKILL);
		waitpid(target, NULL, 0);
	}
	close(ready[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static int open_descriptor(pid_t sibling, int its_fd)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", sibling, its_fd);
	return open(path, O_RDWR | O_NONBLOCK) < 0 ? errno : 0;
}

static int write_memory(pid_t sibling, int its_fd)
{
	static int word; /* at the same address in both */
	const struct iovec where = { &word, sizeof(word) };

	(void)its_fd;
	return process_vm_writev(sibling, &where, 1, &where, 1, 0) < 0 ? errno : 0;
}

static enum verdict check_descriptors(void)
{
	const int error = try_on_sibling(open_descriptor);

	if (error)
		return say(LIMITED, "/proc/PID/fd",
			   "%s, so a peer has to be asked for its memory, and cannot be reached "
			   "anew while it is stopped; let the security profile allow a user's "
			   "processes to read each other's",
			   strerror(error));
	return say(FINE, "/proc/PID/fd", "a process can open another's descriptors");
}

/* Returns 1 if the job's table lacks its caller's descriptor, and 0 if it is the same table. */
static int reopen_apart(void *argument)
{
	const int *callers_fd = argument;
	const bool apart = fcntl(*callers_fd, F_GETFD) < 0;
	const int fd = descriptors_open_callers(*callers_fd, O_RDONLY);

	if (fd < 0)
		return fd;
	close(fd);
	return apart;
}

static enum verdict check_own_descriptors(void)
{
	const char *subject = "/proc/thread-self";
	const int file = memfd_create("softhca-doctor", MFD_CLOEXEC);
	int fd = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	const int result = fd < 0 ? -errno : descriptors_run_apart(reopen_apart, &fd);

	close(fd);
	close(file);
	if (result < 0)
		return say(BROKEN, subject, "%s; mount /proc", strerror(-result));
	if (!result)
		return say(
			LIMITED, subject,
			"a thread cannot have descriptors of its own, so a program that runs out "
			"of them loses its peers; use Linux 5.9 or later, and allow close_range "
			"in the seccomp profile");
	return say(FINE, subject, "a thread can have descriptors of its own");
}

static enum verdict check_cross_memory(void)
{
	const char *subject = "process_vm_writev";
	const int error = try_on_sibling(write_memory);
	FILE *yama = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	const int scope = yama ? fgetc(yama) : EOF;

	if (yama)
		fclose(yama);
	if (!error && scope == EOF)
		return say(FINE, subject, "allowed, and the kernel has no Yama");
	if (!error)
		return say(FINE, subject, "allowed under Yama's ptrace scope %c", scope);
	return say(LIMITED, subject, "%s, so memory that cannot be shared is copied slowly; %s",
		   strerror(error),
		   scope >= '2'
			   ? "run sysctl kernel.yama.ptrace_scope=1"
			   : "allow it in the seccomp profile (in Docker, --cap-add SYS_PTRACE)");
}

/* Runs a command, and keeps the start of what it prints. Returns true if it succeeded. */
static bool capture(const char *const *command, char output[static PROBE_OUTPUT_MAX])
{
	FILE *file = tmpfile();
	posix_spawn_file_actions_t actions;
	size_t length;
	int status = -1;
	pid_t child;

	if (!file) {
		snprintf(output, PROBE_OUTPUT_MAX, "no temporary file: %s", strerror(errno));
		return false;
	}
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(file), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, fileno(file), STDERR_FILENO);
	if (!posix_spawn(&child, command[0], &actions, NULL, (char *const *)command, environ))
		waitpid(child, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	rewind(file);
	length = fread(output, 1, PROBE_OUTPUT_MAX - 1, file);
	fclose(file);
	output[length - (length && output[length - 1] == '\n')] = '\0';
	if (status > 0 && WIFSIGNALED(status))
		snprintf(output, PROBE_OUTPUT_MAX, "%s", strsignal(WTERMSIG(status)));
	return !status;
}

static enum verdict check_libibverbs(const char *probe)
{
	char output[PROBE_OUTPUT_MAX];

	if (!capture((const char *[]){ probe, "release", NULL }, output))
		return say(BROKEN, "libibverbs", "%s; install libibverbs1 (in Fedora, libibverbs)",
			   output);
	return say(FINE, "libibverbs", "%s", output);
}

struct trial {
	const char *provider;
	const char *bus;
	enum verdict on_failure;
	const char *cure;
};

static enum verdict check_adapter(const char *probe, const char *model, const struct trial *trial)
{
	const char *const command[] = {
		"/proc/self/exe", "run",   "--private", "--hca", model, "--provider",
		trial->provider,  "--bus", trial->bus,	"--",	 probe, NULL,
	};
	char *subject = format_text("%s, %s provider, %s bus", model, trial->provider, trial->bus);
	char output[PROBE_OUTPUT_MAX];
	enum verdict verdict;

	if (capture(command, output))
		verdict = say(FINE, subject, "%s", output);
	else
		verdict = say(trial->on_failure, subject, "%s; %s", output, trial->cure);
	free(subject);
	return verdict;
}

static bool adapters_work(const char *probe)
{
	static const struct trial own = {
		"own", "kick", BROKEN,
		"install softhca's providers, or with a libibverbs that they do not know, use "
		"--provider stock"
	};
	static const struct trial trap = { "own", "trap", LIMITED, "use --bus kick" };
	static const struct trial stock = { "stock", "trap", LIMITED,
					    "install ibverbs-providers, or use --provider own" };
	static const struct trial only_stock = {
		"stock", "trap", LIMITED, "install ibverbs-providers, or choose another --hca"
	};
	bool work = true;

	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		unsetenv(setting_table[id].variable);
	for (unsigned int id = 0; id < HCA_MODELS; id++) {
		const struct hca_model *model = hca_model(id);

		work &= check_adapter(probe, model->name,
				      hca_has_own_provider(model) ? &own : &only_stock) != BROKEN;
	}
	check_adapter(probe, hca_model(HCA_MLX4)->name, &trap);
	check_adapter(probe, hca_model(HCA_MLX4)->name, &stock);
	return work;
}

int command_doctor(struct invocation *invocation)
{
	struct installation installation;
	bool usable = true;
	char *probe;

	(void)invocation;
	signal(SIGCHLD, SIG_DFL);
	usable &= check_shared_memory() != BROKEN;
	usable &= check_memfd() != BROKEN;
	usable &= check_own_descriptors() != BROKEN;
	usable &= check_descriptors() != BROKEN;
	usable &= check_cross_memory() != BROKEN;
	if (installation_find(&installation)) {
		say(BROKEN, "files", "softhca's libraries are not usable; see the message above");
		return EXIT_FAILURE;
	}
	say(FINE, "files", "in %s", installation.libraries);

	probe = format_text("%s/softhca-probe", installation.libraries);
	usable &= check_libibverbs(probe) != BROKEN;
	usable = usable && adapters_work(probe);
	free(probe);
	return usable ? EXIT_SUCCESS : EXIT_FAILURE;
}
