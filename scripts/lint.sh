#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs the linters on every tracked file.
#
# Usage: scripts/lint.sh BUILD_DIRECTORY, which has been configured with the tests.
set -euo pipefail

build=$(realpath "$1")
cd "$(dirname "$0")/.."
status=0

echo "layout"
scripts/layout.sh || status=1

echo "clang-format"
git ls-files -z '*.[ch]' '*.cpp' | xargs -0 clang-format --dry-run --Werror || status=1

echo "shellcheck"
git ls-files -z '*.sh' .ci/run completion/softhca |
	xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR || status=1

echo "clang-tidy"
# The analyser's default depth takes three times as long as CI can spare.
depth=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000})
# One file to a process: clang-tidy 14 carries state from one to the next, and then errs at random.
git ls-files -z '*.c' '*.cpp' |
	xargs -0 -P "$(nproc)" -n 1 clang-tidy --quiet "${depth[@]}" -p "$build" 2>&1 |
	sed '/ warnings\? generated\.$/d' || status=1

exit "$status"
