#!/bin/bash
# SPDX-License-Identifier: MIT
# Installs what a task needs on Debian or Ubuntu, builds, and does the task.
set -euo pipefail

usage() {
	cat <<'END'
Usage: ./build.sh [--with-valgrind] [-DNAME=VALUE...] [TASK [ARGUMENT...]]

  build              build only; the command is then build/bin/softhca (the default)
  setup              only install what test, lint and cross need
  demo               run ibv_devinfo and perftest between two simulated hosts
  test [CTEST...]    run the routine tests; arguments go to ctest
  long [CTEST...]    run the tests that are too slow for that
  lint               run clang-format, clang-tidy and shellcheck
  cross              check the doorbells and providers on other CPUs
  bench [OPTION...]  measure against UCX and the machine's limits
  bench-wire         measure RoCEv2 and iWARP against TCP
  fuzz [SECONDS]     run each fuzzer for that long, one to a CPU, and report coverage
  soak [SECONDS]     kill and restart 64 processes under load, for ten minutes
  compat             run the tests on other releases of rdma-core; needs micromamba
  mpi [N [MODEL...]] run the newest Open MPI and MPICH on N hosts; needs micromamba
  interop LAUNCHER   talk to Linux's rxe and siw in the guest that LAUNCHER starts
  package            build the .deb and .rpm files

--with-valgrind compiles in memcheck's client requests, and -D options go to CMake.
BUILD_DIR names the build directory, build/ by default.
END
}

root=$(cd "$(dirname "$0")" && pwd)
build=$(realpath -m "${BUILD_DIR:-$root/build}")
cmake_options=()

for_building=(gcc libc6-dev cmake ninja-build pkg-config libibverbs-dev libjansson-dev libisal-dev
	libdw-dev)
for_demo=(ibverbs-utils ibverbs-providers perftest iproute2)
for_testing=("${for_demo[@]}" libcmocka-dev librdmacm-dev rdmacm-utils infiniband-diags jq g++ make
	python3 clang libclang-rt-dev llvm valgrind python3-pyverbs openmpi-bin libopenmpi-dev ucx-utils
	libfabric-bin qperf fio dapl2-utils nftables tshark groff-base bash-completion procps
	binutils util-linux pciutils hwloc-nox strace)
for_lint=(clang-format clang-tidy shellcheck git)
for_cross=(qemu-user gcc-{aarch64,i686,s390x}-linux-gnu libc6-dev-{arm64,i386,s390x}-cross)

need() {
	local package missing=() offered=() as_root=()

	if ! command -v apt-get >/dev/null; then
		echo "build.sh: there is no apt here; assuming the equivalents of: $*" >&2
		return
	fi
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "build.sh: installing ${missing[*]}" >&2
	((EUID == 0)) || as_root=(sudo)
	"${as_root[@]}" apt-get -qq update
	# A release that lacks one test's program should fail that test, not the whole set-up.
	for package in "${missing[@]}"; do
		if [[ $(apt-cache show "$package" 2>/dev/null) ]]; then
			offered+=("$package")
		else
			echo "build.sh: this release has no package $package" >&2
		fi
	done
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qqy install --no-install-recommends "${offered[@]}" >/dev/null
}

# configure WITH_TESTS
configure() {
	CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=WARNING \
		-DBUILD_TESTING="$1" "${cmake_options[@]}"
}

# Each takes the packages that the task needs besides.
build_product() {
	need "${for_building[@]}" "$@"
	configure OFF
	cmake --build "$build"
}

build_tests() {
	need "${for_building[@]}" "${for_testing[@]}" "$@"
	configure ON
	cmake --build "$build"
}

run_ctest() {
	ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
}

while (($#)); do
	case $1 in
	--with-valgrind)
		for_building+=(valgrind)
		cmake_options+=(-DWITH_VALGRIND=ON)
		;;
	-D?*) cmake_options+=("$1") ;;
	-h | --help) usage && exit ;;
	*) break ;;
	esac
	shift
done
task=${1:-build}
(($# == 0)) || shift

case $task in
build) build_product ;;
setup) need "${for_building[@]}" "${for_testing[@]}" "${for_lint[@]}" "${for_cross[@]}" ;;
demo)
	build_product "${for_demo[@]}"
	"$build/bin/softhca" run --private -- "$root/scripts/demo.sh" "$build/bin/softhca"
	;;
test)
	build_tests "${for_cross[@]}"
	run_ctest --label-exclude '^long$' "$@"
	;;
long)
	build_tests
	run_ctest --label-regex '^long$' "$@"
	;;
lint)
	need "${for_building[@]}" "${for_testing[@]}" "${for_lint[@]}"
	configure ON
	"$root/scripts/lint.sh" "$build"
	;;
cross)
	need "${for_building[@]}" "${for_cross[@]}" make
	"$root/tests/doorbell/cross.sh" "$build/cross"
	;;
bench)
	build_tests gnuplot-nox
	"$root/tests/bench/bench.py" "$build" "$@"
	;;
bench-wire)
	build_tests
	SOFTHCA_COMMAND=$build/bin/softhca "$root/tests/wire/bench.sh" "$@"
	;;
fuzz)
	need "${for_building[@]}" "${for_testing[@]}"
	"$root/fuzz/run.sh" "$@"
	;;
soak)
	build_tests
	"$root/tests/soak/soak.sh" "$build" "${1:-600}"
	;;
compat)
	build_tests
	"$root/scripts/compat.sh" "$build" "$@"
	;;
mpi)
	build_product jq
	"$root/scripts/mpi.sh" "$build" "$@"
	;;
interop)
	build_tests qemu-system-x86 busybox-static kmod xz-utils libelf1
	SOFTHCA_COMMAND=$build/bin/softhca "$root/tests/wire/interop.sh" "$@"
	;;
package)
	need "${for_building[@]}" "${for_testing[@]}" build-essential debhelper fakeroot lintian rpm \
		rpmlint git
	"$root/scripts/package.sh" "$build" "$@"
	;;
*)
	echo "build.sh: there is no task or option '$task'" >&2
	usage >&2
	exit 2
	;;
esac
