#!/bin/bash
# SPDX-License-Identifier: MIT
# The programs that list devices show one active adapter, and a different one on each host.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/common.sh"

case $model in
mlx[45]) device=${model}_0 transport=InfiniBand layer=InfiniBand ;;
mlx[45]-roce) device=${model%-roce}_0 transport=InfiniBand layer=Ethernet ;;
mthca*) device=mthca0 transport=InfiniBand layer=InfiniBand ;;
cxgb3) device=cxgb3_0 transport=iWARP layer=Ethernet ;;
*) fail "no expectations for the model $model" ;;
esac

declare -A hosts_by_guid
for host in 1 2; do
	start devices "$host" ibv_devices
	finish devices
	[[ $(wc -l <"$work/devices.log") == 3 ]] || fail "there is not exactly one device"
	guid=$(awk -v name="$device" '$1 == name { print $2 }' "$work/devices.log")
	[[ $guid =~ ^[0-9a-f]{16}$ ]] || fail "$device is not listed with a GUID"
	hosts_by_guid[$guid]=$host

	start devinfo "$host" ibv_devinfo -v
	finish devinfo
	expect_printed devinfo "^hca_id:\s+$device$"
	expect_printed devinfo "transport:\s+$transport"
	expect_printed devinfo "node_guid:\s+${guid:0:4}:${guid:4:4}:${guid:8:4}:${guid:12:4}"
	expect_printed devinfo 'state:\s+PORT_ACTIVE'
	expect_printed devinfo "link_layer:\s+$layer"

	# ibstat leaves out iWARP adapters.
	[[ $transport == InfiniBand ]] || continue
	start ibstat "$host" "$(PATH=$PATH:/usr/sbin command -v ibstat)"
	finish ibstat
	expect_printed ibstat "^CA '$device'"
	expect_printed ibstat "Node GUID: 0x$guid"
	expect_printed ibstat 'State: Active'
	expect_printed ibstat 'Physical state: LinkUp'
	expect_printed ibstat "Link layer: $layer"
done
((${#hosts_by_guid[@]} == 2)) || fail "two hosts have the same GUID"
expect_nothing_left
