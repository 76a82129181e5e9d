#!/bin/bash
# SPDX-License-Identifier: MIT
# --ports decides how many ports each adapter has, in every place that shows them.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"

one=(softhca run --private --ports 1 --hca 'mlx4,mlx4-roce' --)
expect 0 'phys_port_cnt:\s+2' softhca run --private -- ibv_devinfo
expect 0 'phys_port_cnt:\s+1.*phys_port_cnt:\s+1' "${one[@]}" ibv_devinfo
expect 0 '^1$' "${one[@]}" ls /sys/class/infiniband/mlx4_1/ports
expect 0 '^\[\["ib0","127.77.0.1"\],\["roce1","127.78.0.1"\]\]$' \
	"${one[@]}" sh -c 'softhca status --json | jq -c "[.ports[] | [.interface, .ipv4]]"'
expect 1 'mlx4_0 has no port 2; its only port is 1' \
	"${one[@]}" /usr/bin/python3 -c 'from pyverbs.device import Context as C; C(name="mlx4_0").query_port(2)'
expect 1 'port_num is 2; use 1 to 1' "${one[@]}" ibv_rc_pingpong -i 2

# A fault reaches the port of the second adapter, and only that.
expect 0 '^4: ACTIVE.1: DOWN$' softhca run --private --ports 1 --hca mlx4,mlx4 --quiet \
	--fault link-down:device=mlx4_1 -- sh -c 'cat /sys/class/infiniband/*/ports/1/state'

expect 2 '--ports: "3" .*1\|2' softhca run --ports 3 -- true
hold --ports 1
expect 125 'was started with --ports 1' softhca run --fabric "$fabric" --ports 2 -- true
expect 0 'phys_port_cnt:\s+1' env SOFTHCA_PORTS=2 softhca run --fabric "$fabric" -- ibv_devinfo
release
