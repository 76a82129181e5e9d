#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: suite.sh LOSS PROGRAM [PATTERN]
# Runs a suite of the harness with its ends on different machines, which lose LOSS percent of packets.
# WIRE_MACHINES says how many there are, if more than two.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

make_network "${WIRE_MACHINES:-2}" 4200
(($1 == 0)) || lose_packets "$1"
export HARNESS_PATIENCE=${HARNESS_PATIENCE:-3}
spread_harness
"${@:2}"
expect_nothing_left
