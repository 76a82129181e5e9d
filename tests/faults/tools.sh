#!/bin/bash
# SPDX-License-Identifier: MIT
# The distribution's programs under faults.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

# Each of these checks the bytes that it gets.
export SOFTHCA_SEED=3
SOFTHCA_FAULT=drop:rate=0.05 run_pair 2 ibv_rc_pingpong -n 40 -s 20000 -c -e
SOFTHCA_FAULT=delay:time=1ms,jitter=1ms run_pair 1 ibv_ud_pingpong -n 20 -c -e

SOFTHCA_FAULT=rate:gbps=0.5 run_pair 2 ib_write_bw -F -n 100 --report_gbits
awk '$1 == 65536 { found = 1; exit !($4 > 0 && $4 <= 0.51) } END { if (!found) exit 1 }' \
	"$work/client.log" || fail "ib_write_bw was faster than its link"

# A cut under traffic, watched by a third program.
start watcher 2 stdbuf -oL ibv_asyncwatch
await "the watcher" printed watcher 'async event FD'
start_pair 2 ib_write_bw -F -D 100 -s 4096 -u 10
moving() {
	"$SOFTHCA_COMMAND" status --json | grep -Eq '"sends_done": [1-9]'
}
await "traffic" moving
"$SOFTHCA_COMMAND" fault --host 2 link-down
! wait "${pids[client]}" || fail "the client outlived its link"
expect_printed client 'Failed status 12'
expect_printed client 'unreachable-peer: .*the link of .* on host 2 is down'
kill "${pids[server]}" 2>/dev/null || true
wait "${pids[server]}" || true
await "the port event" printed watcher 'IBV_EVENT_PORT_ERR.*port 1'
"$SOFTHCA_COMMAND" fault --host 2 link-up
await "the port event" printed watcher 'IBV_EVENT_PORT_ACTIVE.*port 1'
start_pair 2 ibv_rc_pingpong -n 10 -c -e
finish client
finish server
kill "${pids[watcher]}"
wait "${pids[watcher]}" || true
expect_nothing_left
