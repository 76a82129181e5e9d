#!/bin/bash
# SPDX-License-Identifier: MIT
# libibverbs' ping-pong programs pass with their data check on, polling and sleeping.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

# More exchanges than receives, so that the programs have to post more.
options=(-c -n 200 -r 64 ${gid_index:+-g "$gid_index"})

for host in "${client_hosts[@]}"; do
	for kind in rc uc ud srq; do
		for waiting in '' -e; do
			run_pair "$host" "ibv_${kind}_pingpong" "${options[@]}" ${waiting:+"$waiting"}
			for side in server client; do
				expect_printed "$side" '^200 iters in '
				# A failed check does not change the exit status.
				! printed "$side" 'invalid data' || fail "the $side got wrong data"
			done
		done
	done
done
