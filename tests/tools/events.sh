#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: events.sh RUNS lat|bw...
# perftest sleeps on completion events, with each end pinned to a CPU. The two then run in step, so
# that one event too many or too few for a completion adds up until a CQ overruns or an end hangs.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

runs=${1:?usage: $0 RUNS lat|bw...}
shift
read -ra cpus < <(python3 -c 'import os; print(*os.sched_getaffinity(0))')
options=(-e -F -n 20000 -s 64 ${gid_index:+-x "$gid_index"})
[[ $model != cxgb3 ]] || options+=(-R)

for kind; do
	for ((run = 1; run <= runs; run++)); do
		port=$(free_port)
		command=("ib_send_$kind" "${options[@]}" -p "$port")
		echo "run $run of $runs: ${command[*]}"
		start server 1 taskset -c "${cpus[0]}" "${command[@]}"
		await "the server to listen" listening "$port"
		start client 2 taskset -c "${cpus[-1]}" "${command[@]}" "$(address_of 1)"
		finish client
		finish server
		expect_printed client '^ *64 +20000 +[0-9]+\.[0-9]+ '
		expect_nothing_left
	done
done
