#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: on.sh N COMMAND...
# Runs a command on machine N of network.sh: on a fabric that no other machine shares, with the
# machine's interface as its wire, and without any capability.
# With WIRE_PINNED set, machine N has CPU N - 1 to itself.
machine=machine$1 cpu=$(($1 - 1))
shift
[ -z "${WIRE_PINNED:-}" ] || set -- taskset -c "$cpu" "$@"
export SOFTHCA_FABRIC="$SOFTHCA_FABRIC-$machine" SOFTHCA_HOST=1 SOFTHCA_WIRE=wire0
exec nsenter --net="/run/netns/$machine" setpriv --bounding-set=-all --inh-caps=-all "$@"
