#!/bin/bash
# SPDX-License-Identifier: MIT
# UCX draws no finding under --check where it writes the WQEs itself, even if it sleeps for long
# enough to be suspected.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

export SOFTHCA_CHECK=1 SOFTHCA_IGNORE=locked-memory SOFTHCA_FAULT=delay:time=150ms
allowed='summary of [^:]*'
for transport in rc_x dc_x; do
	UCX_TLS=$transport run_pair 2 ucx_perftest -t tag_lat -E sleep -n 3 -w 1
	expect_printed client '^Final: +3 '
done
