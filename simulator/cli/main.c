// SPDX-License-Identifier: MIT
/* The `softhca` command: its command line and help. */
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/cluster/cluster.h"
#include "simulator/cli/faults.h"
#include "simulator/hca/hca.h"

/* Options beyond the settings. Together they number the bits of command.options. */
enum {
	OPTION_JSON = SETTING_COUNT,
	OPTION_WATCH,
	OPTION_HOSTS,
	OPTION_HELP,
	OPTION_COUNT
};

#define BIT(option) (1U << (option))
#define ALL_SETTINGS (BIT(SETTING_COUNT) - 1)

/* What getopt_long() returns for option 0: above every character. */
enum {
	FIRST_OPTION_CODE = 256
};

struct command {
	const char *name;
	const char *operands; /* NULL if it takes none */
	const char *summary;
	unsigned int options;
	int (*run)(struct invocation *invocation); /* NULL for ssh, whose options are not ours */
};

static const struct command commands[] = {
	{ "run", "-- COMMAND [ARG...]", "run a command with simulated RDMA adapters", ALL_SETTINGS,
	  command_run },
	{ "cluster", "-n N -- COMMAND [ARG...]",
	  "run one on a private fabric of named hosts, ready for mpiexec",
	  ALL_SETTINGS | BIT(OPTION_HOSTS), command_cluster },
	{ "ssh", "HOST COMMAND...", "run a shell command on another host of the fabric", 0, NULL },
	{ "env", NULL, "print shell commands that give the same to a shell", ALL_SETTINGS,
	  command_env },
	{ "status", NULL, "show a fabric's hosts, processes, QPs and connections",
	  BIT(SETTING_FABRIC) | BIT(OPTION_JSON) | BIT(OPTION_WATCH), command_status },
	{ "fault", "KIND[:KEY=VALUE,...]...", "inject faults into a running fabric",
	  BIT(SETTING_HOST) | BIT(SETTING_FABRIC) | BIT(SETTING_SEED), command_fault },
	{ "doctor", NULL, "test what this machine allows, and say how to mend it", 0,
	  command_doctor },
};

void complain(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("softhca: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
}

char *format_text(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		complain("out of memory");
		exit(EXIT_CANNOT_START);
	}
	return text;
}

static const struct setting *option_of(unsigned int option)
{
	static const struct setting others[OPTION_COUNT] = {
		[OPTION_JSON] = { .option = "json", .help = "print JSON" },
		[OPTION_WATCH] = { .option = "watch",
				   .help = "show rates and queue depths every second" },
		[OPTION_HOSTS] = { .option = "hosts",
				   .argument = "N",
				   .help = "or -n N: make host1 to hostN" },
		[OPTION_HELP] = { .option = "help", .help = "show this help" },
	};

	return option < SETTING_COUNT ? &setting_table[option] : &others[option];
}

static bool takes_option(const struct command *command, unsigned int option)
{
	return (command->options | BIT(OPTION_HELP)) & BIT(option);
}

static void print_options(const struct command *command)
{
	char models[MODEL_LIST_MAX];

	for (unsigned int i = 0; i < OPTION_COUNT; i++) {
		const struct setting *option = option_of(i);
		char *usage;

		if (!takes_option(command, i))
			continue;
		usage = option->optional
				? format_text("--%s[=%s]", option->option, option->optional)
				: format_text("--%s %s", option->option, option->argument ?: "");
		printf("  %-28s %s\n", usage, option->help);
		free(usage);
	}
	if (!takes_option(command, SETTING_HCA))
		return;
	format_known_models(models);
	printf("\nModels: %s\n"
	       "Each option has a variable: --host 2 is SOFTHCA_HOST=2, --quiet is "
	       "SOFTHCA_QUIET=1.\n",
	       models);
}

static void print_command_help(const struct command *command)
{
	printf("Usage: softhca %s [OPTION...]%s%s\n  %s\n\nOptions:\n", command->name,
	       command->operands ? " " : "", command->operands ?: "", command->summary);
	print_options(command);
	if (command->run == command_fault)
		print_fault_help();
	if (!command->run)
		print_ssh_help();
}

static void print_help(void)
{
	puts("Usage: softhca COMMAND [OPTION...]\n"
	     "       softhca --help | --version\n\n"
	     "Commands:");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-8s %s\n", commands[i].name, commands[i].summary);
	puts("\nOptions of run, cluster and env:");
	print_options(&commands[0]);
	puts("\nExample: softhca run -- ibv_devinfo");
}

static int refuse_command(const char *word)
{
	if (word)
		fprintf(stderr, "softhca: \"%s\" is not a command; the choices are", word);
	else
		fputs("softhca: a command is missing; the choices are", stderr);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stderr, " %s,", commands[i].name);
	fputs(" --help, --version\n", stderr);
	return EXIT_USAGE;
}

