#!/bin/bash
# SPDX-License-Identifier: MIT
# What run and env export, how runs nest, and how the command finds its files.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/common.sh"
libraries=$(realpath "$(dirname "$command_path")/../lib/softhca")

# The user's values survive, as text.
hostile=$'a\'b "c" $(touch '$work$'/ran) `x` \\ \nd'
expect 0 '' env VALGRIND_OPTS="$hostile" KEPT="$hostile" sh -c \
	'eval "$(softhca env --private)"; test "${VALGRIND_OPTS%"$KEPT"}" != "$VALGRIND_OPTS"'
[[ ! -e $work/ran ]] || fail "a value was run as a command"
expect 0 'libm.so.6:[^:]*/libsofthca-preload.so$' \
	env LD_PRELOAD=libm.so.6 softhca run --private -- printenv LD_PRELOAD
expect 0 "^mine:$libraries/libsofthca_mlx4" \
	env RDMAV_DRIVERS=mine softhca run --private -- printenv RDMAV_DRIVERS
expect 0 ':detect_leaks=0$' env ASAN_OPTIONS=detect_leaks=0 \
	softhca run --private -- printenv ASAN_OPTIONS

# A shell with the exports needs no parent, and its last program tidies up.
expect 0 'mlx4_0' sh -c "eval \"\$(softhca env --fabric $fabric --host 5)\"; ibv_devices"
[[ ! -e $fabric_files ]] || fail "$fabric_files was left behind"
expect 0 '^host5 mlx4_0$' sh -c 'eval $(softhca env --private --host 5)
	cat /sys/class/infiniband/mlx4_0/node_desc'

# Nothing piles up, and nothing of an outer run leaks into an inner one that overrides it.
once=$(softhca run --fabric "$fabric" -- env | grep -v '^_=' | sort)
twice=$(softhca run --fabric "$fabric" -- softhca run -- env | grep -v '^_=' | sort)
[[ $once == "$twice" ]] || fail "nesting changed: $(diff <(echo "$once") <(echo "$twice"))"
expect 1 '^$' softhca run --private -- softhca run --provider stock -- printenv RDMAV_DRIVERS
expect 0 '^pci:v000015B3' softhca run --private --bus kick -- softhca run --provider stock -- \
	cat /sys/class/infiniband/mlx4_0/device/modalias
expect 1 '^$' softhca run --private --provider stock -- softhca run --provider own -- \
	printenv SOFTHCA_BUS

# Children of a private run share its fabric, unless they ask for their own.
expect 0 '^\[1,2,3\]$' softhca run --private -- sh -c 'softhca run --host 2 -- true
	SOFTHCA_HOST=3 ibv_devices >/dev/null
	softhca status --json | jq -c "[.hosts[].host]"'
expect 0 '' softhca run --private -- sh -c \
	'test "$(softhca run --private -- printenv SOFTHCA_FABRIC)" != "$SOFTHCA_FABRIC"'

# A host keeps its first adapters. Only an explicit wish conflicts with them.
hold --host 2 --hca mlx4,mlx4
expect 0 'mlx4_0.*mlx4_1' softhca run --fabric "$fabric" --host 2 -- ibv_devices
expect 0 'mlx4_1' softhca run --fabric "$fabric" --hca mlx4 -- softhca run --host 2 -- ibv_devices
expect 0 'mlx4_1' softhca run --fabric "$fabric" -- env SOFTHCA_HOST=2 ibv_devices
conflict="host 2 of fabric $fabric already has mlx4,mlx4, not mlx4"
expect 125 "$conflict" softhca run --fabric "$fabric" --host 2 --hca mlx4 --quiet -- true
expect 125 "$conflict" softhca env --fabric "$fabric" --host 2 --hca mlx4
release
[[ ! -e $fabric_files ]] || fail "$fabric_files was left behind"

# copy_to PREFIX: lays the files out as an installation does.
copy_to() {
	mkdir -p "$1"/{bin,lib/softhca,lib/libibverbs}
	cp "$command_path" "$1/bin"
	cp "$libraries/libsofthca-preload.so" "$1/lib/softhca"
	cp -P "$libraries"/libsofthca_* "$1/lib/libibverbs"
}
copy_to "$work/it's"
ln -s "$work/it's/bin/softhca" "$work/link"
expect 0 'mlx4_0' sh -c 'eval "$("$0" env --private)"; ibv_devices' "$work/link"
rm "$work/it's"/lib/libibverbs/*-rdmav*
expect 0 'do not know this release of libibverbs; use --provider stock' \
	"$work/link" run --private -- ibv_devices
rm "$work/it's/lib/softhca/libsofthca-preload.so"
expect 125 'cannot find libsofthca-preload.so' "$work/link" run --private -- true
for bad in ' ' ':' ';' '$'; do
	copy_to "$work/a${bad}b"
	expect 125 "cannot carry the '[$bad]'" "$work/a${bad}b/bin/softhca" run --private -- true
done
