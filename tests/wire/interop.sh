#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: interop.sh LAUNCHER [rxe|siw]...
# Puts the probe of tests/linux/ to Linux's software devices and to softhca. Then runs stock programs
# between the two, with each side as the server.
# docs/wire.md says what LAUNCHER has to do.
if [[ ! -x ${1:-} ]]; then
	echo "usage: $0 LAUNCHER [rxe|siw]..., where LAUNCHER is a program that starts the guest" >&2
	exit 2
fi
launcher=$(realpath "$1")
shift
(($#)) || set -- rxe siw
for driver; do
	if [[ ! $driver =~ ^(rxe|siw)$ ]]; then
		echo "there is no driver $driver; name rxe or siw" >&2
		exit 2
	fi
done

# Under QEMU's emulation, Linux now and then panics as it patches its own code while it boots. Only
# the boot is tried again: a guest that stops once softhca has talked to it fails the test.
until_booted() {
	local try
	for try in 1 2 3 4; do
		"$@" && return
		echo "the guest did not boot (try $try of 4)" >&2
	done
	return 1
}

compare_answers() {
	local here probe driver
	here=$(dirname "$0")/../linux
	probe=$(dirname "${SOFTHCA_COMMAND:?}")/../tests/linux/linux-probe
	export PROBE_SEED=${PROBE_SEED:-$RANDOM}
	"$here/ask.sh" "$launcher" "$probe" "$@" || return
	for driver; do
		"$here/compare.py" --seed "$PROBE_SEED" "$SOFTHCA_COMMAND" "$probe" "$driver" || return
	done
}

# This comes first also because a launcher may have to download its kernel, which it cannot do once
# it is cut off. The script then starts again, in its namespaces.
[[ -n ${WIRE_ISOLATED:-} ]] || compare_answers "$@" || exit
set -- "$launcher" "$@"
export HARNESS_PATIENCE=${HARNESS_PATIENCE:-10}
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

add_machine 1
ip -n machine1 tuntap add wire0 mode tap
raise_wire 1 1500

guest_has() {
	running guest || fail "the guest has stopped"
	[[ -e $share/$job.$1 ]]
}

boot_is_over() {
	[[ -e $share/0.status ]] || ! running guest
}

boot() {
	share=$work/$1 job=0
	mkdir -p "$share"
	cp "$wire_directory/guest.sh" "$share"
	ip netns exec machine1 "$launcher" -d "$1" -i wire0 -s "$share" -t 3000 bash guest.sh \
		>"$work/guest.log" 2>&1 &
	pids[guest]=$!
	await "the guest to boot" boot_is_over
	[[ -e $share/0.status ]]
}

shut_down() {
	touch "$share/stop"
	wait "${pids[guest]}" || fail "the guest exited with $?"
}

# guest_start server|client COMMAND
guest_start() {
	job=$((job + 1))
	touch "$share/$job.$1"
	echo "exec $2" >"$share/next"
	mv "$share/next" "$share/$job.job"
	await "the guest's $1 to start" guest_has ready
}

# guest_finish server|client
guest_finish() {
	await "the guest's $1 to end" guest_has status
	cp "$share/$job.log" "$work/$1.log"
	[[ $(<"$share/$job.status") == 0 ]] || fail "the guest's $1 exited with $(<"$share/$job.status")"
}

# fill COMMAND GID_INDEX SERVER_MACHINE
fill() {
	local command=${1//GID/$2}
	echo "${command//@/$(address_of "$3")}"
}

serves() {
	[[ -n $(ss -N machine1 -Htln) ]] || has_listener
}

# Several programs exit with 0 whatever they have found.
check_output() {
	! printed server 'invalid data|mismatch' || fail "the server got wrong data"
	! printed client 'invalid data|mismatch' || fail "the client got wrong data"
	case $1 in
	ib_*) expect_printed client '^ *[0-9]+ +[0-9]+ +[0-9]+\.[0-9]+ ' ;;
	ibv_*) expect_printed client '^[0-9]+ iters in ' ;;
	rping*-v*) expect_printed client 'rdma-ping-[0-9]+:' ;;
	esac
	rm "$work"/{server,client}.log
}

# both_roles DRIVER SERVER [CLIENT]: in the commands, @ stands for the server's address, and GID for
# the index of the IPv4 GID. The client's command is by default the server's, followed by @.
both_roles() {
	local server=$2 client=${3:-$2 @} words

	echo "softhca serves $1: $client"
	read -ra words <<<"$(fill "$server" 3 1)"
	start server 1 "${words[@]}"
	await "the server to listen" serves
	guest_start client "$(fill "$client" 1 1)"
	guest_finish client
	finish server
	check_output "$client"

	echo "$1 serves softhca: $client"
	read -ra words <<<"$(fill "$client" 3 2)"
	guest_start server "$(fill "$server" 1 2)"
	start client 1 "${words[@]}"
	finish client
	guest_finish server
	check_output "$client"
}

try_rxe() {
	local verb
	export SOFTHCA_HCA=mlx4-roce
	both_roles rxe "ibv_rc_pingpong -g GID -c -n 100 -s 20000"
	both_roles rxe "ibv_uc_pingpong -g GID -c -n 100"
	both_roles rxe "ibv_ud_pingpong -g GID -c -n 100 -s 1024"
	both_roles rxe "rping -s -a @ -C 20 -S 9000 -V" "rping -c -a @ -C 20 -S 9000 -V -v"
	both_roles rxe "ucmatose -b @ -c 4" "ucmatose -s @ -c 4"
	both_roles rxe "udaddy -b @" "udaddy -s @"
	for verb in send write read atomic; do
		both_roles rxe "ib_${verb}_bw -x GID -F -n 100"
	done
	# Without -o, rxe offers more reads at once than a ConnectX-3 can take.
	both_roles rxe "ib_read_bw -R -F -o 8 -n 5 -s 1048576"
}

try_siw() {
	export SOFTHCA_HCA=cxgb3
	# shellcheck source=/dev/null
	. "$wire_directory/iwarp_interop.sh"
}

shift
for driver; do
	until_booted boot "$driver" || fail "the guest does not boot"
	"try_$driver"
	shut_down
done
expect_nothing_left
echo "all passed"
