#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: stacks.sh [STACK...]
# Other people's stacks connect through the RDMA CM between two hosts, and check what they move.
# shellcheck source=tests/cm/pair.sh
. "$(dirname "$0")/pair.sh"

server=$(address_of 1)

# Each run_ function allows only findings that are true of its program.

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

run_qperf() {
	local allowed=in-use port
	port=$(free_port)
	start server 1 qperf -lp "$port"
	await "the server to listen" listening "$port"
	start client 2 qperf -lp "$port" "$server" -cm1 -t 1 rc_lat
	finish client
	stop_server
	expect_printed client 'latency += +[0-9]'
}

# It probes for the largest inline size. It also binds 127.0.0.1 when it is given no address, so an
# iWARP host needs a second adapter that can loop back.
run_libfabric() {
	local allowed=limit port endpoint endpoints=(msg rdm dgram) domain=()
	if [[ $model == cxgb3 ]]; then
		local -x SOFTHCA_HCA=cxgb3,mlx4 FI_UNIVERSE_SIZE=4 # or the CQ would be too large
		endpoints=(msg rdm) domain=(-d cxgb3_0)
	fi
	for endpoint in "${endpoints[@]}"; do
		local command=(fi_pingpong -p verbs "${domain[@]}" -e "$endpoint" -I 10 -S 64 -c)
		port=$(free_port)
		start server 1 "${command[@]}" -B "$port"
		await "the server to listen" listening "$port"
		call 2 "${command[@]}" -P "$port" "$server"
		expect_printed client '^64 +10 '
	done
}

run_fio() {
	local allowed=in-use
	local job=(fio --name=rdma --ioengine=rdma --port=7000 --bs=64k --size=4m --iodepth=4)
	serve "${job[@]}" --rw=read
	call 2 "${job[@]}" --rw=write --hostname="$server" --verb=write
	expect_printed client 'WRITE: .*io=4096KiB'
}

run_dapl() {
	local interface=ib0
	[[ $model != cxgb3 ]] || interface=iwarp0
	[[ $model != mlx4-roce ]] || interface=roce0
	export DAT_OVERRIDE=$work/dat.conf
	echo "softhca u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"$interface 0\" \"\"" \
		>"$DAT_OVERRIDE"
	serve dapltest -T S -D softhca
	start client 2 dapltest -T T -D softhca -s "$server" -i 10 -V \
		client SR 256 server RW 4096 client RR 4096 server SR 256
	finish client
	stop_server
	expect_printed client 'Total RDMA Write'
}

(($#)) || set -- rstream rcopy qperf libfabric fio dapl
for stack in "$@"; do
	"run_$stack"
	rm -rf "$fabric_files" # which a stopped server leaves, with the adapters of its hosts
done
