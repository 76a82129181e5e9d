#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: instrumented.sh gcc|clang|valgrind
# A user's program runs as it is under each checking tool. The tool is silent about a correct
# program, and still finds the program's own mistakes.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/../cli/common.sh"
here=$(dirname "$0")
tool=$1
unset ASAN_OPTIONS TSAN_OPTIONS UBSAN_OPTIONS

command -v "$tool" >/dev/null || {
	echo "$tool is not installed"
	exit 77
}

# build COMPILER FLAG...
build() {
	"$@" -gdwarf-4 -O1 -pthread -I"$here/../.." -o "$work/program" \
		"$here/program.c" "$here/loopback.c" -libverbs -lrdmacm
}

# is_silent WAYS COMMAND...
is_silent() {
	local way
	for way in $1; do
		expect 0 '^$' timeout 200 softhca run --private "$way" -- "${@:2}"
	done
}

# finds STATUS PATTERN COMMAND...: on the trap bus, which is the one that takes signals.
finds() {
	expect "$1" "$2" timeout 200 softhca run --private --bus trap -- "${@:3}"
}

all_ways='--bus=kick --bus=trap --provider=stock --hca=mthca --check'

if [[ $tool == valgrind ]]; then
	build cc
	# Which bytes are defined is known only to a build with valgrind's client requests.
	memcheck=(valgrind -q --error-exitcode=9 --undef-value-errors=no)
	is_silent '--bus=kick --provider=stock' "${memcheck[@]}" "$work/program"
	finds 9 '^==[0-9]+== Invalid write of size 1' "${memcheck[@]}" "$work/program" overflow
	exit
fi

build "$tool" -fsanitize=address,undefined -fno-sanitize-recover=all
is_silent "$all_ways" "$work/program"
is_silent --bus=trap env ASAN_OPTIONS=detect_stack_use_after_return=1 "$work/program"
finds 0 '^(==[0-9]+==Running thread [^=]*)*$' "$work/program" fork
finds 1 'heap-buffer-overflow' "$work/program" overflow
finds 1 'AddressSanitizer: SEGV on unknown address 0x0+10 ' "$work/program" wild

build "$tool" -fsanitize=undefined -fno-sanitize-recover=all
is_silent "$all_ways" "$work/program"
finds 1 'signed integer overflow' "$work/program" arithmetic

# Older runtimes cannot cope with all the address randomisation of newer kernels.
build "$tool" -fsanitize=thread
is_silent "$all_ways" setarch -R "$work/program"
is_silent --hca=mlx5 env MLX5_CQE_SIZE=128 setarch -R "$work/program" inline
finds 66 'data race.*#0 race' setarch -R "$work/program" race
finds 66 'ThreadSanitizer: SEGV' setarch -R "$work/program" wild
