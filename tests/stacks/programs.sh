#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: programs.sh ucx|xsrq|qperf
# Other projects' programs that connect without the RDMA CM pass between two hosts.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

ucx() {
	local device test transport
	device=$("$SOFTHCA_COMMAND" run -- ls /sys/class/infiniband)
	for test in rc_verbs/am_lat ud_verbs/am_lat rc_verbs/put_bw; do
		transport=${test%/*}
		run_pair 2 ucx_perftest -d "$device:1" -x "$transport" -t "${test#*/}" -n 200 -w 10
		expect_printed client '^Final: +200 '
	done
	run_pair 2 env UCX_TLS=rc_verbs,ud_verbs ucx_perftest -t tag_bw -s 100000 -n 200 -w 10
	expect_printed client '^Final: +200 '
}

xsrq() {
	local host
	for host in "${client_hosts[@]}"; do
		run_pair "$host" ibv_xsrq_pingpong -e -n 200 ${gid_index:+-g "$gid_index"}
		expect_printed client success
	done
}

qperf_tests() {
	local port tests=(rc_lat rc_rdma_read_bw rc_fetch_add_mr ver_rc_compare_swap uc_lat uc_bw ud_lat ud_bw)
	port=$(free_port)
	start server 1 qperf -lp "$port"
	await "the server to listen" listening "$port"
	start client 2 qperf -lp "$port" "$(address_of 1)" -n 500 "${tests[@]}" quit
	finish client
	finish server
	[[ $(grep -Ec '^ +(latency|bw|recv_bw|msg_rate) += +[0-9.]*[1-9]' "$work/client.log") == "${#tests[@]}" ]] ||
		fail "a test has no result"
}

case ${1:-} in
ucx) ucx ;;
xsrq) xsrq ;;
qperf) qperf_tests ;;
*) fail "usage: $0 ucx|xsrq|qperf" ;;
esac
