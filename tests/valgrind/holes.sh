#!/bin/bash
# SPDX-License-Identifier: MIT
# The leak search leaves the holes of the fabric's sparse files alone: filled, they would not fit a
# container's /dev/shm.
# shellcheck source=tests/cm/pair.sh
. "$(dirname "$0")/../cm/pair.sh"

on_fabric() {
	"$SOFTHCA_COMMAND" status | grep -E ":$1$" >/dev/null
}

# A signal ends the searched process with everything still mapped. The other holds the fabric.
serve rping -s -p 7001
start searched 1 valgrind --leak-check=full rping -s -p 7002
await "the second server to listen" on_fabric 7002
kill "${pids[searched]}"
wait "${pids[searched]}" || true
await "the leak search" printed searched 'ERROR SUMMARY'
kilobytes=$(du -sk "$fabric_files" | cut -f 1)
((kilobytes < 4096)) || fail "the fabric takes $kilobytes KiB"
stop_server
