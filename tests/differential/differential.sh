#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: differential.sh PROGRAM FIRST_SEED COUNT
# Runs the same random requests over the local link and over the wire, and compares the outcomes.
# With DIFFERENTIAL_KEEP set, the logs and captures are left in that directory.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/../wire/network.sh"

program=$1 last=$(($2 + $3 - 1)) batch=200
results=${DIFFERENTIAL_KEEP:-$work}
export HARNESS_PATIENCE=${HARNESS_PATIENCE:-3} HARNESS_LAYOUTS=hosts

# The MTU of a simulated Ethernet, and no TCP option that would make segments smaller than there.
make_network 2 9000
for machine in 1 2; do
	nsenter --net="/run/netns/machine$machine" sh -c 'echo 0 >/proc/sys/net/ipv4/tcp_timestamps'
done

# run NAME [capture]: in a subshell, for the sake of the variables.
run() (
	[[ $1 != wire ]] || spread_harness
	rm -f "$results/$1".*
	if [[ ${2:-} ]]; then
		export HARNESS_PREFIX_0="${HARNESS_PREFIX_0:-} env SOFTHCA_PCAP=$results/$1.pcapng"
	fi
	DIFFERENTIAL_LOG=$results/$1 "$program" >"$work/$1.log" 2>&1 || fail "the $1 run has failed"
	rm "$work/$1.log"
)

for ((first = $2; first <= last; first += batch)); do
	export DIFFERENTIAL_SEEDS="$first $((last - first < batch ? last - first + 1 : batch))"
	# A capture turns the local link's short cuts off, so it runs once without.
	run local
	run captured capture
	run wire capture
	python3 -B "$(dirname "$0")/compare.py" "$results" ||
		fail "to repeat one seed: SOFTHCA_HCA=$model SOFTHCA_COMMAND=$SOFTHCA_COMMAND $0 $program SEED 1"
done
expect_nothing_left
