#!/bin/bash
# SPDX-License-Identifier: MIT
# An installation is complete, stays inside DESTDIR, and works with the checkout out of reach.
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"
enter_mount_namespace
make_work_directory

# expect_files PREFIX CONFIG_DIRECTORY DESTDIR
expect_files() {
	local file strays
	for file in bin/softhca "$LIBDIR"/softhca/{libsofthca-preload.so,valgrind.supp,default.supp} \
		"$LIBDIR"/libibverbs/libsofthca_{mlx4,mthca,cxgb3}.so \
		share/man/{man1/softhca.1,man7/softhca-providers.7} share/doc/softhca/usage.md \
		share/bash-completion/completions/softhca \
		include/softhca.h "$LIBDIR"/{libsofthca.so,pkgconfig/softhca.pc} share/man/man3/libsofthca.3; do
		[[ -f $3$1/$file ]] || fail "$1/$file is missing"
	done
	[[ -f $3$2/libibverbs.d/softhca_mlx4.driver ]] || fail "$2 has no driver file"
	strays=$(find "$3" ! -type d ! -path "$3$1/*" ! -path "$3$2/*")
	[[ -z $strays ]] || fail "outside $1: $strays"
	! grep -rlF "$3" "$3" || fail "DESTDIR is written into those files"
}

# A plugin is loaded into every verbs program of the machine.
expect_modest_plugins() {
	local plugin
	for plugin in "$1"/libsofthca_{mlx4,mthca,cxgb3}-rdmav{34,57,59,64,65}.so; do
		[[ -f $plugin ]] || fail "$plugin is missing"
		! nm -D --defined-only "$plugin" | grep -vE ' (__|_init|_fini|_end|_edata)' ||
			fail "$plugin exports those symbols"
	done
}

install_to /usr "$work/system"
expect_modest_plugins "$work/system/usr/$LIBDIR/libibverbs"
expect_files /usr "$(config_directory /usr)" "$work/system"
install_to "$work/prefix" "$work/stage"
[[ ! -e $work/prefix ]] || fail "DESTDIR was ignored"
expect_files "$work/prefix" "$(config_directory "$work/prefix")" "$work/stage"
mv "$work/stage$work/prefix" "$work/prefix"

cd "$work"
mount -t tmpfs tmpfs "$BUILD_DIR"
mount -t tmpfs tmpfs "$SOURCE_DIR"
for prefix in "$work/system/usr" "$work/prefix"; do
	"$prefix/bin/softhca" doctor || fail "the installation in $prefix does not work"
done
