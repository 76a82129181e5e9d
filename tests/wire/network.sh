# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced first by scripts that need machines on a network. It starts the script again in namespaces
# of its own, which takes no privileges. There the script has no interface but those that it makes,
# and an empty /dev/shm, and when it ends Linux ends all that it has started.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $$ != 1 || -z ${WIRE_ISOLATED:-} ]]; then
	isolate=(unshare --map-root-user --net --pid --kill-child --mount-proc)
	if ! "${isolate[@]}" true; then
		echo "skipped: this machine does not let users make namespaces" >&2
		exit 77
	fi
	WIRE_ISOLATED=1 exec "${isolate[@]}" bash "$0" "$@"
fi
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run
ip link set lo up

wire_directory=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# `$on N COMMAND...` runs a command on machine N.
on=$wire_directory/on.sh
machines=0

# Given a model, that file would run a stock program, which cannot load a sanitized build.
# shellcheck source=tests/cm/pair.sh
SOFTHCA_HCA='' . "$wire_directory/../cm/pair.sh"
# shellcheck disable=SC2034
model=${SOFTHCA_HCA:-mlx4-roce}

address_of() {
	echo "192.0.2.$1"
}

add_machine() {
	ip netns add "machine$1"
	ip -n "machine$1" link set lo up
	machines=$1
}

# raise_wire N MTU: gives the machine's interface, wire0, its address.
raise_wire() {
	ip -n "machine$1" address add "$(address_of "$1")/24" dev wire0
	ip -n "machine$1" link set wire0 mtu "$2" up
}

# make_network COUNT MTU: two machines get a veth pair, and more get a bridge.
make_network() {
	local n
	for ((n = 1; n <= $1; n++)); do add_machine "$n"; done
	if (($1 == 2)); then
		ip link add name wire0 netns machine1 type veth peer name wire0 netns machine2
	else
		ip link add name switch up type bridge mcast_snooping 0
		for ((n = 1; n <= $1; n++)); do
			ip link add name "port$n" mtu "$2" master switch up \
				type veth peer name wire0 netns "machine$n"
		done
	fi
	for ((n = 1; n <= $1; n++)); do raise_wire "$n" "$2"; done
}

# lose_packets PERCENT: each machine drops that share of what arrives, but for a program's own UC
# and UD packets, which nothing would send again. A run of segments would pass through the rule as
# one packet, so the interfaces are made to send them singly. The NAK of a QP that has failed is
# spared too: as on hardware it is said once, and its loss turns the status into RETRY_EXC_ERR.
# Nor does TCP repeat a reset.
lose_packets() {
	local n
	for ((n = 1; n <= machines; n++)); do
		ip -n "machine$n" link set wire0 gso_max_segs 1
		ip netns exec "machine$n" nft -f - <<-RULES
			table ip loss {
				chain input {
					type filter hook input priority 0
					udp dport 4791 @th,64,3 1 accept comment "UC"
					udp dport 4791 @th,64,3 3 @th,104,24 != 1 accept comment "UD, but for the CM"
					udp dport 4791 @th,67,5 0x11 @th,160,8 0x61-0x63 accept comment "fatal NAK"
					tcp flags & rst == rst accept
					iifname wire0 numgen random mod 100 < $1 counter drop
				}
			}
		RULES
	done
}

packets_lost() {
	local n
	for ((n = 1; n <= machines; n++)); do
		ip netns exec "machine$n" nft list table ip loss
	done | awk '{ for (i = 1; i < NF; i++) if ($i == "packets") sum += $(i + 1) }
		END { print sum + 0 }'
}

# Deals the ends of the harness's scenarios out to the machines, in turn.
spread_harness() {
	local end n
	export HARNESS_LAYOUTS=hosts HARNESS_SEPARATE=1
	for ((end = 0; end < 8; end++)); do
		n=$((end % machines + 1))
		export "HARNESS_PREFIX_$end=$on $n" "HARNESS_ADDRESS_$end=$(address_of "$n")"
	done
}

# The rest stands in for the functions of tests/tools/common.sh, whose hosts are machines here.

start() {
	local name=$1 machine=$2
	shift 2
	: >"$work/$name.log"
	timeout -k 5 "$time_limit" "$on" "$machine" "$SOFTHCA_COMMAND" run -- "$@" \
		>>"$work/$name.log" 2>&1 &
	pids[$name]=$!
}

has_listener() {
	running server || fail "the server exited before it listened"
	"$on" 1 "$SOFTHCA_COMMAND" status | grep -q '^Listeners'
}

listening() {
	[[ -n $(ss -N machine1 -Htln "sport = :$1") ]] || has_listener
}

expect_nothing_left() {
	[[ -z $(ls /dev/shm) ]] || fail "$(ls /dev/shm) was left behind"
}
