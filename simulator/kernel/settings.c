// SPDX-License-Identifier: MIT
/* Parses and cross-checks the settings of a run. */
#include "simulator/kernel/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/bus/bus.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/runtime/service.h"
#include "simulator/wire/interface.h"

static __attribute__((format(printf, 2, 3))) int refuse(struct settings *settings,
							const char *format, ...)
{
	const size_t used = strlen(settings->error);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(settings->error + used, sizeof(settings->error) - used, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

static void *field(struct settings *settings, const struct setting *setting)
{
	return (char *)settings + setting->offset;
}

static void append_name(char *text, size_t size, const char *separator, const char *name)
{
	const size_t used = strlen(text);

	snprintf(text + used, size - used, "%s%s", used ? separator : "", name);
}

void format_host_models(const struct fabric_host *host, char text[static MODEL_LIST_MAX])
{
	text[0] = '\0';
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		const struct hca_model *model = hca_model(host->adapters[i].spec.model);

		append_name(text, MODEL_LIST_MAX, ",", model ? model->name : "unknown");
	}
}

void format_known_models(char text[static MODEL_LIST_MAX])
{
	text[0] = '\0';
	for (unsigned int id = 0; id < HCA_MODELS; id++) {
		if (hca_model(id))
			append_name(text, MODEL_LIST_MAX, ", ", hca_model(id)->name);
	}
}

void format_rules(uint64_t rules, const char *separator, char text[static RULE_LIST_MAX])
{
	text[0] = '\0';
	for (enum diag_rule rule = 0; rule < RULE_COUNT; rule++) {
		if (rules >> rule & 1)
			append_name(text, RULE_LIST_MAX, separator, diag_rule_name(rule));
	}
}

static int parse_flag(struct settings *settings, const struct setting *setting, const char *text)
{
	if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
		return refuse(settings, "\"%.80s\" is not valid; use 0 or 1", text);
	*(bool *)field(settings, setting) = text[0] == '1';
	return 0;
}

/* The argument lists the words, as in "kick|trap", in the order of their enum. */
static int parse_choice(struct settings *settings, const struct setting *setting, const char *text)
{
	const char *word = setting->argument;

	for (unsigned int index = 0; *word; index++) {
		const size_t length = strcspn(word, "|");

		if (strlen(text) == length && !strncmp(word, text, length)) {
			*(unsigned int *)field(settings, setting) = index;
			return 0;
		}
		word += length + (word[length] == '|');
	}
	return refuse(settings, "\"%.80s\" is not valid; the choices are %s", text,
		      setting->argument);
}

static int parse_dma(struct settings *settings, const struct setting *setting, const char *text)
{
	if (!strcmp(text, "auto"))
		text = settings->text[SETTING_DMA] = "share";
	return parse_choice(settings, setting, text);
}

static int parse_check(struct settings *settings, const struct setting *setting, const char *text)
{
	struct setting words = *setting;

	words.argument = "0|1|strict";
	return parse_choice(settings, &words, text);
}

static int parse_host(struct settings *settings, const struct setting *setting, const char *text)
{
	const unsigned int number = host_number(text);

	if (!number)
		return refuse(settings, "\"%.80s\" is not a host; use a number from 1 to %d", text,
			      FABRIC_MAX_HOSTS);
	*(unsigned int *)field(settings, setting) = number;
	return 0;
}

static int parse_ports(struct settings *settings, const struct setting *setting, const char *text)
{
	if (parse_choice(settings, setting, text))
		return -EINVAL;
	settings->ports++; /* the first choice is 1 */
	return 0;
}

static int parse_fabric(struct settings *settings, const struct setting *setting, const char *text)
{
	if (!fabric_name_is_valid(text))
		return refuse(settings,
			      "\"%.80s\" is not a fabric name; use 1 to %d letters, digits, '.', "
			      "'_' and '-'",
			      text, FABRIC_NAME_MAX);
	memcpy(field(settings, setting), text, strlen(text) + 1);
	return 0;
}

static int parse_wire(struct settings *settings, const struct setting *setting, const char *text)
{
	if (!*text || strlen(text) >= IF_NAMESIZE)
		return refuse(settings, "\"%.80s\" is not an interface's name; see `ip address`",
			      text);
	memcpy(field(settings, setting), text, strlen(text) + 1);
	return 0;
}

static int parse_models(struct settings *settings, const struct setting *setting, const char *text)
{
	struct model_list list = { 0 };

	do {
		const size_t length = strcspn(text, ",");
		char name[MODEL_LIST_MAX], known[MODEL_LIST_MAX];
		const struct hca_model *model;

		snprintf(name, sizeof(name), "%.*s", (int)length, text);
		model = hca_model_by_name(name);
		if (!model) {
			format_known_models(known);
			return refuse(settings, "\"%s\" is not a model; the models are %s", name,
				      known);
		}
		if (list.count == HOST_MAX_ADAPTERS)
			return refuse(settings, "a host has at most %d adapters",
				      HOST_MAX_ADAPTERS);
		list.ids[list.count++] = model->spec.model;
		text += length;
	} while (*text++);
	*(struct model_list *)field(settings, setting) = list;
	return 0;
}

/* The option may be repeated, and children get all its rules in one list. */
static int parse_rules(struct settings *settings, const struct setting *setting, const char *text)
{
	uint64_t *rules = field(settings, setting);

	do {
		const size_t length = strcspn(text, ",");
		char name[64], known[RULE_LIST_MAX];

		snprintf(name, sizeof(name), "%.*s", (int)length, text);
		if (diag_rule_by_name(name) == RULE_COUNT) {
			format_rules(UINT64_MAX, ", ", known);
			return refuse(settings, "\"%s\" is not a rule; the rules are %s", name,
				      known);
		}
		*rules |= UINT64_C(1) << diag_rule_by_name(name);
		text += length;
	} while (*text++);
	format_rules(*rules, ",", settings->ignored_names);
	settings->text[setting - setting_table] = settings->ignored_names;
	return 0;
}

/* Since programs change directory. */
static int make_absolute(struct settings *settings, const char *text, char path[static PATH_MAX])
{
	const bool relative = text[0] != '/';
	size_t used;

	path[0] = '\0';
	if (!*text)
		return refuse(settings, "the file has no name; give one");
	if (relative && !getcwd(path, PATH_MAX))
		return refuse(settings,
			      "cannot find the working directory: %s; give an absolute path",
			      strerror(errno));
	used = strlen(path);
	if (used + strlen(text) + 1 >= PATH_MAX)
		return refuse(settings, "the path \"%.80s...\" is too long", text);
	snprintf(path + used, PATH_MAX - used, "%s%s", relative ? "/" : "", text);
	return 0;
}

/* The field has PATH_MAX bytes. */
static int parse_path(struct settings *settings, const struct setting *setting, const char *text)
{
	settings->text[setting - setting_table] = field(settings, setting);
	return make_absolute(settings, text, field(settings, setting));
}

static int add_suppressions(struct settings *settings, const char *name)
{
	char path[PATH_MAX];

	if (make_absolute(settings, name, path))
		return -EINVAL;
	if (!suppression_list_add(settings->suppressions, path))
		return refuse(settings, "the paths are too long together; join the files");
	return 0;
}

/* Each option names one file, and the variable a list of them. */
static int parse_suppressions(struct settings *settings, const struct setting *setting,
			      const char *text)
{
	char name[PATH_MAX];

	settings->text[setting - setting_table] = settings->suppressions;
	if (settings->origin[setting - setting_table] == FROM_OPTION)
		return add_suppressions(settings, text);
	while (*text) {
		if (!suppression_list_take(&text, name))
			return refuse(settings, "the path \"%.80s...\" is too long", name);
		if (*name && add_suppressions(settings, name))
			return -EINVAL;
	}
	return 0;
}

static int parse_bytes(struct settings *settings, const struct setting *setting, const char *text)
{
	if (!fault_read_bytes(text, field(settings, setting)))
		return refuse(
			settings,
			"\"%.80s\" is not valid; use a number of bytes, which may end in K, M "
			"or G",
			text);
	return 0;
}

/* The option may be repeated, and children get all its faults in one list. */
static int parse_faults(struct settings *settings, const struct setting *setting, const char *text)
{
	char error[FAULT_ERROR_MAX];
	struct fault_spec spec;
	int result = fault_parse_next(&text, &spec, error);

	if (result == -ENOENT)
		result = fault_parse("", &spec, error);
	for (; !result; result = fault_parse_next(&text, &spec, error)) {
		if (strlen(settings->faults) + strlen(spec.text) + 1 >= FAULT_LIST_MAX)
			return refuse(settings, "the faults are too long, at over %d characters",
				      FAULT_LIST_MAX - 1);
		append_name(settings->faults, FAULT_LIST_MAX, " ", spec.text);
	}
	settings->text[setting - setting_table] = settings->faults;
	return result == -ENOENT ? 0 : refuse(settings, "%s", error);
}

static int parse_seed(struct settings *settings, const struct setting *setting, const char *text)
{
	char *end;

	errno = 0;
	*(uint64_t *)field(settings, setting) = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)text[0]) || *end || errno)
		return refuse(settings, "\"%.80s\" is not a seed; use a number from 0 to 2^64 - 1",
			      text);
	return 0;
}

