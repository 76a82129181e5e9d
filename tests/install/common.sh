# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by the tests of an installation. CMakeLists.txt gives the variables.
set -euo pipefail

: "${SOURCE_DIR:?}" "${BUILD_DIR:?}" "${LIBDIR:?}" "${SYSCONFDIR:?}" "${IBVERBS_LIBDIR:?}" "${CMAKE:?}"
unset "${!SOFTHCA_@}" RDMAV_DRIVERS DESTDIR
softhca=$BUILD_DIR/bin/softhca

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

make_work_directory() {
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
}

# Starts the script again with mounts of its own, so that it can change what system paths hold.
enter_mount_namespace() {
	if [[ -z ${INSTALL_TEST_UNSHARED:-} ]]; then
		if ! unshare --map-root-user --mount true; then
			echo "skipped: this machine allows no user namespace"
			exit 77
		fi
		INSTALL_TEST_UNSHARED=1 exec unshare --map-root-user --mount "$0"
	fi
	# Seen as root here, we must not meet the real root's fabrics. The size is a container's.
	mount -t tmpfs -o size=64m tmpfs /dev/shm
}

# config_directory PREFIX
config_directory() {
	[[ $SYSCONFDIR == /* ]] && echo "$SYSCONFDIR" || echo "${1%/usr}/$SYSCONFDIR"
}

# install_to PREFIX DESTDIR
install_to() {
	DESTDIR=${2:?} "$CMAKE" --install "$BUILD_DIR" --prefix "$1" >/dev/null
}

commands() {
	"$softhca" --help | sed -En '/^Commands:/,/^$/ s/^  ([a-z]+) .*/\1/p'
}

options_of() {
	"$softhca" "$1" --help | sed -En 's/^  (--[a-z-]+).*/\1/p'
}

fault_kinds() {
	"$softhca" fault --help | sed -En '/^Kinds:/,/^$/ s/^  ([a-z-]+) .*/\1/p'
}

models() {
	"$softhca" --help | sed -n 's/^Models: //p' | tr -d , | tr ' ' '\n'
}
