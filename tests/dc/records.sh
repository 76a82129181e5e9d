#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: records.sh SUITE
# A trace shows a DC transfer. A capture leaves it out, and says so once.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

export HARNESS_LAYOUTS=hosts HARNESS_VERBOSE=1
SOFTHCA_TRACE=$work/trace.json SOFTHCA_PCAP=$work/dc.pcapng "$1" 'stays_within_the_fabric*' \
	>"$work/suite.log" 2>&1 || fail "the scenario failed"

[[ $(grep -c 'softhca: unsupported: .*: the capture leaves out DC' "$work/suite.log") == 1 ]] ||
	fail "the capture was not explained once"
packets=$(tshark -n -r "$work/dc.pcapng" 2>"$work/tshark.log") || fail "tshark cannot read it"
[[ -z $packets ]] || fail "the capture has packets: $packets"
grep -Eq '"type":"DCI","peer_qp":"0x[0-9a-f]+",.*"bytes":5000,"outcome":"delivered"' \
	"$work/trace.json" || fail "the trace lacks the write"