#define FIELD(name) .offset = offsetof(struct settings, name)

const struct setting setting_table[SETTING_COUNT] = {
	[SETTING_HCA] = { "hca", "SOFTHCA_HCA", "MODEL[,MODEL...]",
			  "the host's adapters (default: those it has, else mlx4)", parse_models,
			  FIELD(models) },
	[SETTING_PORTS] = { "ports", "SOFTHCA_PORTS", "1|2",
			    "the ports of each adapter (default: as its model has)", parse_ports,
			    FIELD(ports) },
	[SETTING_PROVIDER] = { "provider", "SOFTHCA_PROVIDER", "own|stock",
			       "softhca's providers (default) or the distribution's", parse_choice,
			       FIELD(provider) },
	[SETTING_BUS] = { "bus", "SOFTHCA_BUS", "kick|trap",
			  "deliver doorbells by a call (default) or by a fault", parse_choice,
			  FIELD(bus) },
	[SETTING_DMA] = { "dma", "SOFTHCA_DMA", "copy|share",
			  "copy the bytes (default) or share registered pages", parse_dma,
			  FIELD(dma) },
	[SETTING_HOST] = { "host", "SOFTHCA_HOST", "N", "the simulated host to run on (default: 1)",
			   parse_host, FIELD(host) },
	[SETTING_FABRIC] = { "fabric", "SOFTHCA_FABRIC", "NAME",
			     "the fabric to join (default: one for each user)", parse_fabric,
			     FIELD(fabric) },
	[SETTING_PRIVATE] = { "private", "SOFTHCA_PRIVATE", NULL,
			      "a new fabric for this command and its children", parse_flag,
			      FIELD(private_fabric) },
	[SETTING_WIRE] = { "wire", "SOFTHCA_WIRE", "INTERFACE",
			   "reach other machines through it, by RoCEv2 or iWARP", parse_wire,
			   FIELD(wire) },
	[SETTING_CHECK] = { "check", "SOFTHCA_CHECK", NULL,
			    "check all, and exit with 3 after an error; strict loses races",
			    parse_check, FIELD(check), .optional = "strict" },
	[SETTING_QUIET] = { "quiet", "SOFTHCA_QUIET", NULL, "print no findings", parse_flag,
			    FIELD(quiet) },
	[SETTING_IGNORE] = { "ignore", "SOFTHCA_IGNORE", "RULE[,RULE...]", "switch these rules off",
			     parse_rules, FIELD(ignored) },
	[SETTING_SUPPRESSIONS] = { "suppressions", "SOFTHCA_SUPPRESSIONS", "FILE",
				   "silence rules for some functions, libraries or programs",
				   parse_suppressions, FIELD(suppressions) },
	[SETTING_NO_DEFAULT_SUPPRESSIONS] = { "no-default-suppressions",
					      "SOFTHCA_NO_DEFAULT_SUPPRESSIONS", NULL,
					      "leave out those that come with softhca", parse_flag,
					      FIELD(no_default_suppressions) },
	[SETTING_REQUIRE_TRAFFIC] = { "require-traffic", "SOFTHCA_REQUIRE_TRAFFIC", NULL,
				      "exit with 4 if the command sent less (default: 1 byte)",
				      parse_bytes, FIELD(required_traffic), .optional = "BYTES" },
	[SETTING_REPORT] = { "report", "SOFTHCA_REPORT", "FILE",
			     "write findings there too, as JSON Lines", parse_path, FIELD(report) },
	[SETTING_PCAP] = { "pcap", "SOFTHCA_PCAP", "FILE", "capture the packets, for Wireshark",
			   parse_path, FIELD(pcap) },
	[SETTING_FAULT] = { "fault", "SOFTHCA_FAULT", "KIND[:KEY=VALUE,...]",
			    "inject a fault; `softhca fault --help` lists the kinds", parse_faults,
			    FIELD(faults) },
	[SETTING_SEED] = { "seed", "SOFTHCA_SEED", "N",
			   "repeat the decisions of faults and of strict", parse_seed,
			   FIELD(seed) },
	[SETTING_TRACE] = { "trace", "SOFTHCA_TRACE", "FILE", "write a timeline for Perfetto there",
			    parse_path, FIELD(trace) },
};

