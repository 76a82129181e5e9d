#!/bin/bash
# SPDX-License-Identifier: MIT
# One user has one fabric of each name, in whichever user and PID namespaces.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"

# The user is 7 in the first, and 0 in another inside it.
user=(unshare --map-user=7 --map-group=7)
nested=("${user[@]}" unshare -Ur)
pids=(unshare -Urpf --kill-child --mount-proc)
if ! "${nested[@]}" true || ! "${pids[@]}" true; then
	echo "skipped: this user may not make namespaces"
	exit 77
fi
run=(softhca run --fabric "$fabric")
status=(softhca status --fabric "$fabric" --json)

shows() {
	"${status[@]}" | jq -e "$1" >/dev/null
}
directories() {
	find /dev/shm/ -maxdepth 1 -name "softhca-*-$fabric" | wc -l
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
