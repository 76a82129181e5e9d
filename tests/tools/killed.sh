#!/bin/bash
# SPDX-License-Identifier: MIT
# After kill -9 of a server its client fails with "retry exceeded", and the fabric goes on working.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

gid=(${gid_index:+-x "$gid_index"})

# kill_program NAME: the program itself, at the end of the chain of wrappers that started it.
kill_program() {
	local pid=${pids[$1]} child
	while child=$(pgrep -P "$pid"); do
		pid=$child
	done
	kill -KILL "$pid"
	! wait "${pids[$1]}" 2>/dev/null || fail "the $1 survived"
}

start_endless_stream() {
	start_pair "$1" stdbuf -oL ib_write_bw -F "${gid[@]}" -u 10 -s 4096 -D 100
	await "the stream to start" printed client '#bytes'
}

expect_new_run_works() {
	start_pair "$1" ibv_rc_pingpong -c -e -n 20 ${gid_index:+-g "$gid_index"}
	finish client
	finish server
}

for host in "${client_hosts[@]}"; do
	# A bystander keeps the fabric, with whatever the dead have left in it.
	start bystander 3 ibv_asyncwatch
	await "the bystander" printed bystander 'async event FD'

	start_endless_stream "$host"
	kill_program server
	! wait "${pids[client]}" || fail "the client did not notice"
	expect_printed client 'Failed status 12:'
	expect_printed client '^softhca: unreachable-peer: '
	expect_new_run_works "$host"

	# When the last user is killed too, the next run takes over what is left and removes it.
	kill_program bystander
	expect_new_run_works "$host"
	expect_nothing_left
done
