#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: ending.sh [HOSTS]
# However a cluster ends, it leaves no process and no file. It has an MPI job in progress, scratch
# files, and a process that has left its session, its parent and its environment behind.
# shellcheck source=tests/cluster/common.sh disable=SC2016
. "$(dirname "$0")/common.sh"
hosts=${1:-2}
set -m # each cluster is a job with a process group, which takes SIGINT

cat >"$work/job" <<'END'
/usr/bin/python3 -I -S "$2/scratch.py" "$SOFTHCA_FABRIC" "$1" || exit
ssh host2 "setsid env -i /bin/sh -c 'echo \$\$ >>$1/pids; exec sleep 600' &"
mpiexec sh -c 'echo $$ $PPID >>"$0/pids"; exec sleep 600' "$1" &
until [ -e "$1/finish" ]; do sleep 0.05; done
END

has_started() {
	[[ $(wc -l <"$work/pids") == $((hosts + 1)) ]]
}

is_gone() {
	[[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"
}

count_files() {
	find /tmp/ /dev/shm/ "$work" -maxdepth 1 -name "$fabric-$1*" 2>/dev/null | wc -l || true
}

remove_files() {
	rm -f {/tmp,/dev/shm,"$work"}/"$fabric"-{made,kept}*
}
trap 'remove_files; clean_up' EXIT

# end_by STATUS COMMAND: in which $cluster and $keeper are process ids.
end_by() {
	local cluster keeper pid status=0 pids
	mkdir "$work/tmp"
	: >"$work/pids"
	: >"/dev/shm/$fabric-kept"
	TMPDIR=$work/tmp softhca cluster -n "$hosts" --fabric "$fabric" -- sh "$work/job" "$work" \
		"$(dirname "$0")" </dev/null &>"$work/log" &
	cluster=$!
	holders=("$cluster")
	await has_started
	keeper=$(pgrep -P "$cluster")
	eval "$2"
	wait "$cluster" 2>/dev/null || status=$?
	holders=()
	[[ $status == "$1" ]] || fail "$2 gave $status, not $1: $(cat "$work/log")"
	# Only when softhca itself was killed may the work still be in progress.
	[[ $2 != *-KILL*cluster ]] || await is_gone "$keeper"
	read -rd '' -a pids <"$work/pids" || true
	for pid in "${pids[@]}" "$keeper"; do
		is_gone "$pid" || fail "$2 left $(ps -o args= "$pid")"
	done
	[[ ! -e $fabric_files ]] || fail "$2 left $fabric_files"
	rmdir "$work/tmp" || fail "$2 left $(ls "$work/tmp")"
	# What a job that succeeds leaves behind, it may have meant to.
	expect 0 "^$(($1 ? 0 : 2))\$" count_files made
	expect 0 '^3$' count_files kept
	remove_files
	rm -f "$work/finish"
}

end_by 0 'touch "$work/finish"'
trap '' HUP # as nohup does
end_by 0 'kill -HUP $cluster; touch "$work/finish"'
trap - HUP
end_by 143 'kill -TERM $cluster'
end_by 137 'kill -KILL $cluster'
end_by 137 'kill -KILL -- -$cluster'
end_by 137 'kill -KILL $keeper'
# With job control, a shell whose job dies of SIGINT would take itself for interrupted.
end_by 130 'set +m; kill -INT -- -$cluster'
expect_only_the_stand_in
