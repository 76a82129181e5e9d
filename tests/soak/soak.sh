#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: soak.sh BUILD_DIRECTORY SECONDS
# 64 processes on 16 hosts trade checked payloads while some are killed and restarted at random.
# It fails on a wrong byte, on a connection that hangs or breaks without cause, and on growth.
if (($# != 2)) || [[ ! $2 =~ ^[1-9][0-9]*$ ]]; then
	echo "usage: $0 BUILD_DIRECTORY SECONDS" >&2
	exit 2
fi
SOFTHCA_COMMAND=$1/bin/softhca
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

worker=$1/tests/soak/soak-worker seconds=$2 workers=64 hosts=16
# The lower slots are never killed, so that anything they leak adds up.
survivors=$((workers / 2))
time_limit=$((seconds + 600))
allowed='unreachable-peer|connection|flushed'
mkdir "$work/up"

is_up() {
	running "$1" || fail_for "$1" "exited as it started"
	[[ -L $work/up/$1 ]]
}

# One worker's failure breaks its callers', so the oldest complaints are shown with this worker's.
fail_for() {
	local log
	disown -a # or the shell would report each of those
	for log in $(grep -Elv "^softhca: ($allowed): " "$work"/*.log | xargs -r ls -tr | head -n 4) "$work/$1.log"; do
		tail -n 12 "$log" | awk -v slot="$(basename "$log" .log)" '{ print "  " slot " | " $0 }' >&2
	done
	rm "$work"/*.log
	fail "worker $1 $2"
}

start_worker() {
	start "$1" $(($1 % hosts + 1)) "$worker" "$work/up" "$1" "$workers" "$hosts"
}

restart() {
	local pid
	await "worker $1" is_up "$1"
	pid=$(readlink "$work/up/$1")
	rm "$work/up/$1"
	kill -KILL "$pid" || fail_for "$1" "had exited"
	wait "${pids[$1]}" 2>/dev/null || true
	! grep -E '^softhca: ' "$work/$1.log" | grep -Evq "^softhca: ($allowed): " ||
		fail_for "$1" "printed a finding"
	start_worker "$1"
}

run_until() {
	local slot
	while ((SECONDS < $1)); do
		restart $((survivors + RANDOM % (workers - survivors)))
		((++kills))
		for ((slot = 0; slot < workers; slot++)); do
			running "$slot" || fail_for "$slot" "has exited"
		done
		sleep "0.$((RANDOM % 4))"
	done
}

# The survivors' descriptors, mappings and private KiB, and the KiB of the fabric's files.
usage() {
	local slot processes=()
	for ((slot = 0; slot < survivors; slot++)); do
		processes+=("/proc/$(readlink "$work/up/$slot")")
	done
	{
		find "${processes[@]/%//fd}" -mindepth 1 | wc -l
		cat "${processes[@]/%//maps}" | wc -l
		awk '$1 == "RssAnon:" { sum += $2 } END { print sum }' "${processes[@]/%//status}"
		du -sk "$fabric_files" | cut -f1
	} 2>/dev/null | xargs || true
}

for ((slot = 0; slot < workers; slot++)); do
	start_worker "$slot"
done
for ((slot = 0; slot < workers; slot++)); do
	await "worker $slot" is_up "$slot"
done

kills=0 SECONDS=0
run_until $((seconds / 3))
read -ra early <<<"$(usage)"
run_until "$seconds"
read -ra late <<<"$(usage)"

for ((slot = 0; slot < workers; slot++)); do
	await "worker $slot" is_up "$slot"
done
mapfile -t last < <(readlink "$work"/up/*)
rm "$work"/up/*
kill "${last[@]}"
for ((slot = 0; slot < workers; slot++)); do
	finish "$slot"
	((slot >= survivors)) || expect_printed "$slot" '^totals [1-9]'
done
awk -v kills="$kills" '$1 == "totals" { rounds += $2; calls += $3; cut += $4 }
	END { print kills " kills; the last workers made " rounds " checked rounds in " calls \
		" calls, of which kills cut " cut " short" }' "$work"/*.log
rm "$work"/*.log
expect_nothing_left

# A steady leak would triple. A short run ends before the caches of peers have filled.
names=(descriptors mappings 'private KiB' 'KiB of fabric files')
for i in "${!names[@]}"; do
	echo "${names[i]}: ${early[i]} after a third of the run, ${late[i]} at the end"
	((seconds < 60 || late[i] <= early[i] * 5 / 4)) || fail "${names[i]} grew"
done
