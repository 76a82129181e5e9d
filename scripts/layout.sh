#!/bin/bash
# SPDX-License-Identifier: MIT
# Checks what CONTRIBUTING.md asks of files and folders, and no compiler sees.
set -euo pipefail

cd "$(dirname "$0")/.."

complaints() {
	git ls-files -z 'simulator/*.[ch]' | xargs -0 dirname | sort | uniq -c |
		awk '$1 > 20 { print $2 ": " $1 " sources and headers; sort them into folders of 20" }'

	git ls-files -z '*.[ch]' | xargs -0 awk '
		FNR == 701 { print FILENAME ": more than 700 lines; split it" }'

	git ls-files -z '*.[ch]' '*.cpp' | xargs -0 awk '
		FNR == 2 && !/^\/[*\/]/ { print FILENAME ": say its job in a comment below the licence" }'

	# The build cannot refuse these, since the kernel's headers include them in turn.
	git grep -nE '#include "simulator/(hca|observe/check|transport|wire|memory|faults|fabric)/' \
		simulator/preload | sed 's|$|: go through kernel/ or bus/|' || true

	git grep -nE '\(\((con|de)structor|pthread_atfork\(' simulator ':!*/steps.c' |
		sed 's|$|: add a row to simulator/preload/steps.c instead|' || true
}

found=$(complaints)
[ -z "$found" ] || {
	echo "$found"
	exit 1
}
