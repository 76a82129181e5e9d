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

# processes COUNT: the /proc directories of the first workers.
processes() {
	local slot
	for ((slot = 0; slot < $1; slot++)); do
		echo "/proc/$(readlink "$work/up/$slot")"
	done
}

# The survivors' descriptors, mappings and private KiB, and the KiB of the fabric's files. A process
# maps each living peer that it has met, so its mappings are counted for each process that it maps.
usage() {
	local directories
	mapfile -t directories < <(processes "$survivors")
	{
		find "${directories[@]/%//fd}" -mindepth 1 | wc -l
		awk '$6 == "" || $6 ~ /^\/memfd:/ { mappings++ }
			$6 == "/memfd:softhca" && !seen[FILENAME, $5]++ { peers++ }
			END { print int(100 * mappings / peers) }' "${directories[@]/%//maps}"
		awk '$1 == "RssAnon:" { sum += $2 } END { print sum }' "${directories[@]/%//status}"
		du -sk "$fabric_files" | cut -f1
	} 2>/dev/null | xargs || true
}

# Each process has one such file, so the survivors map the dead if they map one that nobody has open.
the_dead_are_unmapped() {
	local directories
	mapfile -t directories < <(processes "$workers")
	find "${directories[@]/%//fd}" -lname '/memfd:softhca *' -exec stat -Lc %i {} + \
		>"$work/living" 2>/dev/null || true
	mapfile -t directories < <(processes "$survivors")
	awk -v living="$work/living" 'FILENAME == living { is_open[$1] }
		$6 == "/memfd:softhca" && !($5 in is_open) { exit 1 }' "$work/living" "${directories[@]/%//maps}"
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
await "the survivors to unmap the memory of the dead" the_dead_are_unmapped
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

# A steady leak would triple. A short run ends before the workers have warmed up.
grown=''
names=(descriptors 'mappings for 100 peers' 'private KiB' 'KiB of fabric files')
for i in "${!names[@]}"; do
	echo "${names[i]}: ${early[i]} after a third of the run, ${late[i]} at the end"
	((seconds < 60 || late[i] <= early[i] * 5 / 4)) || grown+=" ${names[i]};"
done
[[ -z $grown ]] || fail "these grew:$grown"
