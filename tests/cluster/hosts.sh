#!/bin/bash
# SPDX-License-Identifier: MIT
# A cluster's command line, its hosts and their names, and the ssh between them.
# shellcheck source=tests/cluster/common.sh disable=SC2016
. "$(dirname "$0")/common.sh"

# inside STATUS PATTERN SCRIPT
inside() {
	expect "$1" "$2" softhca cluster -n 3 -- bash -c "$3"
}

expect 2 'cluster needs a number of hosts' softhca cluster -- true
expect 2 'cluster needs a command, as in: softhca cluster -n 2' softhca cluster -n 2
expect 2 '--hosts needs a value' softhca cluster -n
expect 2 '"-n" is not an option of run' softhca run -n 2 -- true
for count in 0 1024 -1 2x '' 4294967297; do
	expect 2 'is not a number of hosts; use 1 to 1023' softhca cluster -n "$count" -- true
done
expect 2 'a cluster of 2 has no host 3' softhca cluster -n 2 --host 3 -- true
expect 127 'cannot run "/no/such"' softhca cluster -n 2 -- /no/such
expect 0 '^$' comm -23 <(softhca run --help | grep '^  --' | sort) <(softhca cluster --help | sort)

ports='softhca status --json | jq -c "[.ports[] | [.host, .port, .model]]"'
inside 0 '^\[\[1,1,"mlx4"\],\[2,1,"mlx4"\],\[3,1,"mlx4"\]\]$' "$ports"
expect 0 '^\[\[1,1,"mthca"\],\[1,2,"mthca"\]\]$' softhca cluster -n 1 --hca mthca --ports 2 -- sh -c "$ports"
expect 0 '^private-' env SOFTHCA_FABRIC="$fabric" softhca cluster -n 1 -- printenv SOFTHCA_FABRIC
expect 0 '^host1023.127.77.3.255 ' softhca cluster -n 1023 -- ssh host1023 'uname -n; getent ahostsv4 host1023'
expect 0 '^4: ACTIVE.1: DOWN$' softhca cluster -n 2 --quiet --fault link-down:host=2 -- \
	sh -c 'for n in 1 2; do ssh host$n cat /sys/class/infiniband/*/ports/1/state; done'
expect 0 '^127.0.0.1 .*host2$' softhca cluster -n 2 --wire lo -- \
	sh -c 'getent ahostsv4 host1; ssh host2 "ibv_devinfo >/dev/null && uname -n"'

softhca cluster -n 3 --host 2 -- /usr/bin/python3 "$(dirname "$0")/names.py"
inside 0 '^host1.host2.host3$' 'uname -n; SOFTHCA_HOST=2 uname -n; softhca run --host 3 -- uname -n'
HOSTNAME=container inside 0 '^host1.host2$' 'echo $HOSTNAME; ssh host2 printenv HOSTNAME'
expect 1 '^$' env -u HOSTNAME softhca cluster -n 2 -- printenv HOSTNAME

# Any other run is on this machine, even one that starts in a cluster.
identity='uname -n; cat /proc/sys/kernel/random/boot_id'
expect 0 "^$(sh -c "$identity")\$" softhca run --private --host 2 -- sh -c "$identity"
inside 0 "^$(sh -c "$identity")\$" "softhca run --private -- sh -c '$identity'"

# The user's variables win, but not those of an enclosing cluster.
expect 0 '^mine.$' env HYDRA_HOST_FILE=mine UCX_TLS= softhca cluster -n 1 -- \
	sh -c 'echo "$HYDRA_HOST_FILE.$UCX_TLS"'
inside 0 '^host1$' 'softhca cluster -n 1 -- sh -c "cat \$HYDRA_HOST_FILE"'

for target in host2 me@host2 127.77.0.2 fd77::2 '-x -oBatchMode=yes -p 22 -l me -tt host2' \
	'host2 -q -o A=b --' '-- host2'; do
	inside 0 '^host2$' "ssh $target uname -n"
done
inside 0 '^host3$' 'ssh host2 ssh host3 uname -n'
inside 0 '^a b host2$' 'ssh host2 echo "a   b" "\$(uname -n)"'
inside 0 "^kept $work\$" "cd $work; KEPT=kept ssh host2 'echo \$KEPT \$PWD'"
inside 7 '^$' 'ssh host2 exit 7'
inside 0 '^input$' 'echo input | ssh host2 cat; echo more | ssh -n host2 cat'
inside 0 '^host2$' 'echo uname -n | ssh host2'
inside 0 '^host2$' 'SHELL=/usr/sbin/nologin ssh host2 uname -n'
inside 0 '^first.second$' "cd $work; mkfifo go; { ssh -f host2 'cat go'; echo first; echo second >go; } | cat"
for name in host4 host0 host02 host2x localhost 127.0.0.1 127.77.0.4 elsewhere.invalid ''; do
	inside 255 "\"$name\" is not a host of fabric private-" "ssh '$name' touch $work/reached"
done
[[ ! -e $work/reached ]] || fail "ssh ran a command for a name that it refused"
inside 255 '-L is not supported' 'ssh -L 1:host2:2 host2 true'
inside 255 '-Z is not an option' 'ssh -Z host2 true'
inside 255 '-o needs a value' 'ssh -o'
inside 255 'ssh needs a host' 'ssh -x'
expect 255 "fabric $fabric is not running" env SOFTHCA_FABRIC="$fabric" softhca ssh host1 true

# The RDMA CM takes the names too.
inside 0 'ping data: rdma-ping-1' 'ssh -f host2 rping -s -a host2 -C 2
	until softhca status | grep -q Listeners; do sleep 0.01; done
	ssh host3 rping -c -a host2 -C 2 -V -v'
expect_only_the_stand_in
