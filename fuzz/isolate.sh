#!/bin/sh
# SPDX-License-Identifier: MIT
# Runs a command in a network namespace whose only interface is a loopback with all of
# 192.0.2.0/24, so that no packet of a fuzzer leaves it or comes in. It takes no privileges.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if ! unshare --map-current-user --net true; then
	echo "skipped: this machine does not let users make namespaces" >&2
	exit 77
fi
# shellcheck disable=SC2016 # for the inner shell
exec unshare --map-current-user --keep-caps --net sh -ec '
	ip link set lo up
	ip -4 address flush dev lo
	ip address add 192.0.2.1/24 dev lo
	exec "$@"' sh "$@"
