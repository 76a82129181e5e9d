#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: users.sh MISDIRECTED IDLER
# Two users who give the same name get separate fabrics, even if both are root in their own eyes.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"
misdirected=$1 idler=$2

other=(setpriv --reuid 54321 --regid 54321 --clear-groups)
if ! "${other[@]}" unshare -Ur softhca --version >/dev/null; then
	echo "skipped: it takes root, and a second user who may run softhca in a namespace"
	exit 77
fi
run=(softhca run --fabric "$fabric")
status=(softhca status --fabric "$fabric" --json)

is_running() {
	"$@" "${status[@]}" | jq -e '.hosts | length > 0' >/dev/null
}

expect 1 'has no QP [^;]*; [^;]*$' "${run[@]}" -- "$misdirected"

# This one takes the directory that would be root's.
"${other[@]}" unshare -Ur "${run[@]}" --host 5 -- sleep 300 &
holders+=($!)
await is_running "${other[@]}"
expect 0 '"running": false' "${status[@]}"
expect 1 'has no QP .*; another user has a fabric of this name' "${run[@]}" -- "$misdirected"

hold --host 6
expect 0 '^\[6\]$' sh -c '"$@" | jq -c "[.hosts[].host]"' - "${status[@]}"
expect 0 '^\[5\]$' sh -c '"$@" | jq -c "[.hosts[].host]"' - "${other[@]}" "${status[@]}"
release
[[ -z $(compgen -G "/dev/shm/softhca-*-$fabric") ]] || fail "a fabric was left behind"

SOFTHCA_COMMAND=$command_path "${other[@]}" "$(dirname "$0")/namespaces.sh" "$idler"
