#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs the MPI test program in a cluster with conda-forge's newest Open MPI and MPICH, over UCX and
# over libfabric, and on mlx5 that UCX's ucx_perftest too. They are kept in BUILD_DIRECTORY/mpi; remove
# that to get newer ones.
#
# Usage: scripts/mpi.sh BUILD_DIRECTORY [HOSTS [MODEL...]]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=$(realpath "${1:?usage: $0 BUILD_DIRECTORY [HOSTS [MODEL...]]}")
hosts=${2:-3}
models=("${@:3}")
((${#models[@]})) || models=(mlx4 mlx4-roce mlx5)

if ! command -v micromamba >/dev/null; then
	echo "mpi.sh: install micromamba, which fetches the MPIs from conda-forge" >&2
	exit 1
fi

failed=()

# check NAME SCRIPT ARGUMENT...: with the programs of $prefix, on $model.
check() {
	local name=$1 script=$2 start=$SECONDS
	shift 2
	if PATH=$prefix/bin:$PATH SOFTHCA_COMMAND=$build/bin/softhca SOFTHCA_HCA=$model \
		"$root/tests/stacks/$script" "$@" >"$prefix/log" 2>&1; then
		echo "$name passed in $((SECONDS - start)) s"
	else
		cat "$prefix/log"
		failed+=("$name")
	fi
}

# Those in which UCX writes the WQEs itself, also with 1% loss.
check_direct_transports() {
	local loss transport
	for loss in '' 1; do
		for transport in rc ud dc; do
			check "ucx_perftest/${transport}_mlx5${loss:+-lossy}/$model" \
				ucx_mlx5.sh "$transport" "$loss"
		done
		for transport in rc_x dc_x; do
			check "$mpi/$transport${loss:+-lossy}/$model" \
				mpi.sh "$prefix/mpi-check" "$hosts" "$transport" "$loss"
		done
	done
}

for mpi in openmpi mpich; do
	prefix=$build/mpi/$mpi
	# The builds named external_* are empty, and stand for the system's own MPI.
	[[ -e $prefix/bin/mpiexec ]] ||
		micromamba create --quiet --yes --prefix "$prefix" --override-channels \
			--channel conda-forge "$mpi=*=h*" ucx libfabric
	micromamba list --prefix "$prefix" | awk -v mpi="$mpi" \
		'$1 == mpi || $1 ~ /^(ucx|libfabric|rdma-core)$/ { print $1, $2 }'
	OMPI_CC=cc MPICH_CC=cc "$prefix/bin/mpicc" -O2 -Wl,-rpath,"$prefix/lib" \
		-o "$prefix/mpi-check" "$root/tests/stacks/mpi_check.c"
	for model in "${models[@]}"; do
		for transport in ucx ofi; do
			check "$mpi/$transport/$model" mpi.sh "$prefix/mpi-check" "$hosts" "$transport"
		done
		[[ $mpi/$model != openmpi/mlx5* ]] || check_direct_transports
	done
	if PATH=$prefix/bin:$PATH SOFTHCA_COMMAND=$build/bin/softhca \
		"$root/tests/cluster/ending.sh" "$hosts"; then
		echo "$mpi left nothing behind"
	else
		failed+=("$mpi/ending")
	fi
done
if ((${#failed[@]})); then
	echo "mpi.sh: failed with ${failed[*]}" >&2
	exit 1
fi
