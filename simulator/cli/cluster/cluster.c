// SPDX-License-Identifier: MIT
/* `softhca cluster`: a run whose hosts all exist from the start, have names, and answer to ssh. */
#include "simulator/cli/cluster/cluster.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/supervision/supervise.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/scratch.h"

#define HOSTS_VARIABLE "SOFTHCA_HOSTS"

enum {
	OPEN_DIRECTORIES = 16 /* that nftw() may keep */
};

static struct cluster_files files;

void cluster_set_defaults(struct settings *settings)
{
	if (settings->origin[SETTING_FABRIC] != FROM_OPTION)
		settings_set(settings, SETTING_PRIVATE, "1", FROM_OPTION);
	if (settings->origin[SETTING_PORTS] != FROM_OPTION)
		settings_set(settings, SETTING_PORTS, "1", FROM_DEFAULT);
}

static int cannot_make(const char *path)
{
	complain("cannot make %s: %s", path, strerror(errno));
	return -EIO;
}

static int write_host_file(unsigned int hosts)
{
	FILE *file = fopen(files.host_file, "we");

	if (!file)
		return cannot_make(files.host_file);
	for (unsigned int number = 1; number <= hosts; number++)
		fprintf(file, "%s\n", host_name(number).text);
	return ferror(file) | fclose(file) ? cannot_make(files.host_file) : 0;
}

/* A link, since /dev/shm may be mounted noexec. */
static int make_ssh(void)
{
	char self[PATH_MAX];

	if (mkdir(files.commands, 0700) || !realpath("/proc/self/exe", self) ||
	    symlink(self, files.ssh))
		return cannot_make(files.ssh);
	return 0;
}

/* They are in the fabric's directory, so that a later run sweeps them up if all else fails. */
static int make_files(unsigned int hosts)
{
	files.directory = format_text("%s/cluster-XXXXXX", fabric_directory());
	if (!mkdtemp(files.directory))
		return cannot_make(files.directory);
	files.host_file = format_text("%s/hosts", files.directory);
	files.commands = format_text("%s/bin", files.directory);
	files.ssh = format_text("%s/" SSH_NAME, files.commands);
	files.scratch_list = format_text("%s/scratch", files.directory);
	if (mknod(files.scratch_list, S_IFREG | 0600, 0))
		return cannot_make(files.scratch_list);
	return write_host_file(hosts) ?: make_ssh();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	remove(path);
	return 0;
}

/* Others may keep the fabric and its directory alive. */
static void tidy_up(bool was_cut_short)
{
	if (was_cut_short)
		scratch_remove_all(files.scratch_list);
	nftw(files.directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void cluster_update_host_name(void)
{
	const unsigned int host = cluster_own_host();

	if (host && getenv("HOSTNAME"))
		setenv("HOSTNAME", host_name(host).text, true);
}

static void export_cluster(const struct invocation *invocation)
{
	char *path = format_text("%s:%s", files.commands, getenv("PATH") ?: "/bin:/usr/bin");
	char *hosts = format_text("%u", invocation->hosts);

	setenv("PATH", path, true);
	setenv(HOSTS_VARIABLE, hosts, true);
	setenv(CLUSTER_VARIABLE, invocation->settings.fabric, true);
	setenv(SCRATCH_LIST_VARIABLE, files.scratch_list, true);
	cluster_update_host_name();
	launchers_export(&files);
	free(hosts);
	free(path);
}

static int run_in_cluster(const struct invocation *invocation)
{
	for (unsigned int number = 1; number <= invocation->hosts; number++) {
		if (settings_add_host(&invocation->settings, number))
			return W_EXITCODE(EXIT_CANNOT_START, 0);
	}
	if (make_files(invocation->hosts))
		return W_EXITCODE(EXIT_CANNOT_START, 0);
	export_cluster(invocation);
	return run_kept_child(invocation->operands, tidy_up);
}

static int read_host_count(struct invocation *invocation)
{
	const char *text = invocation->hosts_text ?: getenv(HOSTS_VARIABLE);

	if (!text || (!*text && !invocation->hosts_text)) {
		complain("cluster needs a number of hosts, as in: softhca cluster -n 3 -- mpiexec "
			 "./program");
		return -EINVAL;
	}
	invocation->hosts = host_number(text);
	if (!invocation->hosts)
		complain("%s: \"%.80s\" is not a number of hosts; use 1 to %d",
			 invocation->hosts_text ? "-n" : HOSTS_VARIABLE, text, FABRIC_MAX_HOSTS);
	else if (invocation->settings.host > invocation->hosts)
		complain("a cluster of %u has no host %u to run the command on; lower --host, or "
			 "raise -n",
			 invocation->hosts, invocation->settings.host);
	else
		return 0;
	return -EINVAL;
}

int command_cluster(struct invocation *invocation)
{
	return read_host_count(invocation) ? EXIT_USAGE : run_on_host(invocation, run_in_cluster);
}
