#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: capture.sh wire | capture.sh local [SUITE...]
# tshark decodes what --pcap writes: of rping, and of the suites that are named.
if [[ $1 == wire ]]; then
	# shellcheck source=tests/wire/network.sh
	. "$(dirname "$0")/network.sh"
	make_network 2 4200
else
	# shellcheck source=tests/cm/pair.sh
	. "$(dirname "$0")/../cm/pair.sh"
fi

place=$1

# Wireshark guesses at what the payloads are, and calls them malformed when it has guessed wrong.
decode() {
	tshark -n -r "$work/$1.pcapng" --disable-protocol rpcordma --disable-heuristic mellanox_eoib \
		-V >"$work/decoded" 2>"$work/tshark.log" ||
		fail "tshark cannot read the capture of $1"
	! grep -E 'Malformed|Bad CRC|Severity level: Error' "$work/decoded" || fail "$1 has bad packets"
	! grep -E 'Protocols in frame' "$work/decoded" | grep -Ev 'infiniband|tcp' ||
		fail "$1 has packets that tshark does not decode"
}

count() {
	grep -Ec -- "$1" "$work/decoded" || true
}

# RoCE on a wire sends a packet again when its answer is late, and the capture shows both.
is_count() {
	(($1 == $2)) || { [[ $model/$place == *-roce/wire ]] && (($1 > $2)); }
}

expect_count() {
	is_count "$(count "$2")" "$1" || fail "the capture has /$2/ $(count "$2") times, not $1"
}

# In each of 5 rounds there are four sends, and a read and a write of 40000 bytes.
check_rping() {
	local segments=5
	[[ $place == local ]] || segments=10
	decode "$1"
	if [[ $model == cxgb3 ]]; then
		expect_count 1 'Request frame header'
		expect_count 1 'Reply frame header'
		expect_count 2 'Revision: 2'
		expect_count 20 'OpCode: Send \('
		expect_count 5 'OpCode: Read Request'
		expect_count $((5 * segments)) 'OpCode: Read Response'
		expect_count $((5 * segments)) 'OpCode: Write'
		expect_count $((25 + 10 * segments)) 'Good CRC32'
		expect_count 0 'TCP Analysis Flags'
	else
		expect_count 1 '^    CM ConnectRequest'
		expect_count 1 '^    CM ConnectReply'
		expect_count 20 'Opcode: .*\(RC\) - SEND Only'
		expect_count 5 'Opcode: .*RDMA READ Request'
		expect_count 5 'Opcode: .*RDMA READ response Last'
		expect_count 5 'Opcode: .*RDMA WRITE Last'
		expect_count 10 'DMA Length: 40000'
	fi
	is_count "$(grep -ao 'rdma-ping-4:' "$work/$1.pcapng" | wc -l)" 2 ||
		fail "the capture of $1 lacks the data"
}

# ping SERVER_FILE CLIENT_FILE [CLIENT_WRAPPER...]: an empty name means no capture.
ping() {
	local address
	address=$(address_of 1)
	rm -f "$work"/*.pcapng
	SOFTHCA_PCAP=${1:+$work/$1.pcapng} serve rping -s -a "$address" -C 5 -S 40000 -V
	SOFTHCA_PCAP=${2:+$work/$2.pcapng} call 2 "${@:3}" rping -c -a "$address" -C 5 -S 40000 -V
}

# One end's capture has both directions, and a file that both ends share has each packet once.
ping server ''
check_rping server
if [[ $1 == local ]]; then
	ping both both
	check_rping both
	if unshare -Urpf --mount-proc true; then
		ping server '' unshare -Urpf --mount-proc
		check_rping server
	else
		echo "left out: a client in other namespaces, which this machine does not let users make"
	fi
else
	ping '' client
	check_rping client
fi

for suite in "${@:2}"; do
	SOFTHCA_PCAP=$work/suites.pcapng "$suite" >"$work/suite.log" 2>&1 || (($? == 77)) ||
		fail "$suite fails while it is captured"
done
if (($# > 1)); then
	decode suites
	if [[ $model == cxgb3 ]]; then
		wanted=('Invalid STag' 'no buffer available' 'Base or bounds violation')
	else
		wanted=('RNR Nak' 'Remote Access Error' 'ATOMIC Acknowledge' '\(UC\)' 'Immediate Data')
	fi
	for text in "${wanted[@]}"; do
		(($(count "$text"))) || fail "the capture has no /$text/"
	done
fi

if [[ -n ${CAPTURE_FILES_SUITE:-} ]]; then
	HARNESS_PREFIX_1="env SOFTHCA_PCAP=$work/files.pcapng" "$CAPTURE_FILES_SUITE" \
		>"$work/files.log" 2>&1 || fail "$CAPTURE_FILES_SUITE fails"
	decode files
fi

if [[ $1 == local ]]; then
	echo stale >"$work/new.pcapng"
	"$SOFTHCA_COMMAND" run --pcap "$work/new.pcapng" -- true
	! grep -q stale "$work/new.pcapng" || fail "--pcap has not emptied its file"
	for file in "$work/no/such" /dev/null; do
		! "$SOFTHCA_COMMAND" run --pcap "$file" -- true 2>"$work/refusal.log" ||
			fail "--pcap $file was accepted"
		expect_printed refusal "cannot capture to $file"
	done
fi
expect_nothing_left
