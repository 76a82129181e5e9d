// SPDX-License-Identifier: MIT
// Fuzzes the settings of a run, and the syntax of faults. Each line of the input is "option=value"
// or "VARIABLE=value". What is accepted must mean the same to a child that gets it in variables.
#include <math.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "simulator/faults/faults.h"
#include "simulator/hca/hca.h"
#include "simulator/kernel/settings.h"

enum {
	MAX_LINES = 32
};

static bool check_refusal(int error, const char *message, size_t size)
{
	const size_t length = strnlen(message, size);

	CHECK(length < size && !error == !length);
	return error;
}

#define IS_REFUSED(call, message) check_refusal(call, message, sizeof(message))

/* As `softhca fault` takes it: whole, where the option splits a list. */
static void parse_fault(const char *text)
{
	char error[FAULT_ERROR_MAX];
	struct fault_spec spec;

	if (IS_REFUSED(fault_parse(text, &spec, error), error))
		return;
	CHECK(spec.kind < FAULT_KINDS && !strcmp(spec.text, text));
	CHECK(spec.probability >= 0 && spec.probability <= 1 && isfinite(spec.gbps));
	CHECK(spec.kind != FAULT_RATE || spec.gbps > 0);
	CHECK(spec.host <= FABRIC_MAX_HOSTS && spec.peer <= FABRIC_MAX_HOSTS);
	CHECK(spec.port <= ADAPTER_PORTS && spec.error > 0);
	CHECK(spec.status > IBV_WC_SUCCESS && spec.status <= IBV_WC_GENERAL_ERR);
}

/* Returns true if the line is refused. */
static bool apply(struct settings *settings, char *line)
{
	const char *name = strsep(&line, "="), *value = line ?: "1";

	if (!strcmp(name, setting_table[SETTING_FAULT].option))
		parse_fault(value);
	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		if (!strcmp(name, setting_table[id].option))
			return IS_REFUSED(settings_set(settings, id, value, FROM_OPTION),
					  settings->error);
	return false;
}

/* Not through setenv(), which never frees a value. */
static bool settle(struct settings *settings, char **variables)
{
	char **const real = environ;
	bool refused;

	environ = variables;
	refused = IS_REFUSED(settings_read_environment(settings), settings->error) ||
		  IS_REFUSED(settings_finish(settings), settings->error);
	environ = real;
	return !refused;
}

static void check_accepted(const struct settings *settings)
{
	CHECK(settings->host >= 1 && settings->host <= FABRIC_MAX_HOSTS);
	CHECK(fabric_name_is_valid(settings->fabric) && !strchr(settings->fabric, '/'));
	CHECK(settings->provider == PROVIDER_OWN || settings->bus == BUS_TRAP);
	CHECK(settings->models.count >= 1 && settings->models.count <= HOST_MAX_ADAPTERS);
	for (unsigned int i = 0; i < settings->models.count; i++)
		CHECK(hca_model(settings->models.ids[i]));
}

static void check_inheritance(const struct settings *parent)
{
	char *variables[SETTING_COUNT + 1] = { 0 };
	struct settings child;
	size_t count = 0;

	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		if (parent->text[id])
			CHECK(asprintf(&variables[count++], "%s=%s", setting_table[id].variable,
				       parent->text[id]) > 0);
	settings_init(&child);
	CHECK(settle(&child, variables));
	CHECK(child.models.count == parent->models.count &&
	      !memcmp(child.models.ids, parent->models.ids, child.models.count));
	CHECK(child.provider == parent->provider && child.bus == parent->bus &&
	      child.dma == parent->dma);
	CHECK(child.host == parent->host && !strcmp(child.fabric, parent->fabric) &&
	      !strcmp(child.wire, parent->wire));
	CHECK(child.check == parent->check && child.quiet == parent->quiet &&
	      child.ignored == parent->ignored);
	CHECK(child.ports == parent->ports);
	CHECK(child.seed == parent->seed && !strcmp(child.faults, parent->faults));
	CHECK(!strcmp(child.report, parent->report) && !strcmp(child.pcap, parent->pcap) &&
	      !strcmp(child.trace, parent->trace));
	while (count)
		free(variables[--count]);
}

void fuzz_setup(char *const *argv)
{
	(void)argv;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	char *variables[MAX_LINES + 1] = { 0 };
	struct settings settings;
	bool refused = false;
	size_t count = 0;

	settings_init(&settings);
	for (int i = 0; i < MAX_LINES && rest && !refused; i++) {
		char *line = strsep(&rest, "\n");

		if (line[0] == 'S')
			variables[count++] = line;
		else
			refused = apply(&settings, line);
	}
	if (!refused && settle(&settings, variables)) {
		check_accepted(&settings);
		check_inheritance(&settings);
	}
	free(text);
	return 0;
}
