#!/bin/bash
# SPDX-License-Identifier: MIT
# Programs that use no RDMA do exactly what they do without softhca.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"
preload=$(dirname "$command_path")/../lib/softhca/libsofthca-preload.so

observe() {
	local status=0
	"$@" <<<input 2>&1 || status=$?
	echo "status $status"
}

same() {
	local alone under bus
	alone=$(observe "$@")
	for bus in kick trap; do
		under=$(observe softhca run --private --bus "$bus" -- "$@")
		diff <(echo "$alone") <(echo "$under") ||
			fail "$1 behaves differently on the $bus bus"
	done
}

cd "$work"
mkdir infiniband
echo text >infiniband/rdma_cm
printf 'all: a b\n\t@cat a b; rm a b\na b:\n\t@echo $@ >$@\n' >Makefile

same sh -c 'read -r line; exec 3>file; echo "$line" >&3; cat file infiniband/* missing; exit 7'
same ls /proc/self/fd infiniband
same grep -E '^(Threads|Sig(Blk|Ign|Cgt)|Umask|NoNewPrivs):' /proc/self/status
same make -s -j2
same python3 -c '
import os, signal, subprocess, sys, threading
print(sys.stdin.read(), os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")))
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGSEGV, signal.SIGUSR1})
print(sorted(signal.pthread_sigmask(signal.SIG_SETMASK, [])), signal.getsignal(signal.SIGSEGV))
thread = threading.Thread(target=lambda: print(subprocess.check_output(["echo", "child"])))
thread.start()
thread.join()
print(os.path.realpath("infiniband/rdma_cm"), "/dev/shm" in open("/proc/self/maps").read())
sys.exit(3)'

# An ignored signal and a closed descriptor are inherited as they are.
for trick in 'trap "" CHLD INT' 'exec <&-'; do
	probe='grep SigIgn /proc/self/status; ls /proc/self/fd'
	[[ $(bash -c "$trick; exec bash -c '$probe'") == \
		"$(bash -c "$trick; exec softhca run --private -- bash -c '$probe'")" ]] ||
		fail "$trick was not inherited"
done

# The library needs only libc, and exports nothing that libc does not, but for its own few.
expect 1 '^$' sh -c 'readelf -d "$0" | grep NEEDED | grep -Ev "libc.so|ld-linux|san\.so"' "$preload"
symbols() {
	nm -D --defined-only "$1" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u
}
libc=$(ldd "$preload" | awk '/libc.so/ { print $3 }')
ours='softhca_context_closing.softhca_context_opened.softhca_fault_api.softhca_idle_hook'
ours+='.softhca_kick_attach.softhca_lifetime_hook.softhca_loan_hook.softhca_report'
expect 0 "^__asan_default_options.$ours.softhca_report_unsupported.softhca_resolve_path\$" \
	env LC_ALL=C sort <(comm -23 <(symbols "$preload") <(symbols "$libc"))
