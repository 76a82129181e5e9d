#!/bin/bash
# SPDX-License-Identifier: MIT
# --fault and `softhca fault`: their mistakes, whose faults are, and those that never fire.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"

state=/sys/class/infiniband/mlx4_0/ports/1/state

# refused PATTERN FAULT: by the option, by the variable and by the command.
refused() {
	expect 2 "^softhca: --fault: $1" softhca run --fault "$2" -- true
	expect 2 "^softhca: SOFTHCA_FAULT: $1" env "SOFTHCA_FAULT=link-up $2" softhca env
	expect 2 "^softhca: $1" softhca fault --fabric "$fabric" "$2"
}

refused '"dorp" is not a fault; the faults are drop, delay, rate, link-down, .*, clear$' dorp:rate=1
refused '"drop=0.05" is not a fault' drop=0.05
refused '"rat" is not a key of drop; its keys are rate, nth, count, after, for, host,' drop:rat=1
refused '"" is not a key of link-down' link-down:
refused '"for" is not a key of lid-change; its keys are nth, after,' lid-change:for=1s
refused '"rate" comes twice' drop:rate=0.1,rate=0.2
refused '"drop" lacks the key rate, nth or count' drop
refused '"delay:jitter=1us" lacks the key time, as in delay:time=200us' delay:jitter=1us
for rate in 5 -0.1 101% nan 1e-3 0.1.2 . ''; do
	refused "\"$rate\" is not valid for rate= of drop; use a share from 0 to 1" "drop:rate=$rate"
done
for time in 5 5min -1s 90000s; do
	refused "\"$time\" is not valid for time= of delay; .* in ns, us, ms or s" "delay:time=$time"
done
refused '"0" is not valid for gbps=' rate:gbps=0
refused '"0s" is not valid for for=' link-down:for=0s
refused '"0" is not valid for nth= of wc-error; use a whole number from 1' wc-error:nth=0
refused '"99999999999999999999" is not valid for nth=' wc-error:nth=99999999999999999999
refused '"3" is not valid for port= of link-down; use a number from 1 to 2' link-down:port=3
refused '"1024" is not valid for peer=' partition:peer=1024
refused '"1T" is not valid for bytes=' memlock:bytes=1T
refused '"SUCCESS" is not valid .* the statuses are LOC_LEN_ERR, .*GENERAL_ERR$' \
	wc-error:status=SUCCESS
refused '"REM_OP_ERR" is not a status of a receive; those are LOC_LEN_ERR' \
	wc-error:status=REM_OP_ERR,queue=recv
refused '"reg_mem" is not valid .* the verbs are ibv_open_device, .* rdma_join_multicast$' \
	verb-fail:verb=reg_mem
refused '"ENOMEMORY" is not valid for errno= .* such as ENOMEM' \
	verb-fail:verb=reg_mr,errno=ENOMEMORY
refused '"drop.*" is too long' "drop:rate=0.$(printf '0%.0s' {1..200})"
expect 2 '"" is not a fault' softhca run --fault '' -- true
expect 2 '"x" is not a seed' softhca run --seed x -- true
expect 2 '"18446744073709551616" is not a seed' softhca run --seed 18446744073709551616 -- true
expect 2 'fault needs a fault' softhca fault
expect 125 '"mlx5_0" is not a device of host 1; its devices are mlx4_0, cxgb3_0' \
	softhca run --private --hca mlx4,cxgb3 --fault link-down:device=mlx5_0 -- true
expect 125 'finds no LID on host 1' softhca run --private --hca cxgb3 --fault lid-change -- true
expect 1 "fabric $fabric is not running" softhca fault --fabric "$fabric" link-down

# The help has every kind.
for kind in $(softhca fault none 2>&1 | sed 's/.* are //; s/,//g' || true); do
	expect 0 $'\n'"  $kind " softhca fault --help
done

# Faults that never fire.
never() {
	expect 0 "^softhca: fault: [^ ]* $1 on host [0-9]+ never fired: $2[^"$'\n'"]*$" \
		softhca run --private --fault "$1" -- sh -c 'ibv_devinfo >/dev/null'
}
never drop:rate=0.5 'it saw 0 packets'
never link-down:after=100s 'its time had not come'
never link-down:host=7 'nothing ran on that host'
never verb-fail:verb=ibv_open_device,nth=9 'it saw 1 calls'
never memlock:bytes=1G 'no process tried to pin that much'
never partition 'nothing went to or from another host'
expect 0 '^$' softhca run --private --quiet --fault cm-reject -- true
expect 0 '^$' softhca run --private --ignore fault --fault cm-reject -- true
softhca run --private --check --quiet --report "$work/report" --fault cm-reject -- true
expect 0 '"fault".*cm-reject on host 1 never fired' cat "$work/report"
expect 0 'ibv_devices.*cm-reject on host 1 never fired' \
	sh -c 'eval "$(softhca env --private --fault cm-reject)"; ibv_devices'

# Children count together, and those on another host take the faults along.
expect 0 '^yes.no.yes$' softhca run --private --quiet --fault verb-fail:verb=open_device,nth=2 -- \
	sh -c 'for _ in 1 2 3; do ibv_devinfo >/dev/null 2>&1 && echo yes || echo no; done'
expect 0 '^1: DOWN$' softhca run --private --fault link-down -- softhca run --host 2 -- cat $state
expect 0 '^4: ACTIVE$' softhca run --private --fault link-down:host=1 -- \
	softhca run --host 2 -- cat $state

# A run's faults end with it, however it ends, and spare the calls of other runs.
on_fabric() {
	softhca "$1" --fabric "$fabric" "${@:2}"
}
hold
expect 0 '^1: DOWN$' on_fabric run --fault link-down -- cat $state
expect 0 '^4: ACTIVE$' on_fabric run -- cat $state
hold --fault link-down --fault verb-fail:verb=ibv_open_device
expect 0 PORT_DOWN on_fabric run -- ibv_devinfo
kill -KILL "${holders[1]}"
wait "${holders[1]}" 2>/dev/null || true
unset 'holders[1]'
expect 0 '^4: ACTIVE$' on_fabric run -- cat $state

# Those of the command stay until they are cleared, and concern every process of the host.
expect 1 'the fabric has no host 2' on_fabric fault --host 2 link-down
expect 2 'is not a fault' on_fabric fault link-down nonsense
expect 0 '^4: ACTIVE$' on_fabric run -- cat $state
expect 0 '^$' on_fabric fault --seed 7 link-down verb-fail:verb=ibv_open_device,errno=EACCES
expect 0 'Faults.*1 +link-down +active +1 +7' on_fabric status
expect 1 'ibv_open_device\(\) failed with EACCES' on_fabric run -- ibv_asyncwatch
expect 0 '^$' on_fabric fault clear
expect 0 PORT_ACTIVE on_fabric run -- ibv_devinfo
on_fabric fault link-down:after=20ms
is_down() {
	[[ $(on_fabric run -- cat $state) == *DOWN ]]
}
await is_down
mapfile -t many < <(printf 'cm-reject:nth=%d\n' {1..257})
expect 1 'a fabric holds 256 faults' on_fabric fault "${many[@]}"
release

# The last to leave says which of them never fired.
expect 0 'delay:time=1ms on host 1 never fired' \
	softhca run --private -- softhca fault delay:time=1ms
