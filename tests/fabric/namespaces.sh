#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: namespaces.sh IDLER
# One user has one fabric of each name, in whichever user and PID namespaces.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"
idler=$1

# The user is 7 in the first, and 0 in another inside it.
user=(unshare --map-user=7 --map-group=7)
nested=("${user[@]}" unshare -Ur)
pids=(unshare -Urpf --kill-child --mount-proc)
if ! "${nested[@]}" true || ! "${pids[@]}" true; then
	echo "skipped: this user may not make namespaces"
	exit 77
fi
# unshare -f ignores SIGTERM.
trap 'kill -KILL "${holders[@]}" 2>/dev/null || true; clean_up' EXIT
run=(softhca run --fabric "$fabric")
status=(softhca status --fabric "$fabric" --json)

shows() {
	"${status[@]}" | jq -e "$1" >/dev/null
}
directories() {
	{ compgen -G "/dev/shm/softhca-*-$fabric" || true; } | wc -l
}
# start COMMAND...: the command must end in one that runs its arguments.
start() {
	rm -f "$work/held"
	"$@" sh -c ': >"$0"; exec sleep 300' "$work/held" &
	holders+=($!)
	await test -e "$work/held"
}

start "${run[@]}" --host 5 --
expect 0 '"host": 5' "${user[@]}" "${status[@]}"
expect 0 '"host": 5' "${nested[@]}" "${status[@]}"
expect 0 '^0x' "${run[@]}" --host 6 -- "${user[@]}" cat /sys/class/infiniband/mlx4_0/ports/1/lid
expect 0 '^1$' directories
release

start "${user[@]}" "${run[@]}" --host 5 --
expect 0 '"host": 5' "${status[@]}"
expect 0 '"host": 5' "${nested[@]}" "${status[@]}"
release
expect 0 '^0$' directories

# Those who make it at the same moment, each under another name, end up in one.
for _ in {1..5}; do
	for host in {1..6}; do
		unshare --map-user="$host" "${run[@]}" --host "$host" -- sleep 300 &
		holders+=($!)
	done
	await shows '.hosts | length == 6'
	release
	expect 0 '^0$' directories
done

# A fault lasts as long as its run, whose pid means nothing to the others.
start "${run[@]}" --fault link-down:port=1 --
start "${pids[@]}" "${run[@]}" --fault link-down:port=2 --
expect 0 '"DOWN".*"DOWN"' "${pids[@]}" "${status[@]}"
kill -KILL "${holders[1]}"
unset 'holders[1]'
await shows '[.ports[].state] == ["DOWN", "ACTIVE"]'
release

# status and --watch show a process of another PID namespace, and never wait for a stopped one.
"${pids[@]}" "${run[@]}" -- "$idler" >"$work/inside" &
holders+=($!)
"${run[@]}" --host 2 -- "$idler" >"$work/outside" &
holders+=($!)
await test -s "$work/inside" -a -s "$work/outside"
shows '(.qps | length) == 2 and (.listeners | length) == 2' || fail "status misses a process"
expect 0 '"qpn".*"qpn"' "${pids[@]}" "${status[@]}"
inside=$(pgrep -P "$(pgrep -P "${holders[0]}")") outside=$(pgrep -P "${holders[1]}")
kill -STOP "$inside" "$outside"
status_output=$("${status[@]}" 2>"$work/complaint")
watch_output=$("${status[@]}" --watch 2>/dev/null | head -n 1 || true)
kill -CONT "$inside" "$outside"
for output in "$status_output" "$watch_output"; do
	expect 0 true jq -e "(.processes | length) == 2 and [.qps[].pid] == [$outside]" <<<"$output"
done
expect 0 'does not answer; continue it' cat "$work/complaint"
kill "$inside"
unset 'holders[0]'
release
