#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: mpi.sh PROGRAM openib|ucx
# An MPI program passes on four hosts, and their port counters show that it used the adapters.
# shellcheck source=tests/tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

case ${2:-} in
openib)
	transport=(--mca pml ob1 --mca btl 'openib,self' --mca osc 'rdma,pt2pt'
		--mca btl_openib_allow_ib 1 --mca btl_openib_warn_default_gid_prefix 0)
	;;
ucx)
	transport=(--mca pml ucx --mca osc ucx --mca btl self --mca pml_ucx_tls any
		--mca pml_ucx_devices any -x 'UCX_TLS=rc_verbs,ud_verbs,self')
	# Over RoCE v2 and IPv4, UCX looks for the packet type where only mlx5 puts it.
	[[ $model != mlx4-roce ]] || transport+=(-x UCX_UD_VERBS_ETH_DGID_CHECK=n)
	;;
*) fail "usage: $0 PROGRAM openib|ucx" ;;
esac

# Each rank is a host of its own, which adds up the 4-byte words that its ports have sent.
cat >"$work/rank" <<'END'
exec "$SOFTHCA_COMMAND" run --host $((OMPI_COMM_WORLD_RANK + 1)) -- sh -c '
	"$0" && cat /sys/class/infiniband/*/ports/*/counters/port_xmit_data |
		awk "{ words += \$1 } END { print \"sent\", int(words / 262144), \"MiB\" }"' "$1"
END

OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$work \
	timeout -k 5 "$time_limit" mpirun -n 4 --oversubscribe --mca mpi_yield_when_idle 1 \
	--mca oob_tcp_if_include lo "${transport[@]}" sh "$work/rank" "$1" >"$work/mpirun.log" 2>&1 &
pids[mpirun]=$!
finish mpirun
for rank in 0 1 2 3; do
	expect_printed mpirun "^rank $rank of 4: all results are right"
done
# The point-to-point part alone is 42 MiB from each rank.
[[ $(awk '$1 == "sent" && $2 >= 42' "$work/mpirun.log" | wc -l) == 4 ]] ||
	fail "the traffic did not go through the adapters"
expect_nothing_left
