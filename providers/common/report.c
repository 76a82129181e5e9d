// SPDX-License-Identifier: MIT
// Formats a provider's refusals and passes them to the simulator, if there is one.
#include "providers/common/report.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
	MAX_MESSAGE = 400
};

/* Found at load time, because dlsym() takes the loader's lock and posts hold their own. */
static __typeof__(softhca_report) *report;
static __typeof__(softhca_report_unsupported) *report_unsupported;

__attribute__((constructor(101))) static void find_simulator(void)
{
	report = dlsym(RTLD_DEFAULT, "softhca_report");
	report_unsupported = dlsym(RTLD_DEFAULT, "softhca_report_unsupported");
}

bool simulator_is_present(void)
{
	return report;
}

__attribute__((format(printf, 3, 0))) static void explain(const char *rule, const char *subject,
							  const char *format, va_list arguments)
{
	char message[MAX_MESSAGE];
	int used;

	if (!report)
		return;
	used = snprintf(message, sizeof(message), "%s: ", subject);
	vsnprintf(message + used, sizeof(message) - used, format, arguments);
	report(rule, message);
}

int refuse(const struct ibv_context *context, int error, const char *rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	explain(rule, context->device->name, format, arguments);
	va_end(arguments);
	errno = error;
	return -error;
}

int refuse_on_qp(const struct ibv_qp *qp, int error, const char *rule, const char *format, ...)
{
	char subject[IBV_SYSFS_NAME_MAX + 16];
	va_list arguments;

	snprintf(subject, sizeof(subject), "%s QP 0x%x", qp->context->device->name, qp->qp_num);
	va_start(arguments, format);
	explain(rule, subject, format, arguments);
	va_end(arguments);
	errno = error;
	return -error;
}

int check_limit(const struct ibv_context *context, const char *attribute, uint32_t asked,
		uint32_t limit)
{
	if (asked <= limit)
		return 0;
	return refuse(context, EINVAL, SOFTHCA_RULE_LIMIT,
		      "%s is %u, but the adapter grants at most %u; ask for less", attribute, asked,
		      limit);
}

int refuse_feature(const struct ibv_context *context, const char *field, uint64_t value)
{
	return refuse(context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
		      "the adapter does not have %s 0x%" PRIx64 "; do without it", field, value);
}

int refuse_verb(const struct ibv_context *context, const char *verb, const char *what,
		bool is_probe)
{
	char message[MAX_MESSAGE];

	snprintf(message, sizeof(message),
		 "%s() failed, as %s has no %s; do without, or choose another --hca", verb,
		 context->device->name, what);
	if (report_unsupported)
		report_unsupported(message, is_probe);
	errno = EOPNOTSUPP;
	return -EOPNOTSUPP;
}

int refuse_query_mask(const char *verb, uint32_t unknown)
{
	char message[MAX_MESSAGE];

	snprintf(message, sizeof(message),
		 "%s() failed, as the provider does not know comp_mask 0x%x; clear those bits",
		 verb, unknown);
	if (report_unsupported)
		report_unsupported(message, false);
	errno = EINVAL;
	return -EINVAL;
}

int refuse_completion(const struct ibv_context *context, uint32_t qp_number)
{
	return refuse(context, EIO, SOFTHCA_RULE_BAD_REQUEST,
		      "a completion for QP 0x%x matches no outstanding request and was dropped; "
		      "look for a stray write to the CQ's memory",
		      qp_number);
}

int check_comp_mask(const struct ibv_context *context, const char *object, uint32_t mask,
		    uint32_t required, uint32_t optional)
{
	if (mask & ~(required | optional))
		return refuse(context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
			      "the adapter does not have comp_mask 0x%x for %s; do without it",
			      mask & ~(required | optional), object);
	if (required & ~mask)
		return refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "the comp_mask for %s lacks 0x%x; set those bits and their fields",
			      object, required & ~mask);
	return 0;
}
