#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: successive.sh PROGRAM wire|fabric COUNT
# That many clients connect to one server, one after the other, and every tenth is killed. No other
# may fail, or stall. Over a wire each has a new fabric, and so the same QP number as the last.
# A short run over a wire has a stopped process beside the server.
# From 2,000 clients on, the server must be as large at the end as after a tenth of them.
program=$1 count=$3
if [[ $2 == wire ]]; then
	# shellcheck source=tests/wire/network.sh
	. "$(dirname "$0")/../wire/network.sh"
	make_network 2 4200
	client=("$on" 2 "$SOFTHCA_COMMAND" run --)
else
	# shellcheck source=tests/cm/pair.sh
	. "$(dirname "$0")/pair.sh"
	client=("$SOFTHCA_COMMAND" run --host 2 --)
fi
time_limit=1800
fatal_steps=(established requested written)

# Prints the server's mappings, descriptors and resident KiB, once it has noticed the last deaths.
server_size() {
	local pid
	sleep 3
	pid=$(sed -n 's/^pid //p' "$work/server.log")
	echo "$(wc -l <"/proc/$pid/maps")" "$(find "/proc/$pid/fd" -mindepth 1 | wc -l)" \
		"$(awk '$1 == "Rss:" { print $2 }' "/proc/$pid/smaps_rollup")"
}

has_bystander() {
	"$on" 1 "$SOFTHCA_COMMAND" status | grep -q ':7472\b'
}

# shellcheck disable=SC2016
serve sh -c 'echo "pid $$" && exec "$@"' sh "$program" server "$(address_of 1)"
if [[ $2 == wire && $count -lt 100 ]]; then
	# On RoCE it shares the server's UDP port, where it must not be sent the server's MADs.
	# shellcheck disable=SC2016
	start bystander 1 sh -c 'echo "pid $$" && exec "$@"' sh rping -s -a "$(address_of 1)" -p 7472
	await "the bystander to listen" has_bystander
	kill -STOP "$(sed -n 's/^pid //p' "$work/bystander.log")"
fi
for ((n = 1; n <= count; n++)); do
	step=() expected=0 status=0
	((n % 10 != 5)) || step=("${fatal_steps[n / 10 % 3]}") expected=137
	{ timeout $((3 * patience)) "${client[@]}" "$program" client "$(address_of 1)" "${step[@]}" ||
		status=$?; } >"$work/client.log" 2>&1
	((status == expected)) || fail "client $n exited with $status"
	((count < 2000 || n != count / 10)) || read -ra early <<<"$(server_size)"
done
if ((count >= 2000)); then
	read -ra late <<<"$(server_size)"
	echo "mappings, descriptors and resident KiB: ${early[*]}, then ${late[*]}"
	for i in 0 1 2; do
		((late[i] * 100 <= early[i] * 105)) || fail "the server has grown"
	done
fi
running server || fail "the server has exited"
stop_server
