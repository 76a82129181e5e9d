#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: released.sh IDLER LIBSOFTHCA
# The names that have been released still work. These lists only ever grow.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/common.sh"
idler=$1 library=$2
cd "$work"

for setting in hca={mlx4,mlx4-roce,mthca,mthca-tavor,cxgb3,mlx5,mlx5-roce} provider={own,stock} bus={kick,trap} \
	ports={1,2} dma={auto,copy} host=2 fabric="$fabric" wire=lo ignore=leak report=report pcap=pcap \
	fault=link-down seed=1 trace=trace check check=strict quiet \
	suppressions=/dev/null no-default-suppressions require-traffic require-traffic=1K; do
	name=${setting%%=*}
	variable=SOFTHCA_${name^^}
	variable=${variable//-/_}
	value=1
	[[ $setting != *=* ]] || value=${setting#*=}
	expect 0 "export $variable=" softhca env "--$setting"
	expect 0 "export $variable=" env "$variable=$value" softhca env
done
expect 0 "SOFTHCA_FABRIC='private-" softhca env --private
expect 0 "SOFTHCA_FABRIC='private-" env SOFTHCA_PRIVATE=1 softhca env

for command in run cluster ssh env status fault doctor; do
	expect 0 "^Usage: softhca $command" softhca "$command" --help
done
expect 0 '--watch' softhca status --help
for count in '-n 2' '--hosts 2'; do
	# shellcheck disable=SC2086
	expect 0 '^2.host1.host2$' softhca cluster $count -- sh -c 'echo "$SOFTHCA_HOSTS"; cat "$SOFTHCA_HOSTFILE"'
done
expect 0 '^host2$' env SOFTHCA_HOSTS=2 softhca cluster -- softhca ssh host2 uname -n

for rule in unreachable-peer bad-qp-attr protection no-receive sq-overflow rq-overflow limit length \
	cq-overrun bad-request bad-command in-use unsupported dropped flushed torn-doorbell \
	bad-blueflame bad-doorbell undecoded-store connection iwarp-needs-cm iwarp-first-send \
	no-loopback stale-registration buffer-in-flight missed-event leak fault setup \
	missing-fence ends-disagree luck \
	use-after-destroy hidden-from-child privilege locked-memory unpinnable; do
	expect 0 "SOFTHCA_IGNORE='$rule'" softhca env --ignore "$rule"
done

for fault in drop:rate=5%,nth=2,count=1,after=1s,for=1s,host=1,device=mlx4_0,port=1,peer=2 \
	delay:time=1us,jitter=1us rate:gbps=1 link-down link-up partition lid-change device-fatal \
	wc-error:status=GENERAL_ERR,queue=recv verb-fail:verb=ibv_reg_mr,errno=EAGAIN \
	cm-reject:reason=28 memlock:bytes=1K clear:kind=drop; do
	expect 0 "SOFTHCA_FAULT='$fault'" softhca env --fault "$fault"
done

for symbol in error fault_count fault_inject fault_remove is_present; do
	expect 0 " T softhca_$symbol@+SOFTHCA_1\.0" nm -D "$library"
done

# has_keys PATH KEY...
has_keys() {
	expect 0 '^\[\]$' jq -c "\$ARGS.positional - ($1 | keys)" answer --args "${@:2}"
}
shows() {
	softhca status --fabric "$fabric" --json | tee answer | jq -e "$1" >/dev/null
}
run=(softhca run --fabric "$fabric" --quiet)
"${run[@]}" --fault delay:time=1us -- "$idler" >/dev/null &
holders+=($!)
"${run[@]}" -- rping -s -p 7001 >/dev/null &
holders+=($!)
await shows '.listeners | length == 2'
"${run[@]}" -- rping -c -a 127.77.0.1 -p 7001 >/dev/null &
holders+=($!)
await shows '.connections | length == 2'
endpoint=(pid host device port_space address state)
peer=(peer_host peer_device peer_port peer_qpn)
has_keys . fabric running
has_keys '.hosts[0]' host hca
has_keys '.ports[0]' host device port model link loopback state lid guid interface ipv4 ipv6 \
	{sent,received}_{bytes,packets} retransmissions
has_keys '.processes[0]' pid host name
has_keys '.qps[0]' pid host device port qpn type state {send,receive}{_depth,s_waiting,s_done} \
	"${peer[@]}"
has_keys '.cqs[0]' pid cq capacity pending armed
has_keys '.listeners[0]' "${endpoint[@]}"
has_keys '.connections[0]' "${endpoint[@]}" qpn peer_address "${peer[@]}"
has_keys '.faults[0]' host fault state fired seed owner
