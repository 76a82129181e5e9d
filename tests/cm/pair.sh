# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Runs a stock server and client that connect through the RDMA CM.
# shellcheck source=tests/tools/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../tools/common.sh"

has_listener() {
	running server || fail "the server exited before it listened"
	"$SOFTHCA_COMMAND" status | grep -q '^Listeners'
}

# serve COMMAND...: on host 1, until it listens on the fabric.
serve() {
	echo "$*"
	start server 1 "$@"
	await "the server to listen" has_listener
}

# call HOST COMMAND...: the client, which must succeed, as must its server.
call() {
	start client "$@"
	finish client
	finish server
}

# For servers that never end by themselves.
stop_server() {
	kill "${pids[server]}"
	wait "${pids[server]}" || true
}
