#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: every_shm_size.sh SOFTHCA PROGRAM
# Grows /dev/shm a page at a time until the program runs. Until then it must be told why it cannot.
set -uo pipefail

for ((kib = 4; kib <= 4096; kib += 4)); do
	output=$("$(dirname "$0")/small_shm.sh" "${kib}k" "$1" run -- "$2" 2>&1)
	status=$?
	if ((status == 0 || status == 77)); then
		echo "with $kib KiB: $output"
		exit $((kib == 4 && status == 0 ? 1 : status))
	fi
	if ((status > 128)) || [[ $output != *"softhca: "*/dev/shm* ]]; then
		echo "with $kib KiB the status is $status: $output"
		exit 1
	fi
done
echo "4 MiB were not enough: $output"
exit 1
