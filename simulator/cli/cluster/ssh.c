// SPDX-License-Identifier: MIT
/* `softhca ssh`: takes ssh's command line, and becomes a shell on a host of the fabric. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/cluster/cluster.h"
#include "simulator/cli/environment.h"
#include "simulator/kernel/identity/identity.h"

/* OpenSSH's options, for getopt(). The first are about a connection, of which there is none. */
#define IGNORED_OPTIONS "46AaB:b:Cc:E:e:F:gI:i:Kkl:Mm:o:P:p:qS:TtvXxYy"
#define REFUSED_OPTIONS "D:GJ:L:NO:Q:R:sW:w:"
#define ALL_OPTIONS "+:fnV" IGNORED_OPTIONS REFUSED_OPTIONS

enum {
	EXIT_SSH_FAILED = 255
};

struct request {
	const char *host;
	bool without_input, in_background, wants_version;
	char **words; /* of the command; ends with NULL */
};

void print_ssh_help(void)
{
	puts("\nHOST is a name such as host2, or its address. Without a COMMAND the shell reads "
	     "its "
	     "input.\n"
	     "Of ssh's options, -n and -f work, those that forward or control a connection are "
	     "refused,\n"
	     "and the others are ignored. In a cluster, `ssh` is this command.");
}

static int read_options(struct request *request, int argc, char **argv)
{
	opterr = 0;
	for (int letter; (letter = getopt(argc, argv, ALL_OPTIONS)) != -1;) {
		if (letter == ':' || letter == '?') {
			complain("ssh: -%c %s; see softhca ssh --help", optopt,
				 letter == ':' ? "needs a value" : "is not an option");
			return -EINVAL;
		}
		if (strchr(REFUSED_OPTIONS, letter)) {
			complain("ssh: -%c is not supported, as there is no connection; the hosts "
				 "share this machine's files and TCP ports",
				 letter);
			return -EOPNOTSUPP;
		}
		request->in_background |= letter == 'f';
		request->without_input |= letter == 'f' || letter == 'n';
		request->wants_version |= letter == 'V';
	}
	return 0;
}

/* As in OpenSSH, options may also follow the host, unless "--" came before it. */
static int read_request(struct request *request, int argc, char **argv)
{
	if (read_options(request, argc, argv))
		return -EINVAL;
	if (optind < argc) {
		const bool options_have_ended = !strcmp(argv[optind - 1], "--");
		const char *after_user = strrchr(argv[optind], '@');

		request->host = after_user ? after_user + 1 : argv[optind];
		argc -= optind;
		argv += optind;
		optind = options_have_ended; /* 0 makes getopt() start afresh */
		if (!options_have_ended && read_options(request, argc, argv))
			return -EINVAL;
	}
	request->words = argv + optind;
	if (request->host || request->wants_version)
		return 0;
	complain("ssh needs a host, as in: softhca ssh host2 ibv_devinfo");
	return -EINVAL;
}

static const struct fabric_host *find_host(const char *name)
{
	struct in6_addr ipv6;
	struct in_addr ipv4;

	if (inet_pton(AF_INET, name, &ipv4) == 1)
		return fabric_host(host_with_address(AF_INET, &ipv4));
	if (inet_pton(AF_INET6, name, &ipv6) == 1)
		return fabric_host(host_with_address(AF_INET6, &ipv6));
	return fabric_host(host_named(name));
}

static int export_host(struct settings *settings, const struct fabric_host *host)
{
	char number[sizeof("65535")], models[MODEL_LIST_MAX];

	snprintf(number, sizeof(number), "%u", host->number);
	format_host_models(host, models);
	settings->host = host->number;
	settings->text[SETTING_HOST] = number;
	settings->text[SETTING_HCA] = models;
	settings->models_required = false;
	/* The wire is one host's, which knows it. */
	settings->text[SETTING_WIRE] = NULL;
	return environment_export(settings, set_variable);
}

/* Changes the environment to that of the host. */
static int move_to(const char *name)
{
	const struct fabric_host *host;
	struct settings settings;
	int error;

	settings_init(&settings);
	if (settings_read_environment(&settings) || settings_finish(&settings)) {
		complain("%s", settings.error);
		return -EINVAL;
	}
	error = fabric_join(settings.fabric, false);
	if (error == -ENOENT)
		complain("ssh: fabric %s is not running; use ssh inside `softhca cluster`",
			 settings.fabric);
	if (error)
		return error;
	host = find_host(name);
	if (!host)
		complain(
			"ssh: \"%.80s\" is not a host of fabric %s, and this ssh reaches no other; "
			"use a name such as host1, from those that `softhca status` lists",
			name, settings.fabric);
	error = host ? export_host(&settings, host) : -ENOENT;
	fabric_leave();
	return error;
}

/* The user's, if it understands what launchers send. */
static const char *choose_shell(void)
{
	static const char *const posix_shells[] = { "bash", "dash", "ksh", "zsh" };
	const char *shell = getenv("SHELL") ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(posix_shells); i++) {
		if (!strcmp(basename(shell), posix_shells[i]))
			return shell;
	}
	return "/bin/sh";
}

/* Like ssh, it leaves to the shell what the words mean. */
static char *join_words(char *const *words)
{
	char *line = format_text("%s", *words);

	while (*++words) {
		char *longer = format_text("%s %s", line, *words);

		free(line);
		line = longer;
	}
	return line;
}

static int cannot(const char *action, const char *object)
{
	complain("ssh: cannot %s %s: %s", action, object, strerror(errno));
	return EXIT_SSH_FAILED;
}

static int become_shell(char *const *words)
{
	const char *shell = choose_shell();
	char *line = *words ? join_words(words) : NULL;
	int status;

	if (line)
		execlp(shell, shell, "-c", "--", line, NULL);
	else
		execlp(shell, shell, NULL);
	status = cannot("run", shell);
	free(line);
	return status;
}

int ssh_main(int argc, char **argv)
{
	struct request request = { 0 };
	pid_t child;

	if (read_request(&request, argc, argv))
		return EXIT_SSH_FAILED;
	if (request.wants_version) {
		fputs("softhca " SOFTHCA_VERSION "\n", stderr);
		return EXIT_SUCCESS;
	}
	if (move_to(request.host))
		return EXIT_SSH_FAILED;
	cluster_update_host_name();
	if (request.without_input && !freopen("/dev/null", "r", stdin))
		return cannot("open", "/dev/null");
	child = request.in_background ? fork() : 0;
	if (child)
		return child < 0 ? cannot("start", "a process") : EXIT_SUCCESS;
	return become_shell(request.words);
}
