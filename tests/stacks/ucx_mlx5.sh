#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: ucx_mlx5.sh rc|ud|dc [LOSS]
# ucx_perftest passes over a transport in which UCX writes the WQEs itself. LOSS is the
# percentage of packets that are lost; if none is, that draws a finding.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

# Without DEVX, UCX 1.22 moves an atomic's address for a key that it has not made.
export UCX_IB_INDIRECT_ATOMIC=n

# measure OPTION...
measure() {
	run_pair 2 ucx_perftest -n 500 -w 10 "$@"
	expect_printed client '^Final: +500 '
}

case ${1:-} in
ud) tests=('am_lat' 'am_bw -D bcopy -s 2000') ;;
rc | dc)
	# The longest short message goes through device memory, in a UCX that has taken some.
	longest=$("$SOFTHCA_COMMAND" run -- ucx_info -d -t "$1_mlx5" |
		awk '$2 == "am_short:" { print $4 }')
	tests=('am_lat' "am_bw -s $longest" 'put_bw -D zcopy -s 20000' 'get -D zcopy -s 20000' fadd)
	;;
*) fail "usage: $0 rc|ud|dc [LOSS]" ;;
esac

[[ -z ${2:-} ]] || export SOFTHCA_FAULT=drop:rate=$2%
for test in "${tests[@]}"; do
	# shellcheck disable=SC2086 # it is several words
	measure -d mlx5_0:1 -x "$1_mlx5" -t $test
done
UCX_TLS=$1_x measure -t tag_bw -s 100000