/* Returns OPTION_COUNT, which no command takes, if getopt_long()'s code is of no option. */
static unsigned int option_with_code(int code)
{
	if (code >= FIRST_OPTION_CODE)
		return code - FIRST_OPTION_CODE;
	return code == 'h' ? OPTION_HELP : code == 'n' ? OPTION_HOSTS : OPTION_COUNT;
}

static void refuse_option(const struct command *command, const char *word)
{
	const char *separator = "";

	if (takes_option(command, option_with_code(optopt))) {
		const struct setting *option = option_of(option_with_code(optopt));

		if (option->argument)
			complain("--%s needs a value: %s", option->option, option->argument);
		else
			complain("--%s takes no value", option->option);
		return;
	}
	fprintf(stderr, "softhca: \"%s\" is not an option of %s; the choices are", word,
		command->name);
	for (unsigned int i = 0; i < OPTION_COUNT; i++) {
		if (takes_option(command, i)) {
			fprintf(stderr, "%s --%s", separator, option_of(i)->option);
			separator = ",";
		}
	}
	fputc('\n', stderr);
}

static void list_options(const struct command *command, struct option *options)
{
	for (unsigned int i = 0; i < OPTION_COUNT; i++) {
		if (takes_option(command, i))
			*options++ = (struct option){
				.name = option_of(i)->option,
				.has_arg = option_of(i)->argument   ? required_argument
					   : option_of(i)->optional ? optional_argument
								    : no_argument,
				.val = FIRST_OPTION_CODE + i,
			};
	}
	*options = (struct option){ 0 };
}

static int refuse_settings(const struct settings *settings)
{
	complain("%s", settings->error);
	return EXIT_USAGE;
}

static int check_operands(const struct command *command, char *const *operands)
{
	if (command->run == command_fault && !operands[0])
		complain("fault needs a fault, as in: softhca fault link-down; see softhca fault "
			 "--help");
	else if (command->operands && !operands[0])
		complain("%s needs a command, as in: softhca %s -- ibv_devinfo", command->name,
			 command->run == command_cluster ? "cluster -n 2" : command->name);
	else if (!command->operands && operands[0])
		complain("%s takes only options, not \"%s\"; see softhca %s --help", command->name,
			 operands[0], command->name);
	else
		return 0;
	return EXIT_USAGE;
}

static int invoke(const struct command *command, int argc, char **argv)
{
	struct invocation invocation = { 0 };
	struct settings *settings = &invocation.settings;
	const bool is_cluster = takes_option(command, OPTION_HOSTS);
	struct option options[OPTION_COUNT + 1];

	settings_init(settings);
	if (!command->run && !(argc == 2 && !strcmp(argv[1], "--help")))
		return ssh_main(argc, argv);
	list_options(command, options);
	opterr = 0;
	for (;;) {
		const char *word = argv[optind];
		const int code = getopt_long(argc, argv, is_cluster ? "+hn:" : "+h", options, NULL);
		const unsigned int option = option_with_code(code);

		if (code == -1)
			break;
		if (code == '?') {
			refuse_option(command, word);
			return EXIT_USAGE;
		}
		if (option == OPTION_HELP) {
			print_command_help(command);
			return EXIT_SUCCESS;
		}
		if (option == OPTION_JSON)
			invocation.json = true;
		else if (option == OPTION_WATCH)
			invocation.watch = true;
		else if (option == OPTION_HOSTS)
			invocation.hosts_text = optarg;
		else if (settings_set(settings, option, optarg ?: "1", FROM_OPTION))
			return refuse_settings(settings);
	}
	invocation.operands = argv + optind;
	if (is_cluster)
		cluster_set_defaults(settings);
	if (command->options && (settings_read_environment(settings) || settings_finish(settings)))
		return refuse_settings(settings);
	if (takes_option(command, SETTING_SUPPRESSIONS) &&
	    suppressions_load(settings->suppressions, settings->error))
		return refuse_settings(settings);
	return check_operands(command, invocation.operands) ?: command->run(&invocation);
}

static int dispatch(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : NULL;

	if (!word)
		return refuse_command(NULL);
	if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (!strcmp(word, "--version")) {
		puts("softhca " SOFTHCA_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(word, commands[i].name))
			return invoke(&commands[i], argc - 1, argv + 1);
	}
	return refuse_command(word);
}

int main(int argc, char **argv)
{
	int status;

	hca_offer_types();
	if (argc && !strcmp(basename(argv[0]), SSH_NAME))
		status = ssh_main(argc, argv);
	else
		status = dispatch(argc, argv);
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	complain("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
