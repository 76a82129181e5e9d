#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: wire.sh MEDDLER
# rping passes over a wire while a thread at each end keeps replacing the simulator's descriptors.
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/../wire/network.sh"

make_network 2 4200
time_limit=$((20 * patience))
# shellcheck disable=SC2016
meddled=(bash -c 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"' "$1")
serve "${meddled[@]}" rping -s -a "$(address_of 1)" -C 500 -V
call 2 "${meddled[@]}" rping -c -a "$(address_of 1)" -C 500 -V
expect_printed client 'took [1-9][0-9]+ numbers'
expect_printed server 'took [1-9][0-9]+ numbers'
expect_nothing_left
