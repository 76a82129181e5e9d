#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: case.sh FINDING PROGRAM CASE
# The case must succeed with a finding that starts as FINDING says, or for - with none.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

time_limit=$((20 * patience))
start program 1 "${@:2}"
status=0
wait "${pids[program]}" || status=$?
((status != 77)) || exit 77
((status == 0)) || fail "it exited with $status"
if [[ $1 == - ]]; then
	! printed program '^softhca: ' || fail "it printed a finding"
else
	expect_printed program "^softhca: $1"
	! grep '^softhca: ' "$work/program.log" | grep -qv "^softhca: ${1%%:*}: " ||
		fail "it printed a finding of another rule"
fi
expect_nothing_left
