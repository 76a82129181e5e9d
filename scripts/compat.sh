#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs one build's verbs and CM tests on conda-forge's builds of other rdma-core releases.
#
# Usage: scripts/compat.sh BUILD_DIRECTORY [RELEASE...]
set -euo pipefail

build=$(realpath "${1:?usage: $0 BUILD_DIRECTORY [RELEASE...]}")
shift
# Together they have every layout of providers/common/library.c.
(($#)) || set -- 53 57 59 63 64 65

if ! command -v micromamba >/dev/null; then
	echo "compat.sh: install micromamba, which fetches the releases from conda-forge" >&2
	exit 1
fi

# test_release RELEASE
test_release() (
	prefix=$build/compat/$1
	[[ -e $prefix/lib/libibverbs.so.1 ]] ||
		micromamba create --quiet --yes --prefix "$prefix" --override-channels \
			--channel conda-forge "rdma-core=$1" || exit
	export LD_LIBRARY_PATH=$prefix/lib PATH=$prefix/bin:$PATH

	loaded=$("$build/lib/softhca/softhca-probe" release)
	echo "=== $loaded"
	if [[ $loaded != *" $1."* ]]; then
		echo "compat.sh: that is not release $1" >&2
		exit 1
	fi
	# Releases differ in how they call a provider, which the providers have in common. Each has
	# its own libmlx5.
	ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error \
		--label-regex '^(verbs|cm|netlink)$' --label-exclude '^long$' \
		--tests-regex '/mlx4/kick$|/mlx5|^cm/(connect|tools)/|^verbs/(cq|query|rnr)/|^netlink/requests/'
)

failed=()
for release; do
	test_release "$release" || failed+=("$release")
done
if ((${#failed[@]})); then
	echo "compat.sh: failed on rdma-core ${failed[*]}" >&2
	exit 1
fi
echo "compat.sh: passed on rdma-core $*"
