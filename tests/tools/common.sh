# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by scripts that run stock programs, each under a `softhca run` of its own.
#
# SOFTHCA_COMMAND names the command, and the SOFTHCA_* variables give the configuration. A script
# has one fabric to itself. When it ends, that fabric must have left no process and no file.
set -euo pipefail

: "${SOFTHCA_COMMAND:?must name the softhca command}"
model=${SOFTHCA_HCA:-mlx4}
patience=$(awk -v factor="${HARNESS_PATIENCE:-1}" 'BEGIN { print int(factor + 0.999) }')
time_limit=$((120 * patience)) # of each program, in seconds
work=$(mktemp -d)
export SOFTHCA_FABRIC=tools-$$
fabric_files=/dev/shm/softhca-$UID-$SOFTHCA_FABRIC
declare -A pids=()

fail() {
	echo "FAILED: $*" >&2
	for log in "$work"/*.log; do
		if [[ -f $log ]]; then
			sed "s/^/  $(basename "$log" .log) | /" "$log" | tail -n 40 >&2
		fi
	done
	exit 1
}

# The processes that run on this script's fabric, other than the script's own shells.
fabric_processes() {
	local file
	for file in $(env -u SOFTHCA_FABRIC grep -lsxz "SOFTHCA_FABRIC=$SOFTHCA_FABRIC" \
		/proc/[0-9]*/environ || true); do
		file=${file#/proc/}
		echo "${file%/environ}"
	done
}

clean_up() {
	local pid
	disown -a # or the shell would report each kill
	for pid in $(fabric_processes); do
		kill -KILL "$pid" 2>/dev/null || true
	done
	rm -rf "$work" "$fabric_files"
}
trap clean_up EXIT

expect_nothing_left() {
	[[ -z $(fabric_processes) ]] || fail "processes were left behind"
	[[ ! -e $fabric_files ]] || fail "$fabric_files was left behind"
}

# await WHAT COMMAND...: runs the command until it succeeds.
await() {
	local what=$1 deadline=$((SECONDS + 30 * patience))
	shift
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for $what"
		sleep 0.005
	done
}

address_of() {
	echo "127.77.0.$1"
}

# start NAME HOST COMMAND...: in the background, with its output in $work/NAME.log.
start() {
	local name=$1 host=$2
	shift 2
	: >"$work/$name.log"
	timeout -k 5 "$time_limit" "$SOFTHCA_COMMAND" run --host "$host" -- "$@" \
		>>"$work/$name.log" 2>&1 &
	pids[$name]=$!
}

running() {
	kill -0 "${pids[$1]}" 2>/dev/null
}

printed() {
	grep -Eq -- "$2" "$work/$1.log"
}

expect_printed() {
	printed "$1" "$2" || fail "$1 did not print /$2/"
}

# finish NAME: it must exit with 0 and, but for rules that match $allowed, print no finding.
finish() {
	wait "${pids[$1]}" || fail "$1 exited with $?"
	! grep -E '^softhca: ' "$work/$1.log" | grep -Evq "^softhca: (${allowed:-}): " ||
		fail "$1 printed a finding"
}

# Below the ephemeral range, so that no outgoing connection can take it meanwhile.
free_port() {
	local port
	while port=$((10000 + RANDOM % 20000)) && [[ -n $(ss -Htan "sport = :$port") ]]; do :; done
	echo "$port"
}

# listening PORT: on TCP or, for a server that uses the RDMA CM, on the fabric.
listening() {
	running server || fail "the server exited before it listened"
	[[ -n $(ss -Htln "sport = :$1") ]] || "$SOFTHCA_COMMAND" status | grep -Eq ":$1\b"
}

# start_pair CLIENT_HOST PROGRAM OPTION...: a server on host 1 and its client, which take -p PORT.
start_pair() {
	local host=$1 port
	shift
	port=$(free_port)
	echo "host $host to host 1: $*"
	start server 1 "$@" -p "$port"
	await "the server to listen" listening "$port"
	start client "$host" "$@" -p "$port" "$(address_of 1)"
}

run_pair() {
	start_pair "$@"
	finish client
	finish server
	expect_nothing_left
}

# The hosts that a client can be on, and the GID that programs without the RDMA CM must be told.
# shellcheck disable=SC2034
case $model in
cxgb3) client_hosts=(2) gid_index='' ;;
*-roce) client_hosts=(1 2) gid_index=$(
	"$SOFTHCA_COMMAND" run -- ibv_devinfo -v -i 1 |
		sed -En 's/.*GID\[ *([0-9]+)\].*ffff:127\..*/\1/p' | tail -n 1
) ;;
*) client_hosts=(1 2) gid_index='' ;;
esac
