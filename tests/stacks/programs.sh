#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: programs.sh NAME
# Another project's program passes between two hosts. Each run_NAME function below allows only the
# findings that are true of its program.
# shellcheck source=tests/cm/pair.sh
. "$(dirname "$0")/../cm/pair.sh"

server=$(address_of 1)

# serve_tcp PORT COMMAND...: on host 1, until it listens.
serve_tcp() {
	local port=$1
	shift
	echo "$*"
	start server 1 "$@"
	await "the server to listen" listening "$port"
}

run_ucx() {
	local device test
	device=$("$SOFTHCA_COMMAND" run -- ls /sys/class/infiniband)
	# Over RoCE v2 and IPv4, UCX looks for the packet type where only mlx5 puts it.
	[[ $model != mlx4-roce ]] || export UCX_UD_VERBS_ETH_DGID_CHECK=n
	for test in rc_verbs/am_lat ud_verbs/am_lat rc_verbs/put_bw; do
		run_pair 2 ucx_perftest -d "$device:1" -x "${test%/*}" -t "${test#*/}" -n 200 -w 10
		expect_printed client '^Final: +200 '
	done
	run_pair 2 env UCX_TLS=rc_verbs,ud_verbs ucx_perftest -t tag_bw -s 100000 -n 200 -w 10
	expect_printed client '^Final: +200 '
}

run_xsrq() {
	local host
	for host in "${client_hosts[@]}"; do
		run_pair "$host" ibv_xsrq_pingpong -e -n 200 ${gid_index:+-g "$gid_index"}
		expect_printed client success
	done
}

# qperf_tests OPTION VALUE TEST...: each for a second, which is the least that qperf takes.
qperf_tests() {
	local allowed='in-use|iwarp-first-send' port results
	port=$(free_port)
	serve_tcp "$port" qperf -lp "$port"
	call 2 qperf -lp "$port" "$server" -t 1 "$@" quit
	results=$(grep -Ec '^ +(latency|bw|recv_bw|msg_rate) += +[0-9.]*[1-9]' "$work/client.log" || true)
	((results == $# - 2)) || fail "a test has no result"
}

# Without the CM it knows only LIDs, and its CM has only RC.
run_qperf() {
	[[ $model == cxgb3 || $model == *-roce ]] ||
		qperf_tests --use_cm 0 rc_bw ver_rc_compare_swap uc_lat ud_lat
	qperf_tests --use_cm 1 rc_lat
}

run_rstream() {
	local allowed=iwarp-first-send
	serve rstream -b "$server" -C 10 -S 4096 -I 1 -T v
	call 2 rstream -s "$server" -C 10 -S 4096 -I 1 -T v
	expect_printed client '^custom +4k +10 '
}

run_rcopy() {
	head -c 3000000 /dev/urandom >"$work/original"
	serve rcopy
	start client 2 rcopy "$work/original" "$server:$work/copy"
	finish client
	stop_server
	cmp "$work/original" "$work/copy" || fail "the copy differs"
}

either_has_exited() {
	! running client || ! running server
}

# When one side has gone, ofi_rxm destroys the other's QP without polling its CQ first, which on a
# busy machine can discard the farewell that fi_pingpong then waits for. So only the first side to
# exit has to, but both must have printed the result of their checked exchange.
finish_rdm() {
	local side
	await "either side to exit" either_has_exited
	for side in client server; do
		await "the $side's result" printed "$side" '^64 +10 +=10 '
		if running "$side"; then
			kill "${pids[$side]}" 2>/dev/null || true
			wait "${pids[$side]}" || true
		else
			finish "$side"
		fi
	done
}

# It probes for the largest inline size. It also binds 127.0.0.1 when it is given no address, so an
# iWARP host needs a second adapter that can loop back.
run_libfabric() {
	local allowed='limit|iwarp-first-send' port endpoint endpoints=(msg dgram rdm) domain=()
	[[ $model == mlx4* ]] || export FI_UNIVERSE_SIZE=4 # or the CQ would be too large
	if [[ $model == cxgb3 ]]; then
		export SOFTHCA_HCA=cxgb3,mlx4
		endpoints=(msg rdm) domain=(-d cxgb3_0)
	fi
	for endpoint in "${endpoints[@]}"; do
		local command=(stdbuf -oL fi_pingpong -p verbs "${domain[@]}" -e "$endpoint" -I 10 -S 64 -c)
		port=$(free_port)
		serve_tcp "$port" "${command[@]}" -B "$port"
		if [[ $endpoint == rdm ]]; then
			start client 2 "${command[@]}" -P "$port" "$server"
			finish_rdm
		else
			call 2 "${command[@]}" -P "$port" "$server"
			expect_printed client '^64 +10 '
		fi
	done
}

# Its sends have no flow control, so the server's queue must hold them all.
run_fio() {
	local allowed=in-use verb pattern=0x1234abcd
	local job=(fio --name=rdma --thread --ioengine=rdma --port=7000 --bs=64k --size=1m --iodepth=16)
	for verb in write read send; do
		local verify=()
		[[ $verb != send ]] || verify=(--verify=pattern "--verify_pattern=$pattern" --verify_state_save=0)
		serve "${job[@]}" --rw=read "${verify[@]}"
		call 2 "${job[@]}" --rw=write --hostname="$server" --verb="$verb" --buffer_pattern="$pattern"
		expect_printed client 'WRITE: .*io=1024KiB'
	done
	expect_printed server 'READ: .*io=1024KiB'
}

# The entry is the one that the manual gives.
run_dapl() {
	local name=softhca-ib
	[[ $model != cxgb3 ]] || name=softhca-iwarp
	[[ $model != *-roce ]] || name=softhca-roce
	export DAT_OVERRIDE=$work/dat.conf
	grep '^softhca-[a-z]* u2\.0 ' "$(dirname "$0")/../../docs/compatibility.md" >"$DAT_OVERRIDE"
	serve dapltest -T S -D "$name"
	start client 2 dapltest -T T -D "$name" -s "$server" -i 10 -V \
		client SR 256 server RW 4096 client RR 4096 server SR 256
	finish client
	stop_server
	# It gives no totals for a run that fits within one tick of its clock.
	expect_printed client 'Total RDMA Write|successfully, but cannot calculate stats'
}

declare -F "run_${1:-}" >/dev/null ||
	fail "usage: $0 ucx|xsrq|qperf|rstream|rcopy|libfabric|fio|dapl"
"run_$1"
