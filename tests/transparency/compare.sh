#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: compare.sh SOFTHCA PROGRAM FIRST_SEED LAST_SEED [OPTION...]
# Runs each random program twice: by itself with memcpy(), and with RDMA under `softhca run OPTION...`.
# Both must print the same. The current directory should be on a disk, for the sake of direct I/O.
set -euo pipefail
if (($# < 4)); then
	echo "usage: $0 SOFTHCA PROGRAM FIRST_SEED LAST_SEED [OPTION...]" >&2
	exit 2
fi
softhca=$1 program=$2 first=$3 last=$4 steps=400
shift 4
work=$(mktemp -d -p "$PWD")
trap 'rm -rf "$work"' EXIT

# What docs/memory.md says that an option lets a program see. With no option, that is nothing.
visible=''
[[ $* != *share* ]] || visible+='/VmFlags/s/ (sh|ms|ac|nr|wf)\b//g;'
[[ $* != *--check* ]] || visible+='/VmFlags/s/ (rr|sr)\b//g; /^softhca: summary/d;'

failures=0
for ((seed = first; seed <= last; seed++)); do
	if ! timeout -k 5 120 "$program" memcpy "$seed" "$steps" "$work" 2>&1 |
		sed -E "$visible" >"$work/memcpy"; then
		echo "FAILED: seed $seed fails even without softhca"
		tail -n 3 "$work/memcpy"
		exit 1
	fi
	{
		timeout -k 5 120 "$softhca" run --private "$@" -- "$program" rdma "$seed" "$steps" "$work" ||
			echo "exit status $?"
	} 2>&1 | sed -E "$visible" >"$work/rdma"
	if ! diff -U4 "$work/memcpy" "$work/rdma" >"$work/difference"; then
		echo "FAILED: seed $seed; - is with memcpy, + with RDMA"
		sed -n 4,12p "$work/difference"
		echo "  ..."
		tail -n 3 "$work/rdma"
		((++failures))
	fi
done
echo "$failures of $((last - first + 1)) programs saw a difference"
((failures == 0))
