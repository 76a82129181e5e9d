#!/bin/bash
# SPDX-License-Identifier: MIT
# Builds packages of the tracked files in BUILD_DIRECTORY/packages, and lints them.
#
# Usage: scripts/package.sh BUILD_DIRECTORY [deb] [rpm]
# DEB_BUILD_OPTIONS=nocheck leaves out the tests, for both formats.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
output=$(realpath -m "${1:?usage: $0 BUILD_DIRECTORY [deb] [rpm]}")/packages
shift
(($#)) || set -- deb rpm

fail() {
	echo "package.sh: $*" >&2
	exit 1
}

build_deb() {
	[[ $(dpkg-parsechangelog -l "$root/debian/changelog" -S Version) == "$version" ]] ||
		fail "debian/changelog does not start with version $version"
	mkdir "$work/deb"
	tar -C "$work/deb" -xf "$tarball"
	(cd "$work/deb/softhca-$version" && dpkg-buildpackage --no-sign)
	rm -f "$output"/*.deb
	cp "$work"/deb/*_*.* "$output"
	lintian --fail-on error "$work"/deb/*.changes
}

build_rpm() {
	local options=(--define "_topdir $work/rpm" --define "_sourcedir $work")

	[[ $(rpmspec -q --srpm --qf '%{version}' "$root/redhat/softhca.spec") == "$version" ]] ||
		fail "redhat/softhca.spec is not of version $version"
	[[ ${DEB_BUILD_OPTIONS:-} != *nocheck* ]] || options+=(--without check)
	if [[ -f /etc/debian_version ]]; then
		# Here rpm knows of no installed package, and has no distribution's defaults.
		options+=(--nodeps --define '_build_id_links none'
			--define "optflags $(hardening CPPFLAGS) $(hardening CFLAGS)"
			--define "build_ldflags $(hardening LDFLAGS) -s -Wl,--hash-style=both"
			--define "packager $(dpkg-parsechangelog -l "$root/debian/changelog" -S Maintainer)")
	fi
	rpmbuild -ba "${options[@]}" "$root/redhat/softhca.spec"
	rm -f "$output"/*.rpm
	cp "$work"/rpm/SRPMS/*.rpm "$work"/rpm/RPMS/*/*.rpm "$output"
	rpmlint --rpmlintrc "$root/redhat/softhca.rpmlintrc" "$output"/*.rpm
}

hardening() {
	DEB_BUILD_MAINT_OPTIONS='hardening=+all optimize=-lto reproducible=-all' \
		dpkg-buildflags --get "$1"
}

for format; do
	[[ $format == @(deb|rpm) ]] || fail "there is no format '$format'; give deb or rpm"
done

version=$(sed -n 's/^project(softhca VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tarball=$work/softhca-$version.tar.gz
git -C "$root" ls-files -z |
	tar -C "$root" --null --files-from=- --transform="s,^,softhca-$version/,S" \
		--owner=0 --group=0 -czf "$tarball"
mkdir -p "$output"

for format; do
	case $format in
	deb) build_deb ;;
	rpm) build_rpm ;;
	esac
done
ls "$output"/*
