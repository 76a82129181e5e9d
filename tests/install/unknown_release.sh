#!/bin/bash
# SPDX-License-Identifier: MIT
# On a libibverbs of an unknown release the message says so and points to --provider stock.
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"
make_work_directory

# expect_refusal SED_SCRIPT: on a copy of the real library with one name changed.
expect_refusal() {
	local output
	LC_ALL=C sed -E "$1" "$IBVERBS_LIBDIR/libibverbs.so.1" >"$work/libibverbs.so.1"
	! output=$("$softhca" run --private -- env LD_LIBRARY_PATH="$work" ibv_devinfo 2>&1) ||
		fail "a device appeared after $1"
	grep -E '^softhca: .*release.*--provider stock' <<<"$output" ||
		fail "after $1 the output was: $output"
}

# A new private ABI number: libibverbs asks for a plugin file that does not exist.
expect_refusal 's/-rdmav[0-9]{2}\.so/-rdmav99.so/g'
# A known number with other contents: the plugin is loaded, and declines.
expect_refusal 's/verbs_uninit_context/verbs_finish_context/g'
