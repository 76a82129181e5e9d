#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: small_shm.sh SIZE COMMAND...
# Runs the command with a /dev/shm of its own, of that size. Exits with 77 if this user may not.
if ! unshare --map-root-user --mount true; then
	echo "skipped: this user cannot make a mount namespace"
	exit 77
fi
# shellcheck disable=SC2016
exec unshare --map-root-user --mount sh -ec \
	'mount -t tmpfs -o "size=$0" tmpfs /dev/shm; SMALL_SHM=$0 exec "$@"' "$@"
