#!/bin/bash
# SPDX-License-Identifier: MIT
# The distribution's tools find the adapters by listing, and other directories cost nothing.
# shellcheck source=tests/cli/common.sh disable=SC2016
. "$(dirname "$0")/../cli/common.sh"
export LC_ALL=C
function=/sys/devices/pci7700:00/7700:00:01.0

run() {
	softhca run --fabric "$fabric" --hca mlx4,cxgb3 -- "$@"
}
hold --hca mlx4,cxgb3

expect 0 '^7700:00:01.0 0207: 15b3:1003 [^:]*7700:00:02.0 0200: 1425:' run lspci -n -s 7700::
expect 0 'LnkCap:[^:]*Speed 8GT/s, Width x8.*LnkSta:.Speed 8GT/s, Width x8' run lspci -vv -s 7700:00:01.0
expect 0 '7700:00:01.0 \(InfiniBand\)[^P]*"ib0"[^P]*"mlx4_0".*7700:00:02.0 \(Ethernet\)[^P]*"cxgb3_0"' \
	run lstopo-no-graphics
expect 0 'linkspeed = 7\.8' run hwloc-info --ancestor pci os=mlx4_0
expect 0 "^$function/infiniband/mlx4_0/ports/1/lid\$" \
	run find /sys/devices -xdev -path '*/ports/1/lid' -path '*mlx4*'
expect 0 '^/dev/infiniband/uverbs1$' run find /dev -maxdepth 2 -name 'uverbs1' -type c
for shell in bash dash; do
	expect 0 '^/sys/bus/pci/devices/7700:00:01.0/infiniband/mlx4_0 [^ ]*/cxgb3_0$' \
		run "$shell" -c 'echo /sys/bus/pci/devices/*/infiniband/*'
	expect 0 '^iwarp2 iwarp3$' run "$shell" -c 'cd /sys/class/net && echo iw*'
done
expect 0 iwarp3 env -C /sys/class/net softhca run --private --hca mlx4,cxgb3 -- ls
expect 1 '< 2044.---.> 32' run diff /sys/class/net/ib0/{mtu,type}
run cp /sys/class/net/ib0/mtu "$work"
cmp "$work/mtu" <<<2044

# With an IFS of the program's own, wordexp() is libc's.
expand='import ctypes
class Words(ctypes.Structure):
    _fields_ = [("count", ctypes.c_size_t), ("list", ctypes.POINTER(ctypes.c_char_p)), ("skip", ctypes.c_size_t)]
words = Words()
assert ctypes.CDLL(None).wordexp(b"/dev/nul? no-such-* b", ctypes.byref(words), 0) == 0
print(words.list[:words.count])'
diff <(IFS=: python3 -c "$expand") <(run env IFS=: python3 -c "$expand")

run python3 - "$function" <<'END'
import glob, os, pathlib, socket, sys

function = pathlib.Path(sys.argv[1])
names = {name for _, name in socket.if_nameindex()}
assert {"lo", "ib0", "ib1", "iwarp2", "iwarp3"} <= names
assert {entry.name for entry in os.scandir("/sys/class/net") if entry.is_dir()} == names
assert "infiniband" in os.listdir(os.open("/sys/class", os.O_RDONLY))
assert glob.glob("/sys/class/*/mlx4_0") == ["/sys/class/infiniband/mlx4_0"]
assert str(function / "net/ib1") in [top for top, _, _, _ in os.fwalk(function.parent)]
assert pathlib.Path("/sys/class/infiniband/mlx4_0/device").resolve() == function
assert "ib1\t00004E7F\t" in open("/proc/net/route").read()
if os.path.exists("/proc/net/if_inet6"):
    assert "fd770000000000000000000000000001 1e14 40 00 80      ib0\n" in open("/proc/net/if_inet6")

def cpus(text):
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}

node = int((function / "numa_node").read_text())
system = pathlib.Path("/sys/devices/system")
assert (node >= 0) == (system / "node").exists()
near = cpus((system / (f"node/node{node}/cpulist" if node >= 0 else "cpu/online")).read_text())
bus = pathlib.Path("/sys/class/pci_bus/7700:00")
for listed, mask in [(function / "local_cpulist", function / "local_cpus"),
                     (bus / "cpulistaffinity", bus / "cpuaffinity")]:
    assert cpus(listed.read_text()) == near
    assert int(mask.read_text().replace(",", ""), 16) == sum(1 << cpu for cpu in near)
assert (function / "current_link_speed").read_text() == "8.0 GT/s PCIe\n"
assert (function / "current_link_width").read_text() == "8\n"
END

# From its first look at the directory to its last, a program makes the system calls that it would alone.
mkdir -p "$work"/plain/{class/net,a/b/c/d/e/f/g}
calls() {
	"$1" strace -o "$work/calls" -e trace='!mmap,munmap,brk' "${@:2}" >/dev/null
	sed -n '/^execve/d; /^close(1)/q; /"plain/,$s/(.*//p' "$work/calls"
}
cd "$work"
for tool in find 'ls -lR' du; do
	# shellcheck disable=SC2086
	alone=$(calls command $tool plain) under=$(calls run $tool plain)
	[[ $alone == *getdents* ]] || fail "strace saw nothing of $tool"
	diff <(echo "$alone") <(echo "$under") || fail "$tool makes other system calls"
done
