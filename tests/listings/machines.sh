#!/bin/bash
# SPDX-License-Identifier: MIT
# Listings on machines unlike this one, whose /sys is made up in a mount namespace.
# shellcheck source=tests/cli/common.sh disable=SC2016
if [[ ${1:-} != inside ]]; then
	unshare --map-root-user --mount true || exit 77
	exec unshare --map-root-user --mount "$0" inside
fi
. "$(dirname "$0")/../cli/common.sh"
export LC_ALL=C
function=/sys/bus/pci/devices/7700:00:01.0

run() {
	softhca run --private --hca mlx4 -- "$@"
}

# No PCI bus, no NUMA, and more CPUs than a word has bits.
mount -t tmpfs none /sys
mkdir -p /sys/{bus/cpu,class/net/lo,devices/system/cpu}
echo 0-33,64 >/sys/devices/system/cpu/online
expect 0 '^cpu.pci$' run ls /sys/bus
expect 0 "^$function\$" run find /sys/bus -type l
expect 0 '^infiniband.infiniband_verbs.misc.net.pci_bus$' run ls /sys/class
expect 0 '^-1.0-33,64.1,00000003,ffffffff$' run cat "$function"/{numa_node,local_cpulist,local_cpus}

# A first node without CPUs, and a real adapter, whose entries are hidden.
mkdir -p /sys/devices/system/node/node2 /sys/class/{infiniband/qib0,infiniband_mad,net/{ib0,ib7}}
echo 2-3 >/sys/devices/system/node/has_cpu
echo 4-7 >/sys/devices/system/node/node2/cpulist
expect 0 '^2.4-7.f0$' run cat "$function"/{numa_node,local_cpulist,local_cpus}
expect 0 '^infiniband.infiniband_verbs.misc.net.pci_bus$' run ls /sys/class
expect 0 '^mlx4_0$' run ls /sys/class/infiniband
expect 0 '^ib0@.ib1@.ib7/.lo/$' run ls -F /sys/class/net
