// SPDX-License-Identifier: MIT
/*
 * The settings of a run. One table gives each its option, its variable, its help and its parser,
 * for the command and for the preloaded library alike. An option overrides its variable.
 */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <stddef.h>

#include "simulator/faults/faults.h"
#include "simulator/observe/report/suppressions.h"

enum setting_id {
	SETTING_HCA,
	SETTING_PORTS,
	SETTING_PROVIDER,
	SETTING_BUS,
	SETTING_DMA,
	SETTING_HOST,
	SETTING_FABRIC,
	SETTING_PRIVATE,
	SETTING_WIRE,
	SETTING_CHECK,
	SETTING_QUIET,
	SETTING_IGNORE,
	SETTING_SUPPRESSIONS,
	SETTING_NO_DEFAULT_SUPPRESSIONS,
	SETTING_REQUIRE_TRAFFIC,
	SETTING_REPORT,
	SETTING_PCAP,
	SETTING_FAULT,
	SETTING_SEED,
	SETTING_TRACE,
	SETTING_COUNT
};

enum provider_choice {
	PROVIDER_OWN,
	PROVIDER_STOCK
};
enum bus_choice {
	BUS_KICK,
	BUS_TRAP
};
enum dma_choice {
	DMA_COPY,
	DMA_SHARE
};
enum check_choice {
	CHECKS_OFF,
	CHECKS_ON,
	CHECKS_STRICT
};

/* In rising order of precedence. */
enum setting_origin {
	FROM_DEFAULT,
	FROM_VARIABLE,
	FROM_OPTION
};

/*
 * `softhca run` repeats SOFTHCA_HCA in this variable. While the two agree the value was inherited,
 * not asked for: it equips new hosts and conflicts with no existing one.
 */
#define INHERITED_HCA_VARIABLE "SOFTHCA_INHERITED_HCA"

enum {
	SETTINGS_MESSAGE_MAX = DIAG_MESSAGE_MAX,
	RULE_LIST_MAX = 760,
	MODEL_LIST_MAX = 80
};

struct model_list {
	unsigned int count;
	uint8_t ids[HOST_MAX_ADAPTERS]; /* enum hca_model_id */
};

struct settings {
	struct model_list models;
	bool models_required;  /* an existing host must have exactly these */
	unsigned int ports;    /* of each adapter, or 0 for its model's own number */
	unsigned int provider; /* enum provider_choice */
	unsigned int bus;      /* enum bus_choice */
	unsigned int dma;      /* enum dma_choice */
	unsigned int host;
	char fabric[FABRIC_NAME_MAX + 1];
	bool private_fabric;
	char wire[IF_NAMESIZE]; /* empty for none */
	unsigned int check;	/* enum check_choice */
	bool quiet;
	uint64_t ignored; /* a bit for each enum diag_rule */
	char ignored_names[RULE_LIST_MAX];
	char suppressions[SUPPRESSION_LIST_MAX]; /* absolute paths */
	bool no_default_suppressions;
	uint64_t required_traffic; /* in bytes */
	char report[PATH_MAX];	   /* absolute, or empty for none */
	char pcap[PATH_MAX];
	char faults[FAULT_LIST_MAX]; /* separated by spaces */
	uint64_t seed;
	char chosen_seed[21];
	char trace[PATH_MAX];

	/* What a child's variable must hold, or NULL. The text is not copied. */
	const char *text[SETTING_COUNT];
	enum setting_origin origin[SETTING_COUNT];
	char error[SETTINGS_MESSAGE_MAX]; /* why the last call failed */
};

struct setting {
	const char *option;
	const char *variable;
	const char *argument; /* as help shows it; NULL for a flag */
	const char *help;
	/* Stores the value in the field at offset, or says which values are valid. */
	int (*parse)(struct settings *settings, const struct setting *setting, const char *text);
	size_t offset;
	const char *optional; /* what may follow a flag, after "=" */
};

extern const struct setting setting_table[SETTING_COUNT];

void settings_init(struct settings *settings);

/* These three return 0, or -EINVAL with the reason in settings->error. */
int settings_set(struct settings *settings, enum setting_id id, const char *text,
		 enum setting_origin origin);
/* Takes from the environment what no option gave. */
int settings_read_environment(struct settings *settings);
/* Settles what the settings imply for each other, names a private fabric, and picks a seed. */
int settings_finish(struct settings *settings);

/* Checks an existing host against the settings, in the same way. */
int settings_check_host(struct settings *settings, const struct fabric_host *host);

/* Finds the host of that number, or makes it without a wire. The process is in the fabric. */
int settings_add_host(const struct settings *settings, unsigned int number);

/* Joins the fabric and finds or makes the host. Returns NULL after a finding. */
struct fabric_host *settings_join(struct settings *settings);
/* Then gives the host the faults of --fault. A failure has been reported. */
int settings_join_faults(const struct settings *settings);

/* Whether the environment selects the trap bus. It works before libc is set up. */
bool environment_selects_trap_bus(void);

/* Names the rules whose bits are set. */
void format_rules(uint64_t rules, const char *separator, char text[static RULE_LIST_MAX]);

/* "mlx4,cxgb3" */
void format_host_models(const struct fabric_host *host, char text[static MODEL_LIST_MAX]);
/* "mlx4, mlx4-roce, ..." */
void format_known_models(char text[static MODEL_LIST_MAX]);