void settings_init(struct settings *settings)
{
	*settings = (struct settings){
		.models = { .count = 1, .ids = { HCA_MLX4 } },
		.host = 1,
		.fabric = "default",
	};
}

int settings_set(struct settings *settings, enum setting_id id, const char *text,
		 enum setting_origin origin)
{
	const struct setting *setting = &setting_table[id];
	int error;

	/* The parser's reason, if it has one, goes after this. */
	if (origin == FROM_OPTION)
		snprintf(settings->error, sizeof(settings->error), "--%s: ", setting->option);
	else
		snprintf(settings->error, sizeof(settings->error), "%s: ", setting->variable);
	settings->text[id] = text; /* unless the parser has a better spelling */
	settings->origin[id] = origin;
	error = setting->parse(settings, setting, text);
	if (error)
		return error;
	settings->error[0] = '\0';
	if (id == SETTING_HCA)
		settings->models_required = true;
	return 0;
}

static bool variable_is(const char *name, const char *value)
{
	const char *text = getenv(name);

	return text && !strcmp(text, value);
}

int settings_read_environment(struct settings *settings)
{
	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		const char *text = getenv(setting_table[id].variable);

		if (settings->origin[id] == FROM_OPTION || !text || !*text)
			continue;
		if (settings_set(settings, id, text, FROM_VARIABLE))
			return -EINVAL;
		if (id == SETTING_HCA && variable_is(INHERITED_HCA_VARIABLE, text))
			settings->models_required = false;
	}
	return 0;
}

