#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: roce_tools.sh LOSS [everything]
# The stock programs pass between two machines that lose LOSS percent of packets.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

loss=$1
server=$(address_of 1)
make_network 2 4200
((loss == 0)) || lose_packets "$loss"

pingpong() {
	run_pair 2 "ibv_$1_pingpong" -g 3 -c -n 200 "${@:2}"
	for side in server client; do
		expect_printed "$side" '^200 iters in '
		! printed "$side" 'invalid data' || fail "the $side got wrong data"
	done
}

measure() {
	run_pair 2 "$@" -F -x 3
	expect_printed client '^ *[0-9]+ +[0-9]+ +[0-9]+\.[0-9]+ '
}

pingpong rc -e -s 20000
serve rping -s -a "$server" -C 50 -S 9000 -V
call 2 rping -c -a "$server" -C 50 -S 9000 -V -v
expect_printed client 'rdma-ping-49:'
serve rdma_xserver -c x
call 2 rdma_xclient -s "$server" -c x
expect_printed client 'rdma_xclient: end 0'
measure ib_write_bw -n 100
measure ib_read_bw -n 10 -s 1048576 -R

if [[ ${2:-} == everything ]]; then
	pingpong srq -e
	pingpong uc -e -s 20000
	pingpong ud -e
	serve udaddy -b "$server"
	call 2 udaddy -s "$server"
	expect_printed client 'return status 0'
	serve ucmatose -b "$server" -c 16
	call 2 ucmatose -s "$server" -c 16
	for verb in send write read atomic; do
		measure "ib_${verb}_lat" -n 200
		[[ $verb == atomic ]] || measure "ib_${verb}_bw" -n 5 -s 8388608
		measure "ib_${verb}_bw" -n 200 -b -q 8
		measure "ib_${verb}_bw" -n 200 -R
	done
fi

((loss == 0 || $(packets_lost) > 0)) || fail "no packet was lost"
expect_nothing_left
