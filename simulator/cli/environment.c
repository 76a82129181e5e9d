// SPDX-License-Identifier: MIT
/* Finds softhca's files, and builds the environment of `run` and `env` around the user's own. */
#include "simulator/cli/environment.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/bus/bus.h"
#include "simulator/cli/cli.h"

#define PRELOAD_NAME "libsofthca-preload.so"
#define PLUGIN_PREFIX "libsofthca_"

/* The dynamic linker and libibverbs split their lists at the first three, and expand the last. */
#define UNCARRIABLE " :;$"

/*
 * If softhca itself is built with GCC's AddressSanitizer, programs without it need the runtime in
 * front of libc. Their leaks are not ours; a test turns the search back on.
 */
#ifdef ASAN_RUNTIME
#include <sanitizer/asan_interface.h>
#define OUR_ASAN_OPTIONS "verify_asan_link_order=0:detect_leaks=0"

__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
#else
#define ASAN_RUNTIME ""
#define OUR_ASAN_OPTIONS "verify_asan_link_order=0"
#endif

static bool resolve(const char *directory, const char *relative, char resolved[static PATH_MAX])
{
	char *path = format_text("%s/%s", directory, relative);
	const bool found = realpath(path, resolved);

	free(path);
	return found;
}

static int check_carriable(const char *path)
{
	const char *bad = strpbrk(path, UNCARRIABLE);

	if (!bad)
		return 0;
	complain("LD_PRELOAD and RDMAV_DRIVERS cannot carry the '%c' in \"%s\"; move softhca to a "
		 "path without spaces, ':', ';' and '$'",
		 *bad, path);
	return -EINVAL;
}

int installation_find(struct installation *installation)
{
	/* From the command's directory: in a build tree, and installed. */
	static const char *const places[] = { "../lib/softhca", LIBDIR_FROM_BINDIR "/softhca" };
	char command[PATH_MAX], preload[PATH_MAX];
	const char *directory;

	if (!realpath("/proc/self/exe", command)) {
		complain("cannot read /proc/self/exe: %s; mount /proc", strerror(errno));
		return -ENOENT;
	}
	directory = dirname(command);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		const char *libraries = installation->libraries;
		char *pattern;
		glob_t found;

		if (!resolve(directory, places[i], installation->libraries) ||
		    !resolve(libraries, PRELOAD_NAME, preload))
			continue;
		pattern = format_text("%s/" PLUGIN_PREFIX "*", libraries);
		if (!glob(pattern, 0, NULL, &found) ||
		    !resolve(libraries, "../libibverbs", installation->plugins))
			memcpy(installation->plugins, libraries, PATH_MAX);
		globfree(&found);
		free(pattern);
		return check_carriable(libraries) ?: check_carriable(installation->plugins);
	}
	complain("cannot find " PRELOAD_NAME " in %s/%s or %s/%s; build or install all of softhca",
		 directory, places[0], directory, places[1]);
	return -ENOENT;
}

void set_variable(const char *name, const char *value)
{
	if (value)
		setenv(name, value, true);
	else
		unsetenv(name);
}

/* Joins two texts, of which it frees the first. */
static char *append(char *list, const char *separator, const char *item)
{
	char *longer = format_text("%s%s%s", list, *list && *item ? separator : "", item);

	free(list);
	return longer;
}

/* The variable's list, less the files that an enclosing run put there. */
static char *users_entries(const char *variable, const char *separators, const char *our_prefix)
{
	char *copy = format_text("%s", getenv(variable) ?: ""), *rest = copy;
	char *list = format_text("%s", "");
	const char *entry;

	while ((entry = strsep(&rest, separators))) {
		const char *slash = strrchr(entry, '/');

		if (strncmp(slash ? slash + 1 : entry, our_prefix, strlen(our_prefix)) != 0)
			list = append(list, ":", entry);
	}
	free(copy);
	return list;
}

/* Ours comes last, because a sanitizer's runtime that the user preloads must stay first. */
static void export_preload(const struct installation *installation, variable_sink sink)
{
	char *preload = format_text("%s/" PRELOAD_NAME, installation->libraries);
	char *users = users_entries("LD_PRELOAD", " :", PRELOAD_NAME);
	char *list = format_text("%s", "");

	if (!strstr(users, ASAN_RUNTIME))
		list = append(list, ":", ASAN_RUNTIME);
	list = append(append(list, ":", users), ":", preload);
	sink("LD_PRELOAD", list);
	free(list);
	free(users);
	free(preload);
}

/* All of them, since a child may choose another host with other adapters. */
static char *append_plugins(char *list, const struct installation *installation)
{
	for (unsigned int id = 0; id < HCA_MODELS; id++) {
		const struct hca_model *model = hca_model(id);
		char *plugin;

		if (!model || !hca_has_own_provider(model))
			continue;
		plugin = format_text("%s/" PLUGIN_PREFIX "%s", installation->plugins,
				     model->identity.provider);
		if (!strstr(list, plugin))
			list = append(list, ":", plugin);
		free(plugin);
	}
	return list;
}

static void export_drivers(const struct settings *settings, const struct installation *installation,
			   variable_sink sink)
{
	char *list = users_entries("RDMAV_DRIVERS", ":;", PLUGIN_PREFIX);

	if (settings->provider == PROVIDER_OWN)
		list = append_plugins(list, installation);
	sink("RDMAV_DRIVERS", *list ? list : NULL);
	free(list);
}

/* Ours go first, so that the user's own prevail. */
static void export_options(const char *variable, const char *separator, const char *ours,
			   variable_sink sink)
{
	const char *users = getenv(variable) ?: "";
	char *options =
		append(format_text("%s", strstr(users, ours) ? "" : ours), separator, users);

	sink(variable, options);
	free(options);
}

static void export_tool_options(const struct installation *installation, variable_sink sink)
{
	/*
	 * The trap bus reads registers at a fault, and they are stale by default. A thread that
	 * spins on a CQ would starve the service thread under the default scheduler.
	 */
	char *valgrind = format_text("--px-default=allregs-at-mem-access --fair-sched=try "
				     "--suppressions=%s/valgrind.supp",
				     installation->libraries);

	export_options("ASAN_OPTIONS", ":", OUR_ASAN_OPTIONS, sink);
	export_options("VALGRIND_OPTS", " ", valgrind, sink);
	free(valgrind);
}

int environment_export(const struct settings *settings, variable_sink sink)
{
	struct installation installation;

	if (settings->bus == BUS_TRAP && !TRAP_BUS_SUPPORTED) {
		complain(TRAP_BUS_REFUSAL);
		return -EOPNOTSUPP;
	}
	if (installation_find(&installation))
		return -ENOENT;
	export_preload(&installation, sink);
	export_drivers(settings, &installation, sink);
	export_tool_options(&installation, sink);
	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		sink(setting_table[id].variable, settings->text[id]);
	sink(INHERITED_HCA_VARIABLE,
	     settings->models_required ? NULL : settings->text[SETTING_HCA]);
	return 0;
}
