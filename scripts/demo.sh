#!/bin/bash
# SPDX-License-Identifier: MIT
# The distribution's own tools between two simulated hosts.
#
# Usage: softhca run --private -- scripts/demo.sh PATH_OF_SOFTHCA
set -euo pipefail

softhca=$1
trap 'jobs -p | xargs -r kill' EXIT

listening() {
	[[ -n $(ss -Htln "sport = :$port") ]]
}

between_hosts() {
	port=18515
	while [[ -n $(ss -Htan "sport = :$port") ]]; do ((++port)); done
	printf '\n$ softhca run --host 1 -- %s &\n' "$*"
	printf '$ softhca run --host 2 -- %s 127.77.0.1\n' "$*"
	"$softhca" run --host 1 -- "$@" -F -p "$port" >/dev/null &
	until listening; do
		kill -0 $!
		sleep 0.01
	done
	"$softhca" run --host 2 -- "$@" -F -p "$port" 127.77.0.1 | sed -n '/#bytes/,+1p'
	wait $!
}

echo '$ softhca run -- ibv_devinfo'
ibv_devinfo
between_hosts ib_write_lat -s 8
between_hosts ib_send_lat -s 8
between_hosts ib_write_bw -s 1048576
