// SPDX-License-Identifier: MIT
// Fuzzes the settings of a run. Each line of the input is "option=value", or "VARIABLE=value".
#include "fuzz/fuzz.h"
#include "simulator/hca/hca.h"
#include "simulator/kernel/settings.h"

static bool check_refusal(const struct settings *settings, int error)
{
	size_t length = strnlen(settings->error, sizeof(settings->error));

	CHECK(length < sizeof(settings->error));
	CHECK(!error == !length);
	return error;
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

/* Returns true if the line is refused. */
static bool apply(struct settings *settings, char *line)
{
	const char *name = strsep(&line, "="), *value = line ? line : "1";

	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		if (!strcmp(name, setting_table[id].variable))
			setenv(name, value, true);
		if (!strcmp(name, setting_table[id].option))
			return check_refusal(settings,
					     settings_set(settings, id, value, FROM_OPTION));
	}
	return false;
}

void fuzz_setup(char *const *argv)
{
	(void)argv;
	diag_configure(&(struct diag_options){ .quiet = true });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	struct settings settings;
	bool refused = false;

	for (enum setting_id id = 0; id < SETTING_COUNT; id++)
		unsetenv(setting_table[id].variable);
	settings_init(&settings);
	while (rest && !refused)
		refused = apply(&settings, strsep(&rest, "\n"));
	if (!refused && !check_refusal(&settings, settings_read_environment(&settings)) &&
	    !check_refusal(&settings, settings_finish(&settings)))
		check_accepted(&settings);
	free(text);
	return 0;
}
