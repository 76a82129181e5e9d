#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: differential.sh WORKLOAD SPY
# The same random requests must look the same to the adapter, and complete the same, through the
# stock provider and through ours on either bus.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/../cli/common.sh"
workload=$1 spy=$2 model=$MATRIX_HCA

# record PROVIDER BUS SEED LIBRARY-PATTERN
record() {
	# shellcheck disable=SC2016
	softhca run --private --hca "$model" --provider "$1" --bus "$2" -- bash -c \
		'LD_PRELOAD=${LD_PRELOAD%"${LD_PRELOAD##*:}"}$1 exec timeout 120 "$2" "$3"' \
		- "$spy" "$workload" "$3" >"$work/$1-$2" 2>&1 ||
		fail "the workload failed on $1, $2: $(tail -n 5 "$work/$1-$2")"
	expect 0 "^provider .*/$4" head -n 1 "$work/$1-$2"
	sed -i 1d "$work/$1-$2"
}

for seed in 1 2; do
	record stock trap $seed 'lib(mlx4|mthca)[-.]'
	for kind in doorbell send receive cqe wc memory; do
		grep -q "^$kind " "$work/stock-trap" || fail "no $kind was recorded"
	done
	for bus in kick trap; do
		record own $bus $seed libsofthca_
		diff -U 3 "$work/stock-trap" "$work/own-$bus" >"$work/diff" ||
			fail "seed $seed differs: $(head -n 40 "$work/diff")"
	done
done
