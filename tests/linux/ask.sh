#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: ask.sh [--record] LAUNCHER PROBE [rxe|siw]...
# Runs the probe in Linux, and checks that the answers are still those of rxe.txt and siw.txt, or
# records them there. docs/wire.md says what LAUNCHER has to do. PROBE_SEED is the seed.
set -euo pipefail

record=false
if [[ ${1:-} == --record ]]; then
	record=true
	shift
fi
if [[ ! -x ${1:-} || ! -x ${2:-} ]]; then
	echo "usage: $0 [--record] LAUNCHER PROBE [rxe|siw]..." >&2
	exit 2
fi
launcher=$1 here=$(dirname "$0") seed=${PROBE_SEED:-$RANDOM} status=0
share=$(mktemp -d)
trap 'rm -rf "$share"' EXIT
cp "$2" "$share/probe"
shift 2
(($#)) || set -- rxe siw

# The guest's interface is a dummy, so nothing leaves it. With ARP it has addresses that nobody has.
cat >"$share/run.sh" <<END
touch booted
ip link set eth0 arp on
exec ./probe -s $seed -u 10 -l 100 192.0.2.2 192.0.2.2 >answers
END

for driver; do
	echo "asking $driver, with seed $seed"
	rm -f "$share"/{booted,answers}
	# Under QEMU's emulation, Linux now and then panics while it boots.
	for try in 1 2 3 4; do
		"$launcher" -d "$driver" -s "$share" -t 1800 bash run.sh && break
		if [[ -e $share/booted ]] || ((try == 4)); then
			echo "FAILED: the probe did not finish on $driver" >&2
			exit 1
		fi
	done
	if $record; then
		cp "$share/answers" "$here/$driver.txt"
	elif ! diff -U0 "$here/$driver.txt" "$share/answers"; then
		echo "FAILED: $driver answers otherwise now; if it should, run $0 --record" >&2
		status=1
	fi
done
exit "$status"
