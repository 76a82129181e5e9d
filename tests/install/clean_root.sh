#!/bin/bash
# SPDX-License-Identifier: MIT
# In a new Debian root, which has no checkout, the packages install, run perftest as an ordinary
# user, and purge without a trace. It needs root, debootstrap and a Debian mirror, so ctest leaves it.
#
# Usage: tests/install/clean_root.sh PACKAGE_DIRECTORY [DEBOOTSTRAP_OPTION...]
set -euo pipefail

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

apt_get() {
	DEBIAN_FRONTEND=noninteractive apt-get -qqy --no-install-recommends "$@" >/dev/null
}

list_files() {
	find /etc /usr ! -name ld.so.cache | sort
}

as_user() {
	runuser -u user -- "$@"
}

# perftest_between_hosts MODEL
perftest_between_hosts() {
	local run=(as_user timeout 120 softhca run --hca "$1")

	"${run[@]}" --host 1 -- ib_write_bw -R -F -n 100 >/dev/null &
	until as_user softhca status | grep '^Listeners' >/dev/null; do
		kill -0 $! || fail "the server did not listen on $1"
		sleep 0.1
	done
	"${run[@]}" --host 2 -- ib_write_bw -R -F -n 100 127.77.0.1 | grep -E '^ *65536 +100 ' ||
		fail "perftest gave no result on $1"
	wait $!
}

inside() {
	local ours=() file model

	for file in /packages/*.deb; do
		ours+=("$(dpkg-deb --field "$file" Package)")
	done
	useradd user
	apt_get update
	apt_get install /packages/*.deb
	# Nothing but the packages' own dependencies is there yet.
	as_user softhca doctor || fail "softhca doctor is not content"
	apt_get install perftest ibverbs-utils
	apt_get purge "${ours[@]}"
	list_files >/tmp/before

	apt_get install /packages/*.deb
	for model in mlx4 mthca cxgb3; do
		perftest_between_hosts $model
		as_user softhca run --hca $model -- env -u RDMAV_DRIVERS ibv_devinfo |
			grep PORT_ACTIVE >/dev/null || fail "the driver file does not load $model"
	done
	apt_get purge "${ours[@]}"
	list_files | diff /tmp/before - || fail "purging left those differences"
	! find /etc /usr /var/lib/dpkg/info /dev/shm -name '*softhca*' | grep . ||
		fail "purging left those files"
	echo "The packages install, work and purge cleanly."
}

# In namespaces of its own, so that mounts and processes end with it.
enter() {
	mount -t proc proc "$1/proc"
	mount -t tmpfs -o size=64m tmpfs "$1/dev/shm"
	exec chroot "$1" env -i PATH=/usr/sbin:/usr/bin LANG=C /packages/test.sh --inside
}

case ${1:?usage: $0 PACKAGE_DIRECTORY [DEBOOTSTRAP_OPTION...]} in
--inside) inside ;;
--enter) enter "$2" ;;
*)
	root=$(mktemp -d -p /var/tmp)
	trap 'rm -rf --one-file-system "$root"' EXIT
	chmod 755 "$root"
	# shellcheck source=/dev/null
	release=$(. /etc/os-release && echo "$VERSION_CODENAME")
	debootstrap --variant=minbase "${@:2}" "$release" "$root" >/dev/null
	mkdir -p "$root/packages" "$root/dev/shm"
	cp "$1"/*.deb "$root/packages"
	rm -f "$root"/packages/*-dbgsym_*
	cp "$0" "$root/packages/test.sh"
	unshare --mount --pid --fork "$0" --enter "$root"
	;;
esac
