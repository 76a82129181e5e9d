#!/bin/bash
# SPDX-License-Identifier: MIT
# The man pages format without warnings, and softhca(1) has exactly the entries of --help.
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"

for page in "$BUILD_DIR"/man/*.[1-8]; do
	warnings=$(groff -man -ww -z "$page" 2>&1)
	[[ -z $warnings ]] || fail "$warnings"
done

# entries SECTION: the first word of each tagged paragraph.
entries() {
	sed -n "/^\.SH $1\$/,/^\.SH / { /^\.TP/ { n; p } }" "$BUILD_DIR/man/softhca.1" |
		sed -E 's/^\.B[IR]? //; s/\\f.//g; s/\\-/-/g; s/[ :[].*//'
}

# compare SECTION, with what --help lists on standard input
compare() {
	diff --label=--help --label=softhca.1 -u <(sort -u) <(entries "$1" | sort) ||
		fail "$1 of softhca.1 differs from --help"
}

commands | compare COMMANDS
models | compare MODELS
fault_kinds | compare FAULTS
diff --label=softhca.h --label=libsofthca.3 -u \
	<(grep -E '^[a-z].*\(' "$SOURCE_DIR/api/softhca.h" | sort) \
	<(sed -n '/^\.nf/,/^\.fi/ { s/^\.BI\? //; s/" \| \([)]\)/\1/g; s/"//g; /(/p }' \
		"$BUILD_DIR/man/libsofthca.3" | sort) || fail "libsofthca.3 differs from the header"
for command in $(commands); do
	options_of "$command"
done | compare OPTIONS
