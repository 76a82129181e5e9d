# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by tests of the command itself, which start from an environment without settings.
# SOFTHCA_COMMAND names the command.
set -euo pipefail

command_path=${SOFTHCA_COMMAND:?must name the softhca command}
# shellcheck disable=SC2034
MATRIX_HCA=${SOFTHCA_HCA:-mlx4}
unset "${!SOFTHCA_@}" RDMAV_DRIVERS VALGRIND_OPTS
PATH=$(dirname "$command_path"):$PATH:/usr/sbin
work=$(mktemp -d)
fabric=cli-$$
# shellcheck disable=SC2034
fabric_files=/dev/shm/softhca-$UID-$fabric
holders=()

clean_up() {
	((!${#holders[@]})) || kill "${holders[@]}" 2>/dev/null || true
	wait
	rm -rf "$work"
}
trap clean_up EXIT

fail() {
	echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
	exit 1
}

# expect STATUS PATTERN COMMAND...: PATTERN is an extended regular expression, in which a dot also
# matches a line break, for all that the command prints.
expect() {
	local status=$1 pattern=$2 output actual=0
	shift 2
	output=$("$@" 2>&1) || actual=$?
	[[ $actual == "$status" ]] || fail "$* gave $actual, not $status: $output"
	[[ $output =~ $pattern ]] || fail "$* did not print /$pattern/: $output"
}

await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.01
	done
}

# hold OPTION...: keeps a run going on the script's fabric, until release.
hold() {
	rm -f "$work/held"
	# shellcheck disable=SC2016
	softhca run --fabric "$fabric" "$@" -- sh -c ': >"$0"; exec sleep 300' "$work/held" &
	holders+=($!)
	await test -e "$work/held"
}

release() {
	kill "${holders[@]}"
	wait "${holders[@]}" || true
	holders=()
}
