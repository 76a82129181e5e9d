#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs the MPI test program in a cluster with conda-forge's newest Open MPI and MPICH, over UCX and
# over libfabric. They are kept in BUILD_DIRECTORY/mpi; remove that to get newer ones.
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
			name=$mpi/$transport/$model start=$SECONDS
			if PATH=$prefix/bin:$PATH SOFTHCA_COMMAND=$build/bin/softhca SOFTHCA_HCA=$model \
				"$root/tests/stacks/mpi.sh" "$prefix/mpi-check" "$hosts" "$transport" \
				>"$prefix/log" 2>&1; then
				echo "$name passed on $hosts hosts in $((SECONDS - start)) s"
			else
				cat "$prefix/log"
				failed+=("$name")
			fi
		done
	done
done
if ((${#failed[@]})); then
	echo "mpi.sh: failed with ${failed[*]}" >&2
	exit 1
fi
