#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage, under softhca run: preload.sh LIBRARY COMMAND...
# Runs the command with the library in the place of the last one that is preloaded.
LD_PRELOAD=${LD_PRELOAD%"${LD_PRELOAD##*:}"}$1
shift
exec "$@"
