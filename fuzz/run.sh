#!/bin/bash
# SPDX-License-Identifier: MIT
# Builds the fuzzers with clang, runs each on a CPU of its own, and reports executions and coverage.
#
# Usage: fuzz/run.sh [SECONDS [TARGET...]]
# FUZZ_BUILD names the build directory, which keeps the grown corpora, the logs and any findings.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=${FUZZ_BUILD:-$root/build/libfuzzer}
seconds=${1:-60}
if ! [[ $seconds =~ ^[1-9][0-9]*$ ]]; then
	echo "run.sh: \"$seconds\" is not a number of seconds; usage: run.sh [SECONDS [TARGET...]]" >&2
	exit 2
fi

# The code that each target is aimed at, and over which its coverage is counted.
declare -A aims=(
	[cm]='simulator/kernel/cm/!(faults|trace).c simulator/kernel/cm/!(link)/*.c simulator/kernel/cm/link/local.c'
	[cqe]='providers/*/poll.c providers/*/cq.h'
	[decoder]='simulator/bus/@(decode_*|assembly).c'
	[iwarp]='simulator/transport/link/iwarp/*.c simulator/transport/packets/rdmap.c simulator/wire/@(mpa|ddp).c simulator/kernel/cm/link/tcp_*.c'
	[mad]='simulator/kernel/cm/link/@(mad|mad_link|mad_receive).c simulator/kernel/cm/protocol/@(ib|sidr).c'
	[netlink]='simulator/kernel/netlink/@(nldev*|rdma_socket|reply|resources).c'
	[options]='simulator/kernel/settings.c simulator/faults/syntax.c'
	[roce]='simulator/transport/link/roce/roce_@(port|requester|responder).c simulator/transport/packets/infiniband.c simulator/wire/roce/roce_@(packet|icrc).c'
	[sequence]='simulator/transport/*/@(requester|infiniband|responder|receive|error|cq).c providers/@(mlx4|mthca)/@(post|poll).c'
	[uverbs]='simulator/kernel/uverbs/!(faults|leaks|waits).c simulator/kernel/uverbs/commands/*.c simulator/hca/!(mlx5)/driver.c simulator/transport/objects/modify.c'
	[uverbs_mlx5]='simulator/hca/mlx5/@(context|dc|dm|driver|methods).c'
	[wqe]='simulator/hca/@(mlx4|mthca)/@(wqe|registers|cqe).c simulator/hca/mellanox.[ch] simulator/transport/rules/raw.c'
	[wqe_mlx5]='simulator/hca/mlx5/@(send_queue|wqe|describe|registers|cqe).c'
	[wqe_t3]='simulator/hca/cxgb3/@(queues|model).c'
)
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(printf '%s\n' "${!aims[@]}" | sort)
for target in "${targets[@]}"; do
	if [ -z "${aims[$target]:-}" ]; then
		echo "run.sh: \"$target\" is not a target; the choices are ${!aims[*]}" >&2
		exit 2
	fi
done

mkdir -p "$build"
build=$(cd "$build" && pwd)
work=$build/work
instrument='-fsanitize=fuzzer-no-link -fprofile-instr-generate -fcoverage-mapping'
if ! {
	cmake -S "$root" -B "$build" -DCMAKE_C_COMPILER=clang -DWITH_LIBFUZZER=ON \
		-DSANITIZE=address,undefined -DCMAKE_C_FLAGS="$instrument" &&
		cmake --build "$build" --target "${targets[@]/#/fuzz-}" --parallel "$(nproc)"
} >"$build/log" 2>&1; then
	tail -n 40 "$build/log" >&2
	echo "run.sh: the fuzzers did not build; all of the output is in $build/log" >&2
	exit 1
fi

# Under SOFTHCA_CHECK the command exits with this, since the inputs break rules on purpose.
check_failed=3

# start TARGET OPTION...
start() {
	UBSAN_OPTIONS=print_stacktrace=1 "$build/fuzz/fuzz-$1" -artifact_prefix="$work/$1/findings/" \
		-timeout=120 -max_len=1024 -len_control=20 "${@:2}" \
		"$work/$1/corpus" "$root/fuzz/corpus/$1" || [ $? -eq "$check_failed" ]
}

fuzz() {
	local TIMEFORMAT='%0U %0S'
	mkdir -p "$work/$1"/{corpus,findings}
	{ time LLVM_PROFILE_FILE=/dev/null start "$1" -max_total_time="$seconds" \
		-print_final_stats=1 >"$work/$1/log" 2>&1; } 2>"$work/$1/time"
}

# Prints the lines that the corpus reaches, as a percentage, and the lines that there are.
coverage() {
	local objects=() sources library
	shopt -s extglob
	# shellcheck disable=SC2206 # the aims are patterns
	cd "$root" && sources=(${aims[$1]})
	for library in "$build"/lib/softhca/*.so; do
		[ -L "$library" ] || objects+=(-object "$library")
	done
	rm -f "$work/$1"/*.profraw
	LLVM_PROFILE_FILE=$work/$1/%m.profraw start "$1" -runs=0 >/dev/null 2>&1
	"$(clang -print-prog-name=llvm-profdata)" merge -o "$work/$1/profile" "$work/$1"/*.profraw
	set -- "$work/$1" -instr-profile "$work/$1/profile" "$build/fuzz/fuzz-$1" "${objects[@]}" "${sources[@]}"
	"$(clang -print-prog-name=llvm-cov)" show "${@:2}" >"$1/lines" 2>/dev/null
	"$(clang -print-prog-name=llvm-cov)" report "${@:2}" 2>/dev/null |
		tee "$1/coverage" | awk '$1 == "TOTAL" { print $10, $8 }'
}

# libFuzzer counts time by the clock, so targets that shared a CPU would each get a part of it.
for target in "${targets[@]}"; do
	while (($(jobs -rp | wc -l) >= $(nproc))); do
		wait -n
	done
	rm -f "$work/$target/passed"
	{ ! fuzz "$target" || touch "$work/$target/passed"; } &
done
wait

row() { printf '%-11s %11s %12s %9s %9s\n' "$@"; }
row target executions 'CPU seconds' coverage 'of lines'
status=0
for target in "${targets[@]}"; do
	if [ ! -e "$work/$target/passed" ]; then
		status=1
		printf '%-11s FAILED: see %s\n' "$target" "$work/$target/log"
		continue
	fi
	read -r user system <"$work/$target/time"
	read -r percent lines < <(coverage "$target")
	row "$target" "$(awk '/^stat::number_of_executed_units/ { print $2 }' "$work/$target/log")" \
		$((user + system)) "$percent" "$lines"
done
exit "$status"
