// SPDX-License-Identifier: MIT
/* Parses KIND[:KEY=VALUE,...]. A refusal names the word at fault and the valid ones. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/faults/faults.h"
#include "simulator/runtime/service.h"

#define WHITE_SPACE " \t\n"
#define LONGEST_TIME (86400 * SECOND)
#define LARGEST_COUNT (UINT64_C(1) << 53)

enum {
	LAST_ERRNO = 133,
	CONSUMER_REJECT = 28
};

static const char *const kind_names[FAULT_KINDS] = {
	[FAULT_DROP] = "drop",
	[FAULT_DELAY] = "delay",
	[FAULT_RATE] = "rate",
	[FAULT_LINK_DOWN] = "link-down",
	[FAULT_LINK_UP] = "link-up",
	[FAULT_PARTITION] = "partition",
	[FAULT_LID_CHANGE] = "lid-change",
	[FAULT_DEVICE_FATAL] = "device-fatal",
	[FAULT_WC_ERROR] = "wc-error",
	[FAULT_VERB_FAIL] = "verb-fail",
	[FAULT_CM_REJECT] = "cm-reject",
	[FAULT_MEMLOCK] = "memlock",
	[FAULT_CLEAR] = "clear",
};

/* Those that the adapters' CQEs can carry. */
static const char *const status_names[] = {
	[IBV_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
	[IBV_WC_LOC_QP_OP_ERR] = "LOC_QP_OP_ERR",
	[IBV_WC_LOC_PROT_ERR] = "LOC_PROT_ERR",
	[IBV_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
	[IBV_WC_MW_BIND_ERR] = "MW_BIND_ERR",
	[IBV_WC_BAD_RESP_ERR] = "BAD_RESP_ERR",
	[IBV_WC_LOC_ACCESS_ERR] = "LOC_ACCESS_ERR",
	[IBV_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
	[IBV_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
	[IBV_WC_REM_OP_ERR] = "REM_OP_ERR",
	[IBV_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
	[IBV_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
	[IBV_WC_REM_ABORT_ERR] = "REM_ABORT_ERR",
	[IBV_WC_GENERAL_ERR] = "GENERAL_ERR",
};

/* Each stands for its _ex form too. */
static const char *const verb_names[] = {
	"ibv_open_device",     "ibv_query_device",  "ibv_query_port",	  "ibv_alloc_pd",
	"ibv_dealloc_pd",      "ibv_reg_mr",	    "ibv_rereg_mr",	  "ibv_dereg_mr",
	"ibv_alloc_mw",	       "ibv_dealloc_mw",    "ibv_create_cq",	  "ibv_create_comp_channel",
	"ibv_resize_cq",       "ibv_destroy_cq",    "ibv_create_qp",	  "ibv_query_qp",
	"ibv_modify_qp",       "ibv_destroy_qp",    "ibv_attach_mcast",	  "ibv_detach_mcast",
	"ibv_create_srq",      "ibv_modify_srq",    "ibv_query_srq",	  "ibv_destroy_srq",
	"ibv_open_xrcd",       "ibv_close_xrcd",    "ibv_open_qp",	  "ibv_post_send",
	"ibv_post_recv",       "ibv_post_srq_recv", "ibv_poll_cq",	  "ibv_advise_mr",
	"ibv_alloc_dm",	       "ibv_free_dm",	    "ibv_reg_dm_mr",	  "rdma_create_id",
	"rdma_bind_addr",      "rdma_resolve_addr", "rdma_resolve_route", "rdma_listen",
	"rdma_connect",	       "rdma_accept",	    "rdma_reject",	  "rdma_disconnect",
	"rdma_join_multicast",
};

struct key;

/* One KEY=VALUE under way. */
struct parser {
	struct fault_spec *spec;
	const struct key *key;
	const char *value;
	char *error;
};

struct key {
	const char *name;
	uint32_t kinds;	   /* that take it */
	uint32_t required; /* kinds that cannot do without it */
	const char *example;
	int (*parse)(const struct parser *parser);
	size_t offset;
	uint64_t most;
};

struct unit {
	const char *name;
	double factor;
};

static __attribute__((format(printf, 2, 3))) int say(char error[static FAULT_ERROR_MAX],
						     const char *format, ...)
{
	const size_t used = strlen(error);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error + used, FAULT_ERROR_MAX - used, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

static int say_names(char error[static FAULT_ERROR_MAX], const char *const *names, size_t count)
{
	const char *separator = "";

	for (size_t i = 0; i < count; i++) {
		if (names[i]) {
			say(error, "%s%s", separator, names[i]);
			separator = ", ";
		}
	}
	return -EINVAL;
}

/* Returns the index, or -1. */
static int find_name(const char *word, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (names[i] && !strcasecmp(word, names[i]))
			return i;
	}
	return -1;
}

static int find_kind(const char *word, char error[static FAULT_ERROR_MAX])
{
	const int kind = find_name(word, kind_names, FAULT_KINDS);

	if (kind >= 0)
		return kind;
	say(error, "\"%s\" is not a fault; the faults are ", word);
	return say_names(error, kind_names, FAULT_KINDS);
}

static int refuse_value(const struct parser *parser)
{
	return say(parser->error, "\"%s\" is not valid for %s= of %s; ", parser->value,
		   parser->key->name, kind_names[parser->spec->kind]);
}

static uint64_t *integer_field(const struct parser *parser)
{
	return (uint64_t *)((char *)parser->spec + parser->key->offset);
}

/* Digits with one optional point, then a unit. strtod() would follow the host program's locale. */
static bool read_quantity(const char *text, const struct unit *units, double *quantity)
{
	double digits = 0, scale = 1;
	bool has_point = false, has_digit = false;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !has_point); text++) {
		if (*text == '.') {
			has_point = true;
			continue;
		}
		has_digit = true;
		digits = 10 * digits + (*text - '0');
		scale *= has_point ? 10 : 1;
	}
	for (; has_digit && units->name; units++) {
		if (!strcasecmp(text, units->name)) {
			*quantity = digits * units->factor / scale;
			return true;
		}
	}
	return false;
}

static const struct unit no_units[] = { { "", 1 }, { NULL, 0 } };

static bool read_integer(const struct parser *parser)
{
	double number;

	if (strchr(parser->value, '.') || !read_quantity(parser->value, no_units, &number) ||
	    number < 1 || number > (double)parser->key->most)
		return false;
	*integer_field(parser) = number;
	return true;
}

static int parse_integer(const struct parser *parser)
{
	if (read_integer(parser))
		return 0;
	refuse_value(parser);
	if (parser->key->most == LARGEST_COUNT)
		return say(parser->error, "use a whole number from 1");
	return say(parser->error, "use a number from 1 to %u", (unsigned int)parser->key->most);
}

static int parse_time(const struct parser *parser)
{
	static const struct unit units[] = {
		{ "ns", 1 }, { "us", MICROSECOND }, { "ms", MILLISECOND }, { "s", SECOND }, { 0 }
	};
	double time = 0;

	if ((!strcmp(parser->value, "0") || read_quantity(parser->value, units, &time)) &&
	    time <= (double)LONGEST_TIME) {
		*integer_field(parser) = time;
		return 0;
	}
	refuse_value(parser);
	return say(parser->error, "use a time of up to a day in ns, us, ms or s, such as %s",
		   parser->key->example);
}

static int parse_duration(const struct parser *parser)
{
	const int error = parse_time(parser);

	if (error || parser->spec->duration)
		return error;
	refuse_value(parser);
	return say(parser->error, "use a time above 0, or leave it out for a fault that lasts");
}

bool fault_read_bytes(const char *text, uint64_t *count)
{
	static const struct unit units[] = { { "", 1 },		 { "K", 1 << 10 },
					     { "KiB", 1 << 10 }, { "M", 1 << 20 },
					     { "MiB", 1 << 20 }, { "G", 1 << 30 },
					     { "GiB", 1 << 30 }, { 0 } };
	double bytes;

	if (!read_quantity(text, units, &bytes) || bytes > (double)LARGEST_COUNT)
		return false;
	*count = bytes;
	return true;
}

static int parse_bytes(const struct parser *parser)
{
	if (fault_read_bytes(parser->value, &parser->spec->bytes))
		return 0;
	refuse_value(parser);
	return say(parser->error, "use a number of bytes, which may end in K, M or G");
}

static int parse_probability(const struct parser *parser)
{
	static const struct unit units[] = { { "", 1 }, { "%", 0.01 }, { 0 } };

	if (read_quantity(parser->value, units, &parser->spec->probability) &&
	    parser->spec->probability <= 1)
		return 0;
	refuse_value(parser);
	return say(parser->error, "use a share from 0 to 1, such as 0.05, or from 0%% to 100%%");
}

static int parse_gbps(const struct parser *parser)
{
	if (read_quantity(parser->value, no_units, &parser->spec->gbps) &&
	    parser->spec->gbps >= 1e-6)
		return 0;
	refuse_value(parser);
	return say(parser->error, "use gigabits a second, from 0.000001, such as 2.5");
}

static const char *without_prefix(const char *word, const char *prefix)
{
	return strncasecmp(word, prefix, strlen(prefix)) ? word : word + strlen(prefix);
}

static int parse_status(const struct parser *parser)
{
	const int status = find_name(without_prefix(parser->value, "IBV_WC_"), status_names,
				     ARRAY_SIZE(status_names));

	parser->spec->status = status;
	if (status >= 0)
		return 0;
	refuse_value(parser);
	say(parser->error, "the statuses are ");
	return say_names(parser->error, status_names, ARRAY_SIZE(status_names));
}

static int parse_queue(const struct parser *parser)
{
	parser->spec->on_receive = !strcmp(parser->value, "recv");
	if (parser->spec->on_receive || !strcmp(parser->value, "send"))
		return 0;
	refuse_value(parser);
	return say(parser->error, "the queues are send, recv");
}

static int parse_verb(const struct parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(verb_names); i++) {
		if (!strcmp(without_prefix(parser->value, "ibv_"),
			    without_prefix(verb_names[i], "ibv_"))) {
			snprintf(parser->spec->verb, FAULT_NAME_MAX, "%s", verb_names[i]);
			parser->spec->in_provider =
				strstr(verb_names[i], "_post_") || strstr(verb_names[i], "_poll_");
			return 0;
		}
	}
	refuse_value(parser);
	say(parser->error, "the verbs are ");
	return say_names(parser->error, verb_names, ARRAY_SIZE(verb_names));
}

static int parse_errno(const struct parser *parser)
{
	for (int error = 1; error <= LAST_ERRNO; error++) {
		if (strerrorname_np(error) && !strcasecmp(parser->value, strerrorname_np(error))) {
			parser->spec->error = error;
			return 0;
		}
	}
	if (read_integer(parser))
		return 0;
	refuse_value(parser);
	return say(parser->error,
		   "use a name from errno(3), such as ENOMEM, EINVAL, EAGAIN, EPERM or EIO, or a "
		   "number from 1 to %d",
		   LAST_ERRNO);
}

static int parse_device(const struct parser *parser)
{
	const size_t length = strspn(parser->value, "abcdefghijklmnopqrstuvwxyz0123456789_");

	if (length && length < FAULT_NAME_MAX && !parser->value[length]) {
		memcpy(parser->spec->device, parser->value, length + 1);
		return 0;
	}
	refuse_value(parser);
	return say(parser->error, "use a name that ibv_devices shows, such as mlx4_0");
}

static int parse_cleared(const struct parser *parser)
{
	const int kind = find_kind(parser->value, parser->error);

	if (kind < 0)
		return kind;
	parser->spec->cleared_kinds = FAULT_BIT(kind);
	return 0;
}

#define KIND(name) FAULT_BIT(FAULT_##name)
#define AT(field) offsetof(struct fault_spec, field)

enum {
	ALL_KINDS = FAULT_BIT(FAULT_KINDS) - 1,
	BETWEEN_HOSTS = KIND(DROP) | KIND(DELAY) | KIND(RATE) | KIND(PARTITION),
	OF_PORTS = BETWEEN_HOSTS | KIND(LINK_DOWN) | KIND(LINK_UP) | KIND(LID_CHANGE) |
		   KIND(WC_ERROR) | KIND(CM_REJECT),
	MOMENTARY = KIND(LINK_UP) | KIND(LID_CHANGE) | KIND(DEVICE_FATAL) | KIND(CLEAR),
	BY_OCCASION = KIND(DROP) | KIND(WC_ERROR) | KIND(VERB_FAIL) | KIND(CM_REJECT),
	BY_MESSAGE = KIND(LINK_DOWN) | KIND(PARTITION) | KIND(LID_CHANGE) | KIND(DEVICE_FATAL),
};

static const struct key keys[] = {
	{ "time", KIND(DELAY), KIND(DELAY), "200us", parse_time, AT(time), 0 },
	{ "jitter", KIND(DELAY), 0, "50us", parse_time, AT(jitter), 0 },
	{ "gbps", KIND(RATE), KIND(RATE), "2.5", parse_gbps, 0, 0 },
	{ "bytes", KIND(MEMLOCK), KIND(MEMLOCK), "64K", parse_bytes, 0, 0 },
	{ "status", KIND(WC_ERROR), 0, NULL, parse_status, 0, 0 },
	{ "queue", KIND(WC_ERROR), 0, NULL, parse_queue, 0, 0 },
	{ "verb", KIND(VERB_FAIL), KIND(VERB_FAIL), "ibv_reg_mr", parse_verb, 0, 0 },
	{ "errno", KIND(VERB_FAIL), 0, NULL, parse_errno, AT(error), LAST_ERRNO },
	{ "reason", KIND(CM_REJECT), 0, NULL, parse_integer, AT(reason), UINT8_MAX },
	{ "kind", KIND(CLEAR), 0, NULL, parse_cleared, 0, 0 },
	{ "rate", BY_OCCASION, 0, NULL, parse_probability, 0, 0 },
	{ "nth", BY_OCCASION | BY_MESSAGE, 0, NULL, parse_integer, AT(nth), LARGEST_COUNT },
	{ "count", BY_OCCASION, 0, NULL, parse_integer, AT(count), LARGEST_COUNT },
	{ "after", ALL_KINDS, 0, "500ms", parse_time, AT(after), 0 },
	{ "for", ALL_KINDS & ~MOMENTARY, 0, "2s", parse_duration, AT(duration), 0 },
	{ "host", ALL_KINDS, 0, NULL, parse_integer, AT(host), FABRIC_MAX_HOSTS },
	{ "device", OF_PORTS | KIND(DEVICE_FATAL) | KIND(VERB_FAIL), 0, NULL, parse_device, 0, 0 },
	{ "port", OF_PORTS, 0, NULL, parse_integer, AT(port), ADAPTER_PORTS },
	{ "peer", BETWEEN_HOSTS, 0, NULL, parse_integer, AT(peer), FABRIC_MAX_HOSTS },
};

/* *given has a bit for each key. */
static int parse_pair(char *pair, struct fault_spec *spec, uint32_t *given,
		      char error[static FAULT_ERROR_MAX])
{
	const char *names[ARRAY_SIZE(keys)];
	const char *name = strsep(&pair, "=");
	int index;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		names[i] = keys[i].kinds & FAULT_BIT(spec->kind) ? keys[i].name : NULL;
	index = find_name(name, names, ARRAY_SIZE(names));
	if (index < 0) {
		say(error, "\"%s\" is not a key of %s; its keys are ", name,
		    kind_names[spec->kind]);
		return say_names(error, names, ARRAY_SIZE(names));
	}
	if (*given & 1U << index)
		return say(error, "\"%s\" comes twice in %s; give it once", name, spec->text);
	*given |= 1U << index;
	return keys[index].parse(&(struct parser){ spec, &keys[index], pair ?: "", error });
}

static int check_whole(struct fault_spec *spec, uint32_t given, char error[static FAULT_ERROR_MAX])
{
	const char *kind = kind_names[spec->kind];
	const uint64_t status = spec->status;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if ((keys[i].required & FAULT_BIT(spec->kind)) && !(given & 1U << i))
			return say(error, "\"%s\" lacks the key %s, as in %s:%s=%s", spec->text,
				   keys[i].name, kind, keys[i].name, keys[i].example);
	}
	if (spec->kind == FAULT_DROP && spec->probability < 0 && !spec->nth && !spec->count)
		return say(error, "\"%s\" lacks the key rate, nth or count, as in drop:rate=0.05",
			   spec->text);
	if (spec->on_receive && status != IBV_WC_LOC_LEN_ERR && status != IBV_WC_LOC_QP_OP_ERR &&
	    status != IBV_WC_LOC_PROT_ERR && status != IBV_WC_LOC_ACCESS_ERR &&
	    status != IBV_WC_GENERAL_ERR)
		return say(error,
			   "\"%s\" is not a status of a receive; those are LOC_LEN_ERR, "
			   "LOC_QP_OP_ERR, LOC_PROT_ERR, LOC_ACCESS_ERR, GENERAL_ERR",
			   status_names[status]);
	if (spec->probability < 0) {
		spec->probability = 1;
		if (spec->nth && !spec->count)
			spec->count = 1;
	}
	return 0;
}

static int parse(const char *text, size_t length, struct fault_spec *spec,
		 char error[static FAULT_ERROR_MAX])
{
	char copy[FAULT_TEXT_MAX], *rest = copy;
	uint32_t given = 0;
	int kind;

	error[0] = '\0';
	if (length >= FAULT_TEXT_MAX)
		return say(error, "\"%.40s...\" is too long; a fault has at most %d characters",
			   text, FAULT_TEXT_MAX - 1);
	snprintf(copy, sizeof(copy), "%.*s", (int)length, text);
	*spec = (struct fault_spec){ .probability = -1,
				     .status = IBV_WC_GENERAL_ERR,
				     .error = ENOMEM,
				     .reason = CONSUMER_REJECT,
				     .cleared_kinds = ALL_KINDS };
	memcpy(spec->text, copy, length);
	kind = find_kind(strsep(&rest, ":"), error);
	if (kind < 0)
		return kind;
	spec->kind = kind;
	while (rest) {
		if (parse_pair(strsep(&rest, ","), spec, &given, error))
			return -EINVAL;
	}
	return check_whole(spec, given, error);
}

int fault_parse(const char *text, struct fault_spec *spec, char error[static FAULT_ERROR_MAX])
{
	return parse(text, strlen(text), spec, error);
}

int fault_parse_next(const char **list, struct fault_spec *spec, char error[static FAULT_ERROR_MAX])
{
	const char *text = *list + strspn(*list, WHITE_SPACE);
	const size_t length = strcspn(text, WHITE_SPACE);

	*list = text + length;
	return length ? parse(text, length, spec, error) : -ENOENT;
}

int fault_check_host(const struct fault_spec *spec, unsigned int number,
		     char error[static FAULT_ERROR_MAX])
{
	const struct fabric_host *host = fabric_host(spec->host ?: number);
	const char *names[HOST_MAX_ADAPTERS] = { 0 };
	bool exists = false, has_lids = false;

	error[0] = '\0';
	if (!host)
		return 0;
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		names[i] = host->adapters[i].name;
		if (spec->device[0] && strcmp(spec->device, names[i]) != 0)
			continue;
		exists = true;
		has_lids |= host->adapters[i].spec.link == LINK_INFINIBAND;
	}
	if (!exists) {
		say(error, "\"%s\" is not a device of host %u; its devices are ", spec->device,
		    host->number);
		return say_names(error, names, HOST_MAX_ADAPTERS);
	}
	if (spec->kind == FAULT_LID_CHANGE && !has_lids)
		return say(error, "\"%s\" finds no LID on host %u; only InfiniBand ports have one",
			   spec->text, host->number);
	return 0;
}
