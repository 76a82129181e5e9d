# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by tests of clusters. Behind the stand-in, PATH has an ssh that only leaves a mark, so
# that not even a broken stand-in lets a test reach the machine's own.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/../cli/common.sh"

mkdir "$work/bin"
printf '#!/bin/sh\n: >%q\nexit 255\n' "$work/wrong-ssh" >"$work/bin/ssh"
chmod +x "$work/bin/ssh"
PATH=$work/bin:$PATH

expect_only_the_stand_in() {
	[[ ! -e $work/wrong-ssh ]] || fail "something ran another ssh than the stand-in"
}

# Or Debian's mpiexec tries the machine's X displays, in search of GPUs.
export HWLOC_COMPONENTS=-gl
