#!/bin/bash
# SPDX-License-Identifier: MIT
# UDP port 4791: who has it, how a host's processes share it, and what is said when it cannot work.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

make_network 2 1500
pingpong=(ibv_rc_pingpong -g 3 -e -s 64)

sockets() {
	ss -N machine1 -Huan 'sport = :4791' | wc -l
}

has_sockets() {
	(($(sockets) == $1))
}

# packets INTERFACE: those that machine 1 has received there. What is passed on goes through lo.
packets() {
	"$on" 1 cat /proc/net/dev | awk -v name="$1:" '$1 == name { print $3 }'
}

has_received() {
	(($(packets wire0) >= $1))
}

is_served() {
	[[ -n $(ss -N machine1 -Htln "sport = :$1") ]]
}

stop() {
	kill "${pids[$1]}"
	wait "${pids[$1]}" || true
}

echo "without --wire there is no socket"
"$on" 1 env -u SOFTHCA_WIRE "$SOFTHCA_COMMAND" run -- ibv_ud_pingpong -g 3 -p 7000 >/dev/null &
pids[server]=$!
await "the server to listen" is_served 7000
[[ -z $(ss -N machine1 -Huan) ]] || fail "a UDP socket is open"
stop server

echo "three processes share the port"
for n in 1 2 3; do
	start "server$n" 1 "${pingpong[@]}" -n 100000000 -p "700$n"
	await "server $n to listen" is_served "700$n"
	start "client$n" 2 "${pingpong[@]}" -n 100000000 -p "700$n" "$(address_of 1)"
	await "server $n to open the port" has_sockets "$n"
done

echo "another fabric cannot take it"
! SOFTHCA_FABRIC=other "$on" 1 "$SOFTHCA_COMMAND" run -- ibv_ud_pingpong -g 3 >"$work/other.log" 2>&1 ||
	fail "it did"
expect_printed other 'cannot open UDP port 4791 of 192.0.2.1: Address already in use'

echo "when the first is killed, the packets for the others soon come straight to them again"
stop client1
stop server1
await "the socket to close" has_sockets 2
is_steered() {
	local passed_on
	passed_on=$(packets lo)
	await "traffic" has_received $(($(packets wire0) + 500))
	(($(packets lo) == passed_on))
}
await "the steering to heal" is_steered
for name in {server,client}{2,3}; do
	running "$name" || fail "$name has ended"
done
for name in {server,client}{2,3}; do stop "$name"; done
rm "$work"/*.log

echo "a path MTU that does not fit is explained"
start_pair 2 "${pingpong[@]}" -m 4096 -s 4096
! wait "${pids[client]}" || fail "the client passed"
expect_printed client 'packets for a path MTU of 4096 do not fit the way to 192.0.2.1'
stop server

echo "so is a GID that the wire does not carry"
start_pair 2 ibv_rc_pingpong -g 0 -e
! wait "${pids[client]}" || fail "the client passed"
expect_printed client 'use the IPv4 RoCE v2 GID on both sides, which is index 3 here'
stop server
# Both machines are host 1 of their fabrics, so at index 5 each could take the other for itself.
for index in 1 5; do
	start_pair 2 ibv_rc_pingpong -g "$index" -e
	! wait "${pids[client]}" || fail "the client passed"
	! wait "${pids[server]}" || fail "the server passed"
	expect_printed server 'the wire carries only IPv4 with RoCE v2; use GID index 3'
done

echo "injected loss takes packets of the wire, and both captures show them"
SOFTHCA_FAULT=drop:rate=0.05 SOFTHCA_PCAP=$work/both.pcap allowed=fault \
	run_pair 2 "${pingpong[@]}" -c -s 4096 -n 20
tshark -r "$work/both.pcap" --disable-protocol rpcordma -T fields -e _ws.malformed \
	-e infiniband.bth.opcode -e infiniband.aeth.syndrome >"$work/tshark.log" 2>/dev/null
! printed tshark Malformed || fail "tshark finds malformed packets"
expect_printed tshark '\s17\s96$' # a NAK for a gap
