#!/bin/bash
# SPDX-License-Identifier: MIT
# With RDMAV_DRIVERS unset, libibverbs loads each provider through its driver file.
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"
enter_mount_namespace
make_work_directory

describe_device() {
	"$softhca" run --private --hca "$1" -- env -u RDMAV_DRIVERS LD_DEBUG=files ibv_devinfo 2>&1
}

# expect_loading DRIVER_FILES START_OF_DRIVER_NAME PLUGIN_DIRECTORY
expect_loading() {
	local provider file output
	for provider in mlx4 mthca cxgb3; do
		file=$1/softhca_$provider.driver
		[[ $(<"$file") == "driver $2softhca_$provider" ]] || fail "$file says: $(<"$file")"
		! describe_device $provider >/dev/null || fail "$provider works with no driver file"
		cp "$file" "$work/config"
		output=$(describe_device $provider) || fail "$file does not load $provider"
		[[ $output == *"calling init: $3/libsofthca_$provider-rdmav"* ]] ||
			fail "$provider did not come from $3"
		[[ $output == *PORT_ACTIVE* ]] || fail "$provider shows no active port"
		rm "$work"/config/*
	done
}

mkdir "$work/config"
mount --bind "$work/config" /etc/libibverbs.d

install_to "$work/prefix" "$work/stage"
ln -s "$work/stage$work/prefix" "$work/prefix"
plugins=$work/prefix/$LIBDIR/libibverbs
expect_loading "$work/stage$(config_directory "$work/prefix")/libibverbs.d" "$plugins/lib" "$plugins"

install_to /usr "$work/system"
mount --bind "$work/system/usr/$LIBDIR/libibverbs" "$IBVERBS_LIBDIR/libibverbs"
expect_loading "$work/system$(config_directory /usr)/libibverbs.d" "" "$IBVERBS_LIBDIR/libibverbs"
