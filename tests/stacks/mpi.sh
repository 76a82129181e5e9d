#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: mpi.sh PROGRAM HOSTS ucx|rc_x|dc_x|ofi|openib [LOSS]
# `softhca cluster -n N -- mpiexec -n N PROGRAM` passes with a rank on each host, and each host's
# port counters show that the payload crossed its adapter. SOFTHCA_HCA names the model, and
# LOSS is the percentage of packets that are lost.
settings=()
for name in SOFTHCA_{PROVIDER,BUS,CHECK,QUIET,REPORT}; do
	settings+=("$name=${!name:-}")
done
# shellcheck source=tests/cluster/common.sh
. "$(dirname "$0")/../cluster/common.sh"
program=$1 hosts=$2 transport=$3 loss=${4:-}

# What docs/cluster.md says to add.
case $transport,$(mpiexec --version) in
ucx,*) choice=() ;;
[rd]c_x,*) choice=("UCX_TLS=$transport,self") ;;
ofi,HYDRA*) choice=(MPIR_CVAR_CH4_NETMOD=ofi) ;;
ofi,*') 4.'*) choice=(OMPI_MCA_pml=cm OMPI_MCA_osc=pt2pt) ;;
ofi,*) choice=(OMPI_MCA_pml=cm) ;;
openib,*)
	choice=(OMPI_MCA_pml=ob1 'OMPI_MCA_osc=rdma,pt2pt' 'OMPI_MCA_btl=openib,self'
		OMPI_MCA_btl_openib_allow_ib=1)
	;;
*) fail "there is no transport $transport" ;;
esac

# shellcheck disable=SC2016
env "${choice[@]}" "${settings[@]}" timeout -k 5 "${TIME_LIMIT:-300}" \
	softhca cluster -n "$hosts" --hca "$MATRIX_HCA" --fabric "$fabric" \
	${loss:+--fault "drop:rate=$loss%"} -- \
	sh -c 'mpiexec -n "$SOFTHCA_HOSTS" "$0" && softhca status --json >"$1"' \
	"$program" "$work/status" </dev/null 2>&1 | tee "$work/log" || fail "the job failed"

for ((rank = 0; rank < hosts; rank++)); do
	grep -q "^rank $rank of $hosts on host$((rank + 1)): all results are right" "$work/log" ||
		fail "rank $rank did not pass on its own host"
done
# libfabric finds the largest inline size by trial, and posts more receives than it has room for.
# When two ranks connect to each other at once, one withdraws its request as the other rejects it.
allowed=none
[[ $transport != ofi ]] || allowed='limit: |rq-overflow: |connection: .*rdma_reject .* withdrawn'
if grep '^softhca: ' "$work/log" | grep -Ev "^softhca: ($allowed)"; then
	fail "those findings were not expected"
fi

# The point-to-point part alone is 42 MiB from each rank, and to each.
jq -r '.ports[] | "host\(.host) sent \(.sent_bytes) bytes and received \(.received_bytes)"' "$work/status"
expect 0 "^$hosts\$" jq '[.ports[] | select([.sent_bytes, .received_bytes] | min >= 42 * 1048576)]
	| length' "$work/status"
[[ -z $loss ]] || expect 0 '^true$' jq '[.faults[].fired] | add > 0' "$work/status"
[[ ! -e $fabric_files ]] || fail "$fabric_files was left behind"
expect_only_the_stand_in
