# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by interop.sh: what cxgb3 runs against siw.

both_roles siw "rping -s -a @ -C 20 -S 40000 -V" "rping -c -a @ -C 20 -S 40000 -V -v"
both_roles siw "rdma_server -s @" "rdma_client -s @"
for verb in send write read; do
	both_roles siw "ib_${verb}_bw -R -F -n 100"
	# Two of these servers do send first.
	allowed=iwarp-first-send both_roles siw "ib_${verb}_lat -R -F -n 100"
done
both_roles siw "ib_read_bw -R -F -n 5 -s 1048576"
