#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: inspection.sh IDLER
# What the stock tools, status and doctor say about a fabric.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/common.sh"
idler=$1

for provider in own stock; do
	run=(softhca run --private --provider "$provider" --)
	expect 0 'mlx4_0 +[[:space:]][0-9a-f]{16}' "${run[@]}" ibv_devices
	expect 0 'hca_id:.mlx4_0.*PORT_ACTIVE.*InfiniBand.*GID\[  0\]:..fe80' \
		"${run[@]}" ibv_devinfo -v
	expect 0 "CA 'mlx4_0'.*Port 1:.*State: Active.*LinkUp.*Base lid: [1-9].*Port 2:" \
		"${run[@]}" ibstat
done
expect 0 "'mlx4_0' port 1.*state:[[:space:]]+4: ACTIVE.*Gb/sec" softhca run --private -- ibstatus
expect 0 '^total 0.crw-rw-rw- .* 10, 260 .* rdma_cm.crw-rw-rw- .* 231, 192 .* uverbs0$' \
	softhca run --private -- ls -l /dev/infiniband
expect 0 '^1$' softhca run --private -- sh -c 'cd /sys/class/infiniband/mlx4_0 && cat loopback'
expect 0 'ports/2/state:4: ACTIVE' \
	softhca run --private -- grep -r --exclude-dir=types ACTIVE /sys/class/infiniband/mlx4_0/

expect 0 '^(0.){47}0$' softhca run --private -- bash -c 'cd /sys/class/infiniband/mlx4_0 &&
	cat {.,ports/2}/hw_counters/{sq_num_{lle,lqpoe,lpe,wrfe,mwbe,bre,rire,rae,roe,tree,rree,rnr,oos,to},rq_num_{lle,lqpoe,lpe,wrfe,rire,rae,rnr,oos,dup}} \
		hw_counters/{num_cqovf,rq_num_udsdprd}'

# Processes that build one host's tree at the same moment each see all of it.
softhca run --private -- bash -c 'for i in {1..12}; do
	cat /sys/class/net/ib1/dev_port /sys/class/infiniband/mlx4_0/ports/2/hw_counters/rnr_naks &
done; wait' >"$work/race" 2>&1
expect 0 '^ *12 0. *12 1$' sh -c 'sort "$0" | uniq -c' "$work/race"

expect 0 "^Fabric $fabric is not running$" softhca status --fabric "$fabric"
[[ ! -e $fabric_files ]] || fail "status made a fabric"

query() {
	softhca status --fabric "$fabric" --json | jq -ce "$1"
}
awkward=$work/$'id"l\377r'
ln -s "$idler" "$awkward"
softhca run --fabric "$fabric" --host 7 -- "$awkward" >"$work/idler" &
holders+=($!)
await test -s "$work/idler"
read -r pid qpn <"$work/idler"
expect 0 '^\[7,"mlx4_0",2,true,"ACTIVE","127.78.0.7"\]$' \
	query '.ports[1] | [.host, .device, .port, .loopback, .state, .ipv4]'
expect 0 true query '.ports[0].sent_bytes >= 3000'
expect 0 "^\[\{\"pid\":$pid,\"host\":7,\"name\":\"id\\\\\"l\?r\"\}\]$" query .processes
expect 0 "^\[$pid,$qpn,\"RC\",\"RTS\",7,$qpn\]$" \
	query '.qps[] | [.pid, .qpn, .type, .state, .peer_host, .peer_qpn]'
expect 0 "^\[$pid,7,\"0.0.0.0:7000\"\]$" query '.listeners[] | [.pid, .host, .address]'
expect 0 "Ports.*mlx4_0 .* yes .*Processes.*Queue pairs.* $pid .* RC +RTS .*Listeners.*:7000" \
	softhca status --fabric "$fabric"
release

expect 0 'ok +shared memory.*ok +memfd.*ok +/proc/PID/fd.*process_vm_writev.*rdma-core [0-9]+.*ok +mlx4, own provider, kick bus.*ok +mlx5, stock provider, trap bus.*ok +mlx4, own provider, trap bus.*ok +mlx4, stock' \
	softhca doctor
mkdir -p "$work"/{bin,lib/softhca}
cp "$command_path" "$work/bin"
cp "$(dirname "$command_path")"/../lib/softhca/{libsofthca-preload.so,softhca-probe} \
	"$work/lib/softhca"
expect 1 'FAILED +mlx4, own provider.*use --provider stock.*ok +mlx4, stock' \
	"$work/bin/softhca" doctor
