#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: mlx5.sh pingpong|perftest
# The stock programs pass with on-demand paging, device memory and DC.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

# On demand, implicit, prefetched, and in device memory.
pingpong() {
	local options side
	for options in -o '-o -O' '-o -P' -j; do
		# shellcheck disable=SC2086 # they are several words
		run_pair 2 ibv_rc_pingpong -c -n 100 -r 32 ${gid_index:+-g "$gid_index"} $options
		for side in server client; do
			expect_printed "$side" '^100 iters in '
			# A failed check does not change the exit status.
			! printed "$side" 'invalid data' || fail "the $side got wrong data"
		done
	done
}

perftest() {
	local program options
	for options in '-c DC' --odp; do
		for program in ib_{send,write,read,atomic}_{lat,bw}; do
			# perftest itself refuses this.
			[[ $program/$options != ib_atomic_*/--odp ]] || continue
			# shellcheck disable=SC2086
			run_pair 2 "$program" -F -n 200 ${gid_index:+-x "$gid_index"} $options
			expect_printed client '^ *[0-9]+ +[0-9]+ +[0-9]+\.[0-9]+ '
		done
	done
}

case ${1:-} in
pingpong) pingpong ;;
perftest) perftest ;;
*) fail "usage: $0 pingpong|perftest" ;;
esac
