#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: namespaces.sh OPTION...
# rping and perftest pass with the client under `unshare OPTION...`, inside `softhca run` or around it.
# shellcheck source=tests/cm/pair.sh
. "$(dirname "$0")/../cm/pair.sh"

isolate=(unshare "$@")
if ! "${isolate[@]}" true; then
	echo "skipped: this machine does not let users make namespaces" >&2
	exit 77
fi
time_limit=$((20 * patience))
address=$(address_of 1)

call_around() {
	timeout -k 5 "$time_limit" "${isolate[@]}" "$SOFTHCA_COMMAND" run --host 2 -- "$@" \
		>"$work/client.log" 2>&1 &
	pids[client]=$!
	finish client
	finish server
}

serve rping -s -a "$address" -C 10 -V
call 2 "${isolate[@]}" rping -c -a "$address" -C 10 -V -v
expect_printed client 'rdma-ping-9:'

serve rping -s -a "$address" -C 10 -V
call_around rping -c -a "$address" -C 10 -V -v
expect_printed client 'rdma-ping-9:'

for program in ib_send_bw ib_read_bw; do
	serve "$program" -R -F -n 100
	call_around "$program" -R -F -n 100 "$address"
	expect_printed client '^ *[0-9]+ +100 +[0-9]+\.[0-9]+ '
done
expect_nothing_left