static bool lists_model_without_own_provider(const char *list)
{
	for (size_t length; *list; list += length + (list[length] == ',')) {
		length = strcspn(list, ",");
		for (unsigned int id = 0; id < HCA_MODELS; id++) {
			const struct hca_model *model = hca_model(id);

			if (!hca_has_own_provider(model) && strlen(model->name) == length &&
			    !strncmp(model->name, list, length))
				return true;
		}
	}
	return false;
}

bool environment_selects_trap_bus(void)
{
	return variable_is(setting_table[SETTING_BUS].variable, "trap") ||
	       variable_is(setting_table[SETTING_PROVIDER].variable, "stock") ||
	       lists_model_without_own_provider(getenv(setting_table[SETTING_HCA].variable) ?: "");
}

static int settle_bus(struct settings *settings)
{
	if (settings->provider != PROVIDER_STOCK || settings->bus == BUS_TRAP)
		return 0;
	if (settings->origin[SETTING_BUS] >= settings->origin[SETTING_PROVIDER])
		return refuse(settings, "stock providers do not kick; use --bus trap, or "
					"--provider own");
	settings->bus = BUS_TRAP;
	settings->text[SETTING_BUS] = NULL;
	return 0;
}

/* Children get the private fabric's name, not the flag, or each would make another. */
static int settle_fabric(struct settings *settings)
{
	settings->text[SETTING_PRIVATE] = NULL;
	if (!settings->private_fabric ||
	    settings->origin[SETTING_FABRIC] > settings->origin[SETTING_PRIVATE])
		return 0;
	if (settings->origin[SETTING_FABRIC] == FROM_OPTION)
		return refuse(settings, "--private and --fabric exclude each other; give one");
	snprintf(settings->fabric, sizeof(settings->fabric), "private-%d-%" PRIx64, getpid(),
		 clock_now());
	settings->text[SETTING_FABRIC] = settings->fabric;
	return 0;
}

