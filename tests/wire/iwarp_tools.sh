#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: iwarp_tools.sh LOSS [everything]
# The stock programs pass over iWARP between two machines that lose LOSS percent of packets.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

server=$(address_of 1)
make_network 2 1500
(($1 == 0)) || lose_packets "$1"

perftest() {
	serve "$@" -R -F
	# Several of its servers do send first.
	allowed=iwarp-first-send call 2 "$@" -R -F "$server"
	expect_printed client '^ *[0-9]+ +[0-9]+ +[0-9]+\.[0-9]+ '
}

serve rping -s -a "$server" -C 20 -S 40000 -V
call 2 rping -c -a "$server" -C 20 -S 40000 -V -v
expect_printed client 'rdma-ping-19:'
perftest ib_write_bw -n 20
perftest ib_read_bw -n 5 -s 1048576

if [[ ${2:-} == everything ]]; then
	serve ucmatose -b "$server" -c 16
	allowed=iwarp-first-send call 2 ucmatose -s "$server" -c 16
	serve rstream -b "$server" -C 10 -S 40000 -I 1 -T v
	allowed=iwarp-first-send call 2 rstream -s "$server" -C 10 -S 40000 -I 1 -T v
	# A loss often costs TCP 0.2 s, which the largest of all sizes would multiply.
	sizes=(-a)
	(($1 == 0)) || sizes=(-s 200000)
	for verb in send write read; do
		perftest "ib_${verb}_lat" "${sizes[@]}" -n 5
		perftest "ib_${verb}_bw" "${sizes[@]}" -n 5
		perftest "ib_${verb}_bw" -n 2000 -s 4096
		perftest "ib_${verb}_bw" -n 50 -b -q 4
	done
fi

(($1 == 0)) || (($(packets_lost) > 0)) || fail "no packet was lost"
expect_nothing_left
