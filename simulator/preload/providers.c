// SPDX-License-Identifier: MIT
/* What softhca's providers look up in the library. */
#include "kernel-abi/kick.h"
#include "simulator/kernel/session.h"
#include "simulator/observe/report/stack.h"
#include "simulator/preload/next.h"

EXPORT struct kick_hook *softhca_kick_attach(int cmd_fd, uint64_t mmap_offset, void *page)
{
	return session_attach_page(cmd_fd, mmap_offset, page);
}

EXPORT softhca_idle_function softhca_idle_hook(bool *checking)
{
	*checking = diag_options.check;
	return session_idle_function();
}

EXPORT const struct softhca_loan_ops *softhca_loan_hook(bool *strict)
{
	*strict = diag_is_strict();
	return session_loan_ops();
}

EXPORT int softhca_resolve_path(int cmd_fd, const struct ibv_ah_attr *path, uint8_t mac[6])
{
	return session_resolve_path(cmd_fd, path, mac);
}

EXPORT void softhca_report(const char *rule, const char *message)
{
	const enum diag_rule known = diag_rule_by_name(rule);

	diag_explain(known == RULE_COUNT ? RULE_BAD_REQUEST : known, "%s", message);
}

EXPORT void softhca_report_unsupported(const char *message, bool is_probe)
{
	if (!is_probe || diag_options.check)
		diag_warn(RULE_UNSUPPORTED, "%s", message);
}

static void report_use_after_destroy(struct stack *destroyed_at, const char *message)
{
	diag_report_after((struct diag_origin){ "destroyed at", destroyed_at },
			  RULE_USE_AFTER_DESTROY, "%s", message);
}

EXPORT const struct softhca_lifetime_ops *softhca_lifetime_hook(void)
{
	static const struct softhca_lifetime_ops ops[] = {
		{ false, stack_capture, report_use_after_destroy },
		{ true, stack_capture, report_use_after_destroy },
	};

	return diag_checks(RULE_USE_AFTER_DESTROY) ? &ops[diag_is_strict()] : NULL;
}
