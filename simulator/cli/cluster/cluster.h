// SPDX-License-Identifier: MIT
/* What the parts of `softhca cluster` and `softhca ssh` share. */
#pragma once

#include "simulator/kernel/settings.h"

/* Called by this name, the command is `softhca ssh`. */
#define SSH_NAME "ssh"

/* After the options and before the variables: a private fabric, and one port. */
void cluster_set_defaults(struct settings *settings);

/* Docker and some profiles export HOSTNAME, and bash then shows that instead of asking. */
void cluster_update_host_name(void);

/* Returns the exit status, unless it becomes the command. argv[0] is not looked at. */
int ssh_main(int argc, char **argv);
void print_ssh_help(void);

/* Absolute paths. */
struct cluster_files {
	char *directory; /* all in it goes with the cluster */
	char *host_file;
	char *scratch_list;
	char *commands; /* the directory for PATH */
	char *ssh;
};

/* Names the host file, and sets the variables of MPI, UCX and libfabric that the user has not. */
void launchers_export(const struct cluster_files *files);
