#!/bin/bash
# SPDX-License-Identifier: MIT
# Builds doorbell/ and the providers for other CPUs, checks from the disassembly that each register
# store is the intended instruction, and runs the doorbell tests under qemu-user.
#
# Usage: tests/doorbell/cross.sh [BUILD_DIRECTORY]
# Needs Debian's gcc-CPU-linux-gnu and libc6-dev-*-cross for i686, aarch64 and s390x, and qemu-user.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
out=${1:-$root/build/cross}
flags=(-std=gnu11 -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I"$root")
# Keeps the guard's own loads and stores out of the counts.
probe_flags=(-fno-stack-protector -fno-pic -ffunction-sections)

fail() {
	echo "cross.sh: $cpu: $*" >&2
	exit 1
}

# expect COUNT PATTERN FUNCTION: that many of the probe function's instructions match.
expect() {
	local listing found
	listing=$("$cpu-linux-gnu-objdump" -d --no-show-raw-insn --disassemble="$3" "$dir/probe.o")
	grep -q "<$3>:" <<<"$listing" || fail "$3 is missing"
	found=$(grep -cP "^\s+[0-9a-f]+:\s+($2)" <<<"$listing" || true)
	[ "$found" = "$1" ] || fail "$3 has $found of '$2', not $1:"$'\n'"$listing"
}

# run RESULT PROGRAM [QEMU_OPTION...]: the tests pass, and take the path that RESULT names.
run() {
	local result
	result=$(timeout 120 "qemu-${cpu/i686/i386}" "${@:3}" "$dir/$2") || fail "$2 failed"
	[ "$result" = "$1" ] || fail "$2 ran as '$result', not '$1'"
	echo "$cpu: $2 ${*:3}: $result"
}

check_x86_64() {
	expect 1 'mov +%(e..|r\d+d),\(%r(?!sp)' probe_ring32
	expect 1 'mov +%r(.[xi]|\d+),\(%r(?!sp)' probe_ring64
	expect 0 'mov +%(e..|r\d+d),\w*\(%r(?!sp)' probe_ring64
	expect 8 'mov +%r(.[xi]|\d+),\(' probe_copy
	expect 0 'call|jmp|rep|.*%[xyz]mm' probe_copy
}

check_i686() {
	expect 1 'movlps +%xmm0,\(' mmio_store64
	expect 0 'call|rep|.*%xmm|movb|mov +%.[lh],' probe_copy
	run "little-endian, one store" native
	run "little-endian, two halves" native -cpu pentium2
	run "little-endian, two halves" portable
}

check_aarch64() {
	expect 1 'dmb\s+oshst' probe_ring32
	expect 1 'str\s+w\d+, \[x\d+\]' probe_ring32
	expect 1 'dmb\s+oshst' probe_ring64
	expect 1 'str\s+x\d+, \[x\d+\]' probe_ring64
	expect 0 'st[rp]\s+w\d+, .*\[x' probe_ring64
	expect 8 'str\s+x\d+, \[x\d+\]$' probe_copy
	expect 8 'st|bl?\s' probe_copy
	run "little-endian, one store" native
	run "little-endian, one store" portable
}

check_s390x() {
	expect 1 'st\s+%r\d+,0\(%r(?!15)' probe_ring32
	expect 1 'stg\s+%r\d+,0\(%r(?!15)' probe_ring64
	expect 8 'stg\s+%r\d+,\d+\(%r2\)' probe_copy
	expect 0 'mvc|brasl|jg' probe_copy
	run "big-endian, one store" native
}

build_providers() {
	cmake -S "$root" -B "$dir" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$cpu" \
		-DCMAKE_C_COMPILER="$cpu-linux-gnu-gcc" -DCMAKE_BUILD_TYPE=MinSizeRel \
		-DWITH_SIMULATOR=OFF -DBUILD_TESTING=OFF -DWITH_WERROR=ON >/dev/null
	cmake --build "$dir" --parallel "$(nproc)" >"$dir/build.log" 2>&1 ||
		fail "the providers do not build:"$'\n'"$(cat "$dir/build.log")"
}

for cpu in x86_64 i686 aarch64 s390x; do
	dir=$out/$cpu
	cc=("$cpu-linux-gnu-gcc" "${flags[@]}")
	command -v "${cc[0]}" >/dev/null || fail "install gcc-${cpu/_/-}-linux-gnu"
	mkdir -p "$dir"
	"${cc[@]}" "${probe_flags[@]}" -c -o "$dir/probe.o" "$root/tests/doorbell/probe.c"
	if [ "$cpu" != x86_64 ]; then
		test=(-static -pthread "$root/tests/doorbell/stores.c")
		"${cc[@]}" "${test[@]}" -o "$dir/native"
		"${cc[@]}" "${test[@]}" -DDOORBELL_PORTABLE -o "$dir/portable"
		build_providers
	fi
	"check_$cpu"
	echo "$cpu: ok"
done
