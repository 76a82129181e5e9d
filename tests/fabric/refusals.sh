#!/bin/bash
# SPDX-License-Identifier: MIT
# What keeps a process out of a fabric, and what does not.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/../cli/common.sh"
run=(softhca run --fabric "$fabric")

mkdir -m 755 "$fabric_files"
expect 125 'not a directory that only this user can enter' "${run[@]}" -- true

# Another version's fabric is left alone for as long as it has a member.
printf '\2\0\0\0' >"$fabric_files/state"
exec {member}<"$fabric_files/state"
flock --shared "$member"
chmod 700 "$fabric_files"
expect 125 'another version of softhca \(layout 2,' "${run[@]}" -- true
exec {member}<&-
expect 0 '^$' "${run[@]}" -- true

hold --wire lo
expect 125 'host 1 already has the address of lo' "${run[@]}" --host 2 --wire lo -- true
expect 125 'needs an Ethernet adapter' "${run[@]}" --host 2 --hca mlx4 --wire lo -- true
release
