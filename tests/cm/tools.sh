#!/bin/bash
# SPDX-License-Identifier: MIT
# librdmacm's example programs and perftest pass between two hosts and, with loopback, within one.
# shellcheck source=tests/cm/pair.sh
. "$(dirname "$0")/pair.sh"

# connected HOST ADDRESS
connected() {
	local host=$1 address=$2
	serve rping -s -a "$address" -C 10 -V
	call "$host" rping -c -a "$address" -C 10 -V -v
	expect_printed client 'rdma-ping-9:'

	serve ucmatose -b "$address" -c 4
	# Its server does send first.
	allowed=iwarp-first-send call "$host" ucmatose -s "$address" -c 4
	expect_printed client 'return status 0'

	serve rdma_server -s "$address"
	call "$host" rdma_client -s "$address"
	expect_printed client 'rdma_client: end 0'
	expect_printed server 'rdma_server: end 0'
}

datagrams() {
	serve udaddy -b "$2"
	call "$1" udaddy -s "$2"
	expect_printed client 'return status 0'
}

# The receiver must be a member before the sender, which waits three seconds, begins.
multicast() {
	start server 1 stdbuf -oL mckey -m 239.1.1.1 -b "$(address_of 1)"
	await "the receiver to join" printed server 'joined dgid'
	start near 1 mckey -m 239.1.1.1 -b "$(address_of 1)"
	start far 3 mckey -m 239.1.1.1 -b "$(address_of 3)"
	call 1 mckey -m 239.1.1.1 -b "$(address_of 1)" -s
	finish near
	finish far
	expect_printed far 'return status 0'
}

# measure HOST ADDRESS PROGRAM OPTION...
measure() {
	local host=$1 address=$2
	shift 2
	serve "$@" -R -F -n 100
	call "$host" "$@" -R -F -n 100 "$address"
	expect_printed client '^ *[0-9]+ +100 +[0-9]+\.[0-9]+ '
}

connected 2 "$(address_of 1)"
measure 2 "$(address_of 1)" ib_send_bw
if [[ $model != cxgb3 ]]; then
	datagrams 2 "$(address_of 1)"
	for address in "$(address_of 1)" 127.0.0.1; do
		connected 1 "$address"
		datagrams 1 "$address"
	done
	measure 1 127.0.0.1 ib_write_bw
	if [[ $model == mlx4* ]]; then
		serve rdma_xserver -c x
		call 2 rdma_xclient -s "$(address_of 1)" -c x
		expect_printed client 'rdma_xclient: end 0'
	fi
	multicast
fi
expect_nothing_left