/* All processes of a strict run get the same one, so that a single number repeats it. */
static void settle_seed(struct settings *settings)
{
	if (settings->check != CHECKS_STRICT || settings->text[SETTING_SEED])
		return;
	settings->seed = faults_pick_seed();
	snprintf(settings->chosen_seed, sizeof(settings->chosen_seed), "%" PRIu64, settings->seed);
	settings->text[SETTING_SEED] = settings->chosen_seed;
}

static int check_provider(struct settings *settings, unsigned int id)
{
	const struct hca_model *model = hca_model(id);

	if (!model)
		return refuse(settings, "host %u has an adapter that this softhca does not know",
			      settings->host);
	if (settings->provider == PROVIDER_STOCK && !model->identity.has_stock_provider)
		return refuse(settings, "rdma-core has no provider for %s; use --provider own",
			      model->name);
	if (!hca_has_own_provider(model) && !TRAP_BUS_SUPPORTED)
		return refuse(settings,
			      "%s needs the trap bus, which decodes only x86-64 and AArch64 "
			      "stores; choose another --hca",
			      model->name);
	return 0;
}

int settings_finish(struct settings *settings)
{
	settings->error[0] = '\0';
	if (settings->wire[0] && settings->origin[SETTING_HCA] == FROM_DEFAULT)
		settings->models.ids[0] = HCA_MLX4_ROCE;
	for (unsigned int i = 0; settings->models_required && i < settings->models.count; i++) {
		if (check_provider(settings, settings->models.ids[i]))
			return -EINVAL;
	}
	settle_seed(settings);
	return settle_bus(settings) ?: settle_fabric(settings);
}

int settings_check_host(struct settings *settings, const struct fabric_host *host)
{
	char models[MODEL_LIST_MAX];

	settings->error[0] = '\0';
	format_host_models(host, models);
	if (settings->models_required && strcmp(models, settings->text[SETTING_HCA]) != 0)
		return refuse(settings,
			      "host %u of fabric %s already has %s, not %s; leave out --hca, or "
			      "choose another --host or --fabric",
			      host->number, settings->fabric, models, settings->text[SETTING_HCA]);
	if (settings->wire[0] && strcmp(settings->wire, host->wire.name) != 0)
		return refuse(settings,
			      "host %u of fabric %s was started %s%s; choose another --host or "
			      "--fabric",
			      host->number, settings->fabric,
			      host->wire.name[0] ? "with --wire " : "without --wire",
			      host->wire.name);
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		const struct fabric_adapter *adapter = &host->adapters[i];

		if (check_provider(settings, adapter->spec.model))
			return -EINVAL;
		/* The variable may be inherited, so it only equips new hosts. */
		if (settings->origin[SETTING_PORTS] == FROM_OPTION &&
		    adapter->spec.ports != settings->ports)
			return refuse(settings,
				      "host %u of fabric %s was started with --ports %u; leave out "
				      "--ports, or choose another --host or --fabric",
				      host->number, settings->fabric, adapter->spec.ports);
	}
	return 0;
}

static int add_host(const struct settings *settings, unsigned int number,
		    const struct wire_spec *wire, struct fabric_host **host)
{
	struct adapter_spec specs[HOST_MAX_ADAPTERS];

	for (unsigned int i = 0; i < settings->models.count; i++) {
		specs[i] = hca_model(settings->models.ids[i])->spec;
		specs[i].ports = settings->ports ?: specs[i].ports;
	}
	return fabric_add_host(number, specs, settings->models.count, wire, host);
}

int settings_add_host(const struct settings *settings, unsigned int number)
{
	struct fabric_host *host;

	return add_host(settings, number, NULL, &host);
}

struct fabric_host *settings_join(struct settings *settings)
{
	const bool wired = settings->wire[0];
	struct wire_spec wire;
	struct fabric_host *host;

	if ((wired && wire_describe(settings->wire, &wire)) || fabric_join(settings->fabric, true))
		return NULL;
	if (!add_host(settings, settings->host, wired ? &wire : NULL, &host)) {
		if (!settings_check_host(settings, host))
			return host;
		diag_report(RULE_SETUP, "%s", settings->error);
	}
	fabric_leave();
	return NULL;
}

int settings_join_faults(const struct settings *settings)
{
	return faults_join(settings->faults, settings->origin[SETTING_FAULT] != FROM_OPTION,
			   settings->host, settings->text[SETTING_SEED] ? &settings->seed : NULL);
}
