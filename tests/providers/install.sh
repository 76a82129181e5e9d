#!/bin/bash
# SPDX-License-Identifier: MIT
# Checks what the "providers" component installs. Usage: install.sh BUILD_DIRECTORY LIBDIR
set -euo pipefail

build=$1
libdir=$2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

fail() {
	echo "install.sh: $*" >&2
	exit 1
}

# check PREFIX CONFIG_DIRECTORY START_OF_DRIVER_NAME
check() {
	DESTDIR=$stage cmake --install "$build" --prefix "$1" --component providers >/dev/null
	for name in softhca_mlx4 softhca_mthca softhca_cxgb3; do
		line=$(cat "$stage$2/$name.driver")
		[ "$line" = "driver $3$name" ] || fail "under $1 the driver file says '$line'"
		for abi in 34 57 59 64 65; do
			plugin=$stage$1/$libdir/libibverbs/lib$name-rdmav$abi.so
			[ -f "$plugin" ] || fail "$plugin is missing"
		done
		exports=$(nm -D --defined-only "$plugin" | grep -vE ' (__|_init|_fini)' || true)
		[ -z "$exports" ] || fail "$name exports $exports"
	done
}

check /usr /etc/libibverbs.d ""
check /opt/rdma /opt/rdma/etc/libibverbs.d "/opt/rdma/$libdir/libibverbs/lib"
