#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: soak.sh BUILD_DIRECTORY SECONDS [WORKERS]
# 64 processes on 16 hosts trade checked payloads while some are stopped, or killed and restarted, at
# random. It fails on a wrong byte, on a connection that hangs or breaks without cause, and on growth.
if (($# < 2 || $# > 3)) || [[ ! $2 =~ ^[1-9][0-9]*$ || ! ${3:-64} =~ ^([2-9]|[1-9][0-9]+)$ ]]; then
	echo "usage: $0 BUILD_DIRECTORY SECONDS [WORKERS]" >&2
	exit 2
fi
SOFTHCA_COMMAND=$1/bin/softhca
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

worker=$1/tests/soak/soak-worker seconds=$2 workers=${3:-64} hosts=16
# The lower slots are never killed, so that anything they leak adds up.
survivors=$((workers / 2))
time_limit=$((seconds + 600))
allowed='unreachable-peer|connection|flushed|stopped-peer'
# By slot: the turn at which a stopped worker is continued.
declare -A stopped_until=()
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
	unset "stopped_until[$1]"
	kill -KILL "$pid" || fail_for "$1" "had exited"
	wait "${pids[$1]}" 2>/dev/null || true
	! grep -E '^softhca: ' "$work/$1.log" | grep -Evq "^softhca: ($allowed): " ||
		fail_for "$1" "printed a finding"
	start_worker "$1"
}

signal_worker() {
	kill "-$1" "$(readlink "$work/up/$2")" || fail_for "$2" "had exited"
}

# Most stops are short. One in eight may last long enough for those who wait to complain.
stop_one() {
	local slot=$((RANDOM % workers))
	[[ -L $work/up/$slot && -z ${stopped_until[$slot]:-} ]] || return 0
	signal_worker STOP "$slot"
	stopped_until[$slot]=$((turn + 1 + RANDOM % (RANDOM % 8 ? 2 : 16)))
	((++stops))
}

# continue_due TURN
continue_due() {
	local slot
	for slot in "${!stopped_until[@]}"; do
		if ((${stopped_until[$slot]} <= $1)); then
			signal_worker CONT "$slot"
			unset "stopped_until[$slot]"
		fi
	done
}

# run_until SECOND FILE: adds a line of usage to the file about once a second.
run_until() {
	local slot sampled=-1
	while ((sampled < 0 || SECONDS < $1)); do
		((++turn))
		continue_due "$turn"
		stop_one
		restart $((survivors + RANDOM % (workers - survivors)))
		for ((slot = 0; slot < workers; slot++)); do
			running "$slot" || fail_for "$slot" "has exited"
		done
		sleep "0.$((RANDOM % 4))"
		if ((SECONDS > sampled)); then
			usage >>"$work/$2"
			sampled=$SECONDS
		fi
	done
}

# processes COUNT: the /proc directories of the first workers.
processes() {
	local slot
	for ((slot = 0; slot < $1; slot++)); do
		echo "/proc/$(readlink "$work/up/$slot")"
	done
}

# The survivors' totals, in the order of these names.
measures='descriptors,mappings,private KiB,resident KiB,KiB in memfds,KiB of fabric files'
usage() {
	local directories
	mapfile -t directories < <(processes "$survivors")
	{
		find "${directories[@]/%//fd}" -mindepth 1 | wc -l
		cat "${directories[@]/%//maps}" | wc -l
		# A sum of RSS would count a page again for each peer that comes to write a CQE in it.
		awk '$1 == "Anonymous:" { private += $2 } $1 == "Pss:" { resident += $2 }
			END { print private, resident }' "${directories[@]/%//smaps_rollup}"
		find "${directories[@]/%//fd}" -lname '/memfd:*' -exec stat -Lc '%i %b %B' {} + |
			awk '!seen[$1]++ { bytes += $2 * $3 } END { print int(bytes / 1024) }'
		du -sk "$fabric_files" | cut -f1
	} 2>/dev/null | xargs || true
}

# Connections come and go, so each third is judged by the mean of its samples. A short run
# ends before the workers have warmed up, and only shows the figures.
compare_thirds() {
	awk -v measures="$measures" -v judge=$((seconds >= 60)) '
		BEGIN { count = split(measures, names, ",") }
		FNR == 1 { third++ }
		NF != count { print "a sample is incomplete: " $0; failed = 1 }
		{ samples[third]++; for (i = 1; i <= count; i++) sums[third, i] += $i }
		END {
			for (i = 1; i <= count; i++) {
				middle = sums[1, i] / samples[1]
				last = sums[2, i] / samples[2]
				grew = judge && last > 1.05 * middle
				printf "%s: %d in the middle third, %d in the last%s\n", names[i], middle, last,
					grew ? ", which is over 5% more" : ""
				failed = failed || grew || !middle
			}
			exit failed
		}' "$work/middle" "$work/last"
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

turn=0 stops=0 SECONDS=0
run_until $((seconds / 3)) first
run_until $((2 * seconds / 3)) middle
run_until "$seconds" last
continue_due $((turn + 16))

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
awk -v kills="$turn" -v stops="$stops" '$1 == "totals" { rounds += $2; calls += $3; cut += $4 }
	END { print kills " kills and " stops " stops; the last workers made " rounds \
		" checked rounds in " calls " calls, of which kills cut " cut " short" }' "$work"/*.log
rm "$work"/*.log
expect_nothing_left

compare_thirds || fail "the totals are not steady"
