#!/bin/bash
# SPDX-License-Identifier: MIT
# A ConnectX-5 shares a host with an mlx4 that keeps our provider and the kick bus, and the two talk.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

unset SOFTHCA_PROVIDER SOFTHCA_BUS
export SOFTHCA_HCA=${model/5/4},$model

start devices 1 sh -c 'cat /sys/class/infiniband/mlx[45]_0/device/modalias && ibv_devinfo'
finish devices
expect_printed devices '^softhca:mlx4$'
expect_printed devices '^pci:v000015B3d00001017'
[[ $(grep -c PORT_ACTIVE "$work/devices.log") == 3 ]] || fail "there are not three ports"

# exchange KIND SERVER_DEVICE CLIENT_DEVICE OPTION...
exchange() {
	local port side command=("ibv_$1_pingpong" -c -e -n 100 ${gid_index:+-g "$gid_index"} "${@:4}")
	port=$(free_port)
	start server 1 "${command[@]}" -d "$2" -p "$port"
	await "the server to listen" listening "$port"
	"$SOFTHCA_COMMAND" status >"$work/status.log"
	expect_printed status " $2 .* ${1^^} +INIT "
	start client 1 "${command[@]}" -d "$3" -p "$port" "$(address_of 1)"
	for side in client server; do
		finish "$side"
		expect_printed "$side" '^100 iters in '
		! printed "$side" 'invalid data' || fail "the $side got wrong data"
	done
}

exchange rc mlx4_0 mlx5_0 -s 16
exchange rc mlx5_0 mlx4_0 -s 10000
exchange ud mlx5_0 mlx4_0
expect_nothing_left
