#!/bin/sh
# Usage: emulate.sh PROGRAM COMPILER-ARGUMENT...
# Builds a test for AArch64 and runs it under qemu-user.
set -eu

for tool in aarch64-linux-gnu-gcc qemu-aarch64; do
	command -v "$tool" >/dev/null || {
		echo "$tool is not installed"
		exit 77
	}
done
program=$1
shift
aarch64-linux-gnu-gcc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -static -o "$program" "$@"
exec qemu-aarch64 "$program"
