#!/bin/bash
# SPDX-License-Identifier: MIT
# api.sh BUILD_DIRECTORY [COMPILER_OPTION...]: builds against the installed API, by pkg-config.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/../cli/common.sh"

build=$1
shift

# In C, against the build tree.
read -ra flags < <(PKG_CONFIG_PATH=$build/lib/pkgconfig pkg-config --cflags --libs softhca)
cc -std=c99 -pedantic -Wall -Wextra -Werror "$@" -o "$work/in-c" -x c - "${flags[@]}" \
	<<<$'#include <softhca.h>\nint main(void) { return softhca_is_present(); }'

# In C++, against an installation. Its pkg-config file has absolute paths only if it is for /usr.
DESTDIR=$work cmake -P "$build/api/cmake_install.cmake" >/dev/null
installed=$(dirname "$(find "$work" -name softhca.pc)")
grep -q pcfiledir "$installed/softhca.pc" || export PKG_CONFIG_SYSROOT_DIR=$work
read -ra flags < <(PKG_CONFIG_PATH=$installed pkg-config --cflags --libs softhca)
c++ -std=c++11 -pedantic -Wall -Wextra -Werror "$@" -o "$work/api" "$(dirname "$0")/api.cpp" \
	"${flags[@]}"
export LD_LIBRARY_PATH=$installed/..

expect 0 '^present: 0.typo: ENODEV, this process has no simulated adapters.*count: ENODEV' \
	"$work/api"
expect 0 '^present: 1
typo: EINVAL, "link-dwon" is not a fault; the faults are drop, .*, clear
null: EINVAL, "" is not a fault.*
count: 1
remove: 0
again: ENOENT, no fault has that handle.*
invented: ENOENT.*
softhca: fault: .* wc-error:nth=5 on host 1 never fired: it saw 0 send requests' \
	softhca run --private -- "$work/api"
