# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by interop.sh: what cxgb3 runs against siw.

# siw fails a send that has gone out if the peer's close arrives before its sendmsg() has returned.
# An emulated guest is slow enough for that, so each close is held back for a second.
ip netns exec machine1 nft -f - <<-RULES
	table ip closes {
		set seen { type inet_service . inet_service; flags dynamic; }
		set recent { type inet_service . inet_service; flags dynamic, timeout; timeout 1s; }
		chain hold {
			tcp sport . tcp dport != @seen add @seen { tcp sport . tcp dport } \
				add @recent { tcp sport . tcp dport }
			tcp sport . tcp dport @recent drop
		}
		chain output {
			type filter hook output priority 0
			tcp flags & (fin | rst) != 0 jump hold
		}
	}
RULES

both_roles siw "rping -s -a @ -C 20 -S 40000 -V" "rping -c -a @ -C 20 -S 40000 -V -v"
both_roles siw "rdma_server -s @" "rdma_client -s @"
for verb in send write read; do
	both_roles siw "ib_${verb}_bw -R -F -n 100"
	# Two of these servers do send first.
	allowed=iwarp-first-send both_roles siw "ib_${verb}_lat -R -F -n 100"
done
both_roles siw "ib_read_bw -R -F -n 5 -s 1048576"
ip netns exec machine1 nft delete table ip closes
