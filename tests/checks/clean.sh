#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: clean.sh COMMAND...
# Another test, of other people's programs, passes under --check too, and has no error-level finding.
set -euo pipefail

report=$(mktemp)
trap 'rm -f "$report"' EXIT
status=0
SOFTHCA_CHECK=1 SOFTHCA_QUIET=1 SOFTHCA_REPORT=$report "$@" || status=$?

jq -r '"\(.level) \(.rule) in \(.program)"' "$report" | sort | uniq -c
errors=$(jq 'select(.level == "error")' "$report")
[[ -z $errors ]] || {
	echo "FAILED: $errors" >&2
	exit 1
}
exit $status
