#!/bin/bash
# SPDX-License-Identifier: MIT
# iproute2's rdma agrees with sysfs and, during an rping, with `softhca status`.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"
models=mlx4,mlx4-roce,cxgb3

on() {
	softhca run --fabric "$fabric" --hca "$models" --host "$1" -- "${@:2}"
}

start_on() {
	softhca run --fabric "$fabric" --hca "$models" --host "$1" -- "${@:2}" &
	holders+=($!)
}

status() {
	softhca status --fabric "$fabric" --json | jq "$@"
}

same() {
	[[ $1 == "$2" && $1 != '[]' ]] || fail "$1 is not $2"
}

hold --hca "$models"
guid=$(on 1 cat /sys/class/infiniband/mlx4_1/node_guid)
expect 0 "^0: mlx4_0: node_type ca .*1: mlx4_1: [^:]* node_guid $guid .*2: cxgb3_0: node_type rnic " \
	on 1 rdma dev
expect 0 'mlx4_0/2 subnet_prefix fe80:[0:]* lid 2 .*mlx4_1/1 state ACTIVE physical_state LINK_UP netdev roce2 ' \
	on 1 rdma link
expect 0 'copy-on-fork on' on 1 rdma system
expect 0 'mlx4_0/1 mode qp auto off' on 1 rdma statistic qp mode
expect 0 '^$' on 1 rdma statistic qp show
softhca fault --fabric "$fabric" link-down:port=2 >/dev/null
expect 0 'state DOWN' on 1 rdma link show mlx4_0/2

for change in 'link add rxe0 type rxe netdev lo' 'link delete mlx4_0' 'dev set mlx4_0 name other' \
	'system set netns exclusive' 'statistic qp set link mlx4_0/1 auto type on'; do
	# shellcheck disable=SC2086
	! output=$(on 1 rdma $change 2>&1) || fail "rdma $change succeeded"
	[[ $output == 'softhca: unsupported: '*' was refused, '*'not permitted'* ]] || fail "$output"
done

# Each end of a connection on InfiniBand, and of one on iWARP.
for address in 127.77.0.1 127.81.0.1; do
	start_on 1 rping -s -a "$address"
	await status -e "any(.listeners[]; .address == \"$address:7174\")" >/dev/null
	start_on 2 rping -c -a "$address" -V
	await status -e ". as \$all | any(.connections[]; .peer_address == \"$address:7174\" and
		(.pid as \$pid | any(\$all.qps[]; .pid == \$pid and .sends_done > 10)))" >/dev/null
	for host in 1 2; do
		same "$(on "$host" rdma -j resource show qp |
			jq -c 'map([.pid, .ifname, .port, .lqpn, .rqpn, .type, .state]) | sort')" \
			"$(status -c --argjson host "$host" '.qps | map(select(.host == $host) |
				[.pid, .device, .port, .qpn, .peer_qpn // 0, .type, .state]) | sort')"
	done
	# The clients would keep both CPUs busy.
	# shellcheck disable=SC2046
	kill -STOP $(status '.processes[] | select(.host == 2) | .pid')
done
same "$(on 1 rdma -j resource show cm_id | jq -c 'map([.pid, .lqpn, ."src-addr"]) | sort')" \
	"$(status -c '.listeners + .connections | map(select(.host == 1) | [.pid, .qpn, .address]) | sort')"
expect 0 'state LISTEN ps TCP' on 1 rdma resource show cm_id
expect 0 '^0: mlx4_0: pd 2 cq 1 qp 1 cm_id 2 mr 3 ctx 1 srq 0 .1: mlx4_1: pd 0 ' on 1 rdma resource
for kind in pd cq mr ctx; do
	expect 0 '^dev mlx4_0 .* comm rping ' on 2 rdma resource show "$kind"
done

# Killing the clients flushes the servers' receives, which the counters show.
# shellcheck disable=SC2046
kill -KILL $(status '.processes[] | select(.host == 2) | .pid')
await status -e '.processes == []' >/dev/null
expect 0 '^$' on 2 rdma resource show qp
counters=$(on 1 rdma -j statistic show link mlx4_0/1 | jq -r '.[0] | del(.ifname, .port) |
	to_entries[] | "\(.key):\(.value)"' | sort)
same "$counters" "$(on 1 sh -c 'cd /sys/class/infiniband/mlx4_0/ports/1/hw_counters && grep . *' |
	grep -v lifespan | sort)"
[[ $counters =~ :[1-9] ]] || fail "no counter has moved"
